import gzip
import pickle
import random
import tarfile
from compression import zstd

import pytest

from feedline_core.errors import DataError, InvalidArgumentError
from feedline_core.formats import chain, webdataset, window
from feedline_core.formats.storage import Storage
from feedline_core.formats.webdataset import WebDataset
from tests.core.formats.record_files import flipped, read_in_pieces, tarred, until_error

DIALECTS = [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT, tarfile.USTAR_FORMAT]


@pytest.fixture
def read(tmp_path):
    def read(data, step=None, nested=False):
        return read_in_pieces(WebDataset(Storage(), nested), tmp_path / "shard", data, step)

    return read


@pytest.fixture(params=["walked", "guessed"])
def scaled_down(request, monkeypatch):
    """Small files take the paths of big ones."""
    monkeypatch.setattr(window, "CHUNK_BYTES", 3000)
    monkeypatch.setattr(window, "_LEAST_BYTES", 100)
    monkeypatch.setattr(webdataset, "CHUNK_BYTES", 20_000)
    if request.param == "guessed":
        monkeypatch.setattr(chain, "WALKED_FILE_BYTES", 0)
        monkeypatch.setattr(chain, "PROOF_BYTES", 3000)


def entry(name, kind):
    info = tarfile.TarInfo(name)
    info.type, info.linkname = kind, "elsewhere.jpg"
    return info


def random_samples(rng, count, content=None):
    """Samples, and their members with others among them that belong to no sample."""
    samples, members = [], []
    for number in range(count):
        key = rng.choice(["", "v1.0/", "é/", "long" * 20 + "/" + "name" * 10]) + str(number)
        samples.append({"__key__": key})
        for extension in rng.sample(["jpg", "cls", "seg.png", "json"], rng.randint(1, 4)):
            data = rng.randbytes(rng.choice([0, 1, 511, 512, 513, 4000]))
            samples[-1][extension] = content(rng, data) if content else data
            members.append((f"{key}.{extension}", samples[-1][extension]))
            others = [entry("a.dir", tarfile.DIRTYPE), ("README", b"x"), ("v1.0/._0.jpg", b"x")]
            members += rng.sample(others, rng.choice([0, 0, 0, 1, 2]))
    return samples, members


@pytest.mark.parametrize("seed", range(12))
def test_every_sample_belongs_to_one_piece(read, scaled_down, seed):
    rng = random.Random(seed)
    samples, members = random_samples(rng, rng.randrange(12))
    data = tarred(members, DIALECTS[seed % 3])
    for step in (None, 512, rng.randrange(300, 3000), rng.randrange(3000, 20_000)):
        assert read(data, step) == samples
    assert read(gzip.compress(data, 1), 5000) == read(zstd.compress(data), 5000) == samples


def sometimes_a_tar(rng, data):
    inner = tarred((f"inner{n}.txt", b"x") for n in range(rng.choice([1, 5])))
    return rng.choice([data, data, data, inner, inner.rstrip(b"\0")])


@pytest.mark.parametrize("seed", range(15))
def test_members_of_a_tar_within_are_never_given(read, scaled_down, seed):
    rng = random.Random(seed)
    samples, members = random_samples(rng, 5, sometimes_a_tar)
    data, step = tarred(members), rng.randrange(1000, 9000)
    assert read(data, step, nested=True) == samples
    try:
        assert read(data, step) == samples
    except InvalidArgumentError as error:
        assert not chain.WALKED_FILE_BYTES
        assert "nested=True" in str(error)


def test_the_grouping_rule(read):
    names = ["a.b/1.JPG", "a.b/1.left.png", "__meta__/x.txt", "a.b/1.txt", "2.txt", "a.b/1.txt"]
    assert [list(sample.items()) for sample in read(tarred((name, b"") for name in names))] == [
        [("__key__", "a.b/1"), ("jpg", b""), ("left.png", b""), ("txt", b"")],
        [("__key__", "2"), ("txt", b"")],
        [("__key__", "a.b/1"), ("txt", b"")],
    ]


