import gzip
import itertools
import random
import tracemalloc
import zlib
from compression import zstd

import pytest

from feedline_core.errors import DataError, InvalidArgumentError
from feedline_core.formats import chain, window
from feedline_core.formats.storage import Storage
from feedline_core.formats.tfrecord import TFRecord
from tests.core.formats.record_files import (
    flipped,
    framed,
    read_in_pieces,
    record_header,
    until_error,
)


@pytest.fixture
def read(tmp_path):
    def read(data, step=None, compression=None, nested=False):
        format_ = TFRecord(Storage(compression), nested)
        return read_in_pieces(format_, tmp_path / "part-0", data, step)

    return read


@pytest.fixture(params=["walked", "guessed"])
def scaled_down(request, monkeypatch):
    """Small files take the paths of big ones."""
    monkeypatch.setattr(window, "CHUNK_BYTES", 300)
    monkeypatch.setattr(window, "_LEAST_BYTES", 20)
    if request.param == "guessed":
        monkeypatch.setattr(chain, "WALKED_FILE_BYTES", 0)
        monkeypatch.setattr(chain, "PROOF_BYTES", 200)


def plain_record(rng):
    size = rng.choice([0, 1, rng.randrange(40), rng.randrange(700)])
    return rng.choice([rng.randbytes(size), bytes(size)])


def nesting_record(rng):
    inner = framed(rng.randbytes(rng.randrange(30)) for _ in range(rng.choice([1, 2, 3, 20])))
    return rng.choice(
        [
            inner,
            rng.randbytes(5) + inner + rng.randbytes(3),
            inner[rng.randrange(20) : -rng.randrange(1, 20)],
            framed([inner]),
            record_header(10) + bytes(10),  # It points exactly at the next true header.
            record_header(1 << 39),
        ]
    )


@pytest.mark.parametrize("seed", range(15))
def test_every_record_belongs_to_one_piece(read, scaled_down, seed):
    rng = random.Random(seed)
    records = [plain_record(rng) for _ in range(rng.randrange(30))]
    for step in (None, rng.randrange(20, 100), rng.randrange(100, 2000)):
        assert read(framed(records), step) == records


def test_a_cut_at_every_byte(read, scaled_down):
    records = [b"", b"a", bytes(40), b"", b"xyz" * 9, b""]
    assert read(framed(records), 1) == records


@pytest.mark.parametrize("seed", range(25))
def test_records_within_records_are_never_given(read, scaled_down, seed):
    rng = random.Random(seed)
    records = [plain_record(rng) for _ in range(4)]
    records += [rng.choice([plain_record, nesting_record])(rng) for _ in range(12)]
    step = rng.randrange(30, 400)
    assert read(framed(records), step, nested=True) == records
    try:
        assert read(framed(records), step) == records
    except InvalidArgumentError:
        assert not chain.WALKED_FILE_BYTES
        assert any(len(record) > chain.PROOF_BYTES for record in records)


def test_a_big_file_of_tfrecord_files_needs_no_option(read):
    records = [framed([bytes([n]) * 5000] * 200) for n in range(5)]
    assert read(framed(records), 300_000) == records


def test_nesting_that_a_piece_cannot_see_ends_the_stream(read):
    records = [b"x" * 900_000] * 4 + [framed([b"y" * 5000] * 300), b"z"]
    with pytest.raises(InvalidArgumentError, match=r"part-0 .* byte \d+.*nested=True"):
        read(framed(records), 300_000)
    assert read(framed(records), 300_000, nested=True) == records


def test_a_length_that_looks_like_gzip(read):
    records = [bytes(0x088B1F), b"next"]
    assert framed(records).startswith(b"\x1f\x8b\x08")
    assert read(framed(records), 200_000) == records


