import bz2
import gzip
import lzma
import os
import pickle
import random
import zipfile
import zlib
from compression import zstd

import pytest

from feedline_core.errors import DataError, InvalidArgumentError, MissingFileError, StorageError
from feedline_core.formats.storage import Storage, find_files, read_chunks
from tests.core.formats.record_files import flipped

COMPRESSORS = {
    "gzip": gzip.compress,
    "zstd": lambda data: zstd.compress(data, options={zstd.CompressionParameter.checksum_flag: 1}),
    "bz2": bz2.compress,
    "xz": lzma.compress,
}


def saved(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return str(path), len(data)


def contents(file, compression=None):
    with Storage(compression).open_decompressed(*file) as stream:
        return stream.read()


def test_patterns_keep_their_order_and_matches_are_sorted(tmp_path, monkeypatch):
    b, a, deep = (saved(tmp_path / name, name.encode()) for name in ("b.x", "a.x", "d.x/e/c.x"))
    monkeypatch.chdir(tmp_path)
    found = find_files(["b.x", "**/*.x", f"file://{tmp_path}/a.*"])
    assert list(zip(*found, strict=True)) == [b, a, b, deep, a]


def test_a_name_that_looks_like_a_pattern(tmp_path):
    saved(tmp_path / "a1", b"")
    for name in ("a[1]", "a{1..2}"):
        path, _ = saved(tmp_path / name, b"")
        assert find_files([path]) == ([path], [0])


def test_numbered_shards_must_all_exist(tmp_path):
    paths = [saved(tmp_path / f"s-{n:03}.tar", b"")[0] for n in (8, 9, 10)]
    assert find_files([f"{tmp_path}/s-{{008..010}}.tar"])[0] == paths
    with pytest.raises(MissingFileError, match=r"s-011\.tar"):
        find_files([f"{tmp_path}/s-{{008..011}}.tar"])


def test_what_is_not_a_file_is_explained(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "gone")
    os.mkfifo(tmp_path / "fifo")
    for name, words in {
        "": "is a folder",
        "l*": "is a link",
        "fifo": "pipe",
        "*.x": "No file",
    }.items():
        with pytest.raises(MissingFileError, match=words):
            find_files([str(tmp_path / name)])


def test_a_chained_url(tmp_path):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr("d/b.txt", "second")
        archive.writestr("d/a.txt", gzip.compress(b"first"))
    files = zip(*find_files([f"zip://d/*.txt::{tmp_path}/all.zip"]), strict=True)
    assert list(map(contents, files)) == [b"first", b"second"]


def test_a_file_is_seekable(tmp_path):
    with Storage().open(*saved(tmp_path / "f", b"0123456789")) as file:
        file.seek(-3, os.SEEK_END)
        assert (file.read(2), file.tell(), file.read(9), file.read(1)) == (b"78", 9, b"9", b"")
        file.seek(4)
        assert file.read() == b"456789"


def test_a_file_that_a_worker_cannot_see(tmp_path):
    with pytest.raises(StorageError, match=r"absent was listed.*workers cannot see it"):
        Storage().open(str(tmp_path / "absent"), 3)


def test_a_file_that_changes_size(tmp_path):
    path, size = saved(tmp_path / "f", b"12345")
    with pytest.raises(StorageError, match=r"had 4 bytes.*now has 5"):
        Storage().open(path, 4)
    with Storage().open(path, size) as file, pytest.raises(StorageError, match="now has 2"):
        os.truncate(path, 2)
        file.read()


@pytest.mark.parametrize("name", COMPRESSORS)
def test_several_members_are_one_stream(tmp_path, name):
    parts = [b"one", b"", random.Random(0).randbytes(10_000), bytes(300_000)]
    file = saved(tmp_path / "no-suffix", b"".join(map(COMPRESSORS[name], parts)))
    assert Storage().compression_of(*file) == name
    assert contents(file) == b"".join(parts)


def test_zstd_that_starts_with_a_skippable_frame(tmp_path):
    data = b"\x50\x2a\x4d\x18\x02\0\0\0hi" + zstd.compress(b"text")
    assert contents(saved(tmp_path / "f", data)) == b"text"


@pytest.mark.parametrize("name", [*COMPRESSORS, "zlib"])
def test_truncation_at_every_byte_is_an_error(tmp_path, name):
    compress = COMPRESSORS.get(name, zlib.compress)
    first = compress(b"some words " * 5)
    data = first * 2
    for size in set(range(len(data))) - {len(first)}:
        with pytest.raises(DataError, match=f"cut is (truncated|not valid).*byte {size}"):
            contents(saved(tmp_path / "cut", data[:size]), name)


@pytest.mark.parametrize("name", COMPRESSORS)
def test_damage_is_an_error_in_any_member(tmp_path, name):
    member = COMPRESSORS[name](random.Random(0).randbytes(500))
    for at in (300, len(member), len(member) + 300):
        with pytest.raises(DataError, match=f"not valid {name}"):
            contents(saved(tmp_path / "f", flipped(member * 2, at)))


def test_chunks_before_a_truncation_are_given(tmp_path):
    data = random.Random(0).randbytes(3000)
    chunks = []
    file = saved(tmp_path / "f", gzip.compress(data)[:-3])
    with Storage().open_decompressed(*file) as stream, pytest.raises(DataError):
        chunks += read_chunks(stream, 2000)
    assert chunks == [data[:2000], data[2000:]]


def test_contents_outrank_the_suffix_and_the_option_outranks_both(tmp_path):
    assert contents(saved(tmp_path / "f.gz", b"already unpacked")) == b"already unpacked"
    packed = gzip.compress(b"x")
    assert contents(saved(tmp_path / "f.gz", packed), "none") == packed
    with pytest.raises(DataError, match="truncated"):
        contents(saved(tmp_path / "f.gz", b""))
    with pytest.raises(InvalidArgumentError, match="'gzip'"):
        Storage("rar")


def test_options_are_pickled_but_not_shown():
    storage = pickle.loads(pickle.dumps(Storage("GZIP", {"secret": "hunter2"})))
    assert (storage.compression, storage.options) == ("gzip", {"secret": "hunter2"})
    assert "hunter2" not in repr(storage)