def test_a_pickle_stays_bytes(read):
    data = pickle.dumps({"a": 1})
    assert read(tarred([("0.pyd", data)])) == [{"__key__": "0", "pyd": data}]


@pytest.mark.parametrize(
    ("member", "words"),
    [
        (("1.JPG", b""), "second 'jpg'"),
        (("1.__key__", b""), "second '__key__'"),
        (entry("1.png", tarfile.LNKTYPE), "--hard-dereference"),
        (entry("1.png", tarfile.SYMTYPE), "is a link"),
    ],
)
def test_a_sample_that_cannot_be_given_is_one_error(read, member, words):
    first, error, last = read(tarred([("0.jpg", b""), ("1.jpg", b""), member, ("2.jpg", b"")]), 512)
    assert (first["__key__"], last["__key__"]) == ("0", "2")
    assert words in str(error) and "byte 1024 of" in str(error)


def regular_shard(count):
    """Each sample takes 2,048 bytes."""
    samples = [{"__key__": str(n), "a": b"x" * 10, "b": b"y" * 10} for n in range(count)]
    members = [(f"{each['__key__']}.{part}", each[part]) for each in samples for part in "ab"]
    return samples, tarred(members)


def test_truncation_never_gives_a_part_of_a_sample(read, scaled_down):
    samples, data = regular_shard(4)
    for size in [*range(0, 4 * 2048 + 512, 256), 517, 1540]:
        for found in (read(data[:size], 1500), read(gzip.compress(data[:size]))):
            good, message = until_error(found)
            # A sample is known to be whole once the next one's first header has been read.
            assert good == samples[: max(size - 512, 0) // 2048]
            assert "shard is truncated" in message and "byte" in message
            assert len(found) == len(good) + 1


def test_a_damaged_header_is_reported_in_its_place(read, scaled_down):
    samples, data = regular_shard(6)
    for offset in range(0, 6 * 2048, 1024):
        for damaged in (
            flipped(data, offset + 130),
            data[:offset] + bytes(512) + data[offset + 512 :],
        ):
            found = read(damaged, 1500)
            good, message = until_error(found)
            assert good == samples[: max(offset - 512, 0) // 2048]
            assert f"byte {offset}" in message
            assert all(isinstance(item, DataError) or item in samples for item in found)


def test_a_gzip_checksum_after_the_end_marker_is_checked(read):
    data = gzip.compress(regular_shard(2)[1])
    assert "not valid gzip" in until_error(read(flipped(data, len(data) - 6)))[1]


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_a_lying_size_is_a_truncation(read, compress):
    info = tarfile.TarInfo("0.jpg")
    info.size = 1 << 55
    (error,) = read(compress(info.tobuf(tarfile.GNU_FORMAT) + bytes(2000)), 700)
    assert "within the member at byte 0" in str(error)


@pytest.mark.parametrize("seed", range(5))
def test_fuzzed_files_raise_only_data_errors(read, scaled_down, seed):
    rng = random.Random(seed)
    data = tarred([("é" * 60 + f"{n}.txt", b"x") for n in range(6)], DIALECTS[seed % 2])
    for _ in range(20):
        block = rng.randrange(24) * 512
        changed = bytearray(data[block : block + 512])
        at = rng.choice([rng.randrange(12), rng.randrange(124, 136), 156, rng.randrange(512)])
        changed[at] = rng.choice(b"\0\x80\xff -_0179xLS=")
        if changed[257:262] == b"ustar":  # Keep the checksum right, to reach what lies behind it.
            changed[148:156] = b"%06o\0 " % (sum(changed[:148] + changed[156:]) + 256)
        # A size that has grown may take in later members, which is nesting.
        read(
            data[:block] + changed + data[block + 512 :], rng.randrange(1000, 5000), 124 <= at < 136
        )