@pytest.mark.parametrize(
    ("compress", "name"),
    [(gzip.compress, "GZIP"), (zlib.compress, "ZLIB"), (zstd.compress, "zstd")],
)
def test_compression_is_recognised_without_a_suffix(read, scaled_down, compress, name):
    rng = random.Random(0)
    records = [plain_record(rng) for _ in range(50)]
    data = compress(framed(records))
    assert read(data, 500) == read(data, 500, name) == records


def test_a_truncated_gzip_gives_its_whole_records_first(read):
    rng = random.Random(0)
    records = [rng.randbytes(1000) for _ in range(100)]
    good, message = until_error(read(gzip.compress(framed(records))[:50_500]))
    assert good == records[:49]
    assert "part-0 is truncated" in message


def test_truncation_at_every_byte(read, scaled_down):
    records = [b"first", b"", b"x" * 50, b"last"]
    data = framed(records)
    ends = [0, *itertools.accumulate(len(record) + 16 for record in records)]
    for size in range(len(data)):
        whole = sum(end <= size for end in ends) - 1
        found = read(data[:size], 30)
        if size in ends:
            assert found == records[:whole]
        else:
            good, message = until_error(found)
            assert good == records[:whole]
            assert (
                f"part-0 is truncated: it ends within the record at byte {ends[whole]}." in message
            )


def test_a_flipped_bit_anywhere_is_reported_in_its_place(read, scaled_down):
    records = [bytes([n]) * (7 * n) for n in range(6)]
    data = framed(records)
    ends = [0, *itertools.accumulate(len(record) + 16 for record in records)]
    for at in range(len(data)):
        hit = sum(end <= at for end in ends) - 1
        found = read(flipped(data, at, 1 << at % 8), 45)
        good, message = until_error(found)
        assert good == records[:hit]
        assert "part-0" in message and f"byte {ends[hit]} " in message
        if at >= ends[hit] + 12:  # The length is sound, so only this record is lost.
            assert found[hit + 1 :] == records[hit + 1 :]


@pytest.mark.parametrize("size", [10, 5000])
def test_each_damaged_record_is_one_error(read, size):
    data = framed([b"x" * size] * 6)
    for record in (1, 2, 5):
        data = flipped(data, record * (size + 16) + 14)
    assert [isinstance(item, DataError) for item in read(data)] == [0, 1, 1, 0, 0, 1]


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize("length", [1 << 30, (1 << 40) - 1, (1 << 64) - 1])
def test_a_lying_length_allocates_nothing(read, compress, length):
    data = compress(framed([b"good"]) + record_header(length) + bytes(100))
    tracemalloc.start()
    try:
        good, message = until_error(read(data))
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()
    assert good == [b"good"]
    assert "byte 20" in message


def test_another_kind_of_file_is_one_error(read):
    (error,) = read(b"name,age\n" * 100, 100)
    assert "not a TFRecord file" in str(error)


def mutated(data, rng):
    for _ in range(rng.randrange(1, 4)):
        at, other = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
        new = [b"", rng.randbytes(9), bytes(40), record_header(rng.getrandbits(rng.randint(1, 64)))]
        data = (
            data[:at] + rng.choice(new) + data[rng.choice([at, at + 1, at + 12, max(at, other)]) :]
        )
    return data


def sound_prefix(data):
    """A reference reader: the records before the first damage, and whether there is any."""
    records = []
    while data:
        record = data[12 : 12 + int.from_bytes(data[:8], "little")]
        if not data.startswith(framed([record])):
            return records, True
        records.append(record)
        data = data[len(record) + 16 :]
    return records, False


@pytest.mark.parametrize("seed", range(10))
def test_fuzzed_files_agree_with_a_plain_reader(read, scaled_down, seed):
    rng = random.Random(seed)
    for _ in range(15):
        records = [plain_record(rng) for _ in range(10)]
        data = mutated(framed(records), rng)
        expected, damaged = sound_prefix(data)
        for found in (read(data, rng.randrange(60, 900)), read(gzip.compress(data))):
            assert (until_error(found)[0] if damaged else found) == expected
            assert all(isinstance(item, DataError) or item in records for item in found)
