"""`materialize` over a reader keeps where the records are, and fetches them by position."""

import gzip
import random

import fsspec
import pytest

import feedline as fl
from feedline_core.formats.raw_files import RawFile
from feedline_core.graph import node_of, nodes_of
from feedline_core.ops.caching import Cache
from feedline_core.ops.indexing import Fetch
from tests.core.formats.record_files import flipped, framed
from tests.core.formats.samples import BAD, COUNT, WORDS, sample_of
from tests.core.formats.table_reading import outcomes, same

KINDS = ["tfrecord", "text", "jsonl", "webdataset"]


@pytest.fixture(params=["here", "on workers"])
def placed(request):
    if request.param == "here":
        return lambda dataset: dataset
    address = request.getfixturevalue("address")
    return lambda dataset: dataset.distribute(address)


def is_indexed(dataset):
    return any(isinstance(node.op, Fetch) for node in nodes_of(node_of(dataset)))


@pytest.mark.parametrize("kind", KINDS)
def test_it_is_the_reader_with_a_length(kind, tmp_path, placed):
    _, reader, good = sample_of(kind, tmp_path)
    dataset = placed(reader.materialize())
    assert is_indexed(dataset)
    assert len(dataset) == COUNT
    assert same(outcomes(dataset), outcomes(reader))
    assert dataset.element_spec == reader.element_spec
    assert (dataset[BAD - 1], dataset[-1]) == (good[BAD - 1], good[-1])


@pytest.mark.parametrize("kind", KINDS)
def test_a_shuffle_permutes_all_records(kind, tmp_path, placed):
    reader = sample_of(kind, tmp_path).dataset
    plain, shuffled = outcomes(reader), placed(reader.materialize().shuffle(8, seed=3))
    order = fl.Dataset.range(COUNT).shuffle(seed=3)
    for _ in range(2):
        assert same(outcomes(shuffled), [plain[at] for at in order])


def test_it_may_follow_distribute_and_be_shared(tmp_path, address):
    reader = sample_of("tfrecord", tmp_path).dataset
    for _ in range(2):
        dataset = reader.distribute(address).materialize(str(tmp_path))
        assert is_indexed(dataset)
        assert outcomes(dataset) == outcomes(reader)


def test_only_places_are_kept(tmp_path):
    dataset = sample_of("tfrecord", tmp_path).dataset.materialize()
    assert len(dataset) == COUNT
    (cache,) = (node.op for node in nodes_of(node_of(dataset)) if isinstance(node.op, Cache))
    assert cache.shelf.value._memos.popitem()[1].nbytes < 70 * COUNT


def test_each_epoch_reads_the_file(tmp_path, placed):
    path = tmp_path / "r"
    path.write_bytes(framed([b"old"] * 9))
    dataset = placed(fl.read_tfrecord(path).materialize())
    assert list(dataset) == [b"old"] * 9
    path.write_bytes(framed([b"new"] * 9))
    assert list(dataset) == [b"new"] * 9


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("change", ["grown", "shifted", "removed"])
def test_a_changed_file_ends_the_stream(kind, change, tmp_path, placed):
    path, reader, good = sample_of(kind, tmp_path)
    dataset = placed(reader.materialize().ignore_errors())
    assert len(list(dataset)) == len(good)
    data = path.read_bytes()
    if change == "removed":
        path.unlink()
    else:
        path.write_bytes(data + b"\n" if change == "grown" else data[3:] + data[:3])
    with pytest.raises(fl.StorageError, match=path.name):
        list(dataset)


@pytest.mark.parametrize("at", [0, 9, 13, 17])
def test_checksums_are_verified_at_each_fetch(at, tmp_path):
    path, data = tmp_path / "r", framed([b"four"] * 9)
    path.write_bytes(data)
    dataset = fl.read_tfrecord(path).materialize()
    assert len(dataset) == 9
    path.write_bytes(flipped(data, 100 + at))
    with pytest.raises(fl.StorageError, match=r"has changed .* byte 100 "):
        list(dataset)


def test_files_of_many_spellings_are_read_in_any_order(tmp_path):
    files = [
        b"a\r\n\nno end\r",
        "é\n\U0001f600\r\nwide".encode("utf-16"),
        b"",
        b"\xef\xbb\xbfmarked\nend",
        b"mac\rlines\r",
        b"\nz",
    ]
    paths = [tmp_path / str(at) for at in range(len(files))]
    for path, data in zip(paths, files, strict=True):
        path.write_bytes(data)
    reader = fl.read_text([*paths, paths[0]])
    lines, dataset = list(reader), reader.materialize()
    assert is_indexed(dataset)
    assert list(dataset) == lines
    order = fl.Dataset.range(len(lines)).repeat(3).shuffle(local=True, seed=1)
    assert list(dataset.repeat(3).shuffle(local=True, seed=1)) == [lines[at] for at in order]


def test_records_of_every_size_and_a_cut_file(tmp_path):
    rng = random.Random(0)
    records = [rng.randbytes(rng.choice([0, 5, 700, 90_000])) for _ in range(120)]
    (tmp_path / "a").write_bytes(framed(records)[:-2])
    (tmp_path / "b").write_bytes(b"")
    (tmp_path / "c").write_bytes(framed(records[:9]))
    reader = fl.read_tfrecord(tmp_path / "*")
    plain, dataset = outcomes(reader), reader.materialize()
    assert is_indexed(dataset)
    assert outcomes(dataset) == plain
    assert outcomes(dataset.shard(3, 1)) == plain[1::3]


def test_neighbours_share_a_read(tmp_path, monkeypatch):
    dataset = sample_of("tfrecord", tmp_path).dataset.materialize().take(BAD)
    reads, read_ranges = [], RawFile.read_ranges

    def counted(self, starts, lengths):
        reads.extend(starts)
        return read_ranges(self, starts, lengths)

    monkeypatch.setattr(RawFile, "read_ranges", counted)
    assert len(list(dataset.batch(BAD))) == len(reads) == 1


def test_remote_files_are_indexed(tmp_path):
    fs, folder = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"
    lines = [word * 300 for word in WORDS[:20]]
    for name in "ab":
        fs.pipe(f"{folder}/{name}", "\n".join(lines).encode())
    try:
        dataset = fl.read_text(f"{folder}/*").materialize()
        assert is_indexed(dataset)
        assert list(dataset.shard(2, 0)) == (lines * 2)[::2]
    finally:
        fs.rm(folder, recursive=True)


def test_other_inputs_are_copied(tmp_path):
    plain, packed = tmp_path / "a", tmp_path / "b"
    plain.write_bytes(framed([b"a"]))
    packed.write_bytes(gzip.compress(framed([b"b"])))
    (tmp_path / "c").write_bytes(gzip.compress(b"c"))
    for reader in (
        fl.read_tfrecord([plain, packed]),
        fl.read_tfrecord(plain).map(len),
        fl.read_tfrecord(fl.Dataset.from_tensors(str(plain)).map(str)),
        fl.read_text(tmp_path / "c"),
    ):
        assert not is_indexed(reader.materialize())
        assert list(reader.materialize()) == list(reader)
