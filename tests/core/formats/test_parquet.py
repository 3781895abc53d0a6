"""Parquet: row groups, types and faults."""

import datetime
import gzip
import itertools
import random
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl
from feedline.readers.tables import read_csv, read_parquet
from feedline_core.blocks import codec, origins
from feedline_core.blocks.block import Block
from feedline_core.formats.raw_files import LocalFile
from feedline_core.formats.storage import Storage
from feedline_core.formats.tables.arrow import column_of
from feedline_core.formats.tables.parquet import Parquet
from tests.core.formats.table_reading import listed, outcomes, read_cut, same

SAMPLES = Path(__file__).parents[4] / "shared" / "samples"


@pytest.fixture
def write(tmp_path):
    def write(columns, **options):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.parquet"
        pq.write_table(pa.table(columns), path, **options)
        return path

    return write


@pytest.mark.parametrize("seed", range(10))
def test_each_row_group_belongs_to_one_piece(write, seed):
    rng = random.Random(seed)
    nests = [None, [], [None], [{"a": None, "b": ["x", None]}, {"a": 1, "b": None}]]
    table = pa.table({"id": range(60), "nest": [nests[-1], *rng.choices(nests, k=59)]})
    path = write(table, row_group_size=rng.choice([1, 7, 60]))
    if seed == 0:
        path.write_bytes(gzip.compress(path.read_bytes()))
    format_ = Parquet(Storage(), listed(path))
    for step in (None, rng.randrange(30, 200), rng.randrange(200, 3000)):
        assert same(read_cut(format_, path, step), table.to_pylist())


NOON = datetime.datetime(2024, 1, 31, 12)
TYPES = [
    (pa.int64(), 2**63 - 1, 2**63 - 1),
    (pa.uint64(), 2**64 - 1, np.uint64(2**64 - 1)),
    (pa.float32(), 0.5, np.float32(0.5)),
    (pa.float64(), np.nan, np.nan),
    (pa.bool_(), True, True),
    (pa.string(), "", ""),
    (pa.large_string(), "é", "é"),
    (pa.binary(), b"\xff\0", b"\xff\0"),
    (pa.binary(2), b"a\0", b"a\0"),
    (pa.dictionary(pa.int8(), pa.string()), "cat", "cat"),
    (pa.decimal128(30, 2), Decimal("1" * 25 + ".10"), "1" * 25 + ".10"),
    (pa.timestamp("ms", "Asia/Tokyo"), NOON, np.datetime64(NOON, "ms")),
    (pa.date32(), NOON.date(), np.datetime64("2024-01-31")),
    (pa.time32("ms"), NOON.time(), np.timedelta64(12 * 3_600_000, "ms")),
    (pa.duration("s"), 5, np.timedelta64(5, "s")),
    (pa.large_list(pa.list_(pa.int64())), [[1], None, []], [[1], None, []]),
    (pa.list_(pa.float64(), 2), [1.0, 2.0], [1.0, 2.0]),
    (pa.struct({"a": pa.int64(), "b": pa.binary()}), {"a": 1}, {"a": 1, "b": None}),
    (pa.map_(pa.string(), pa.int64()), [("k", 1)], [{"key": "k", "value": 1}]),
    (pa.null(), None, None),
]


@pytest.mark.parametrize(("kind", "stored", "expected"), TYPES, ids=[str(t[0]) for t in TYPES])
def test_types(write, kind, stored, expected):
    array = pa.array([stored, None, stored], kind)
    assert same([row["x"] for row in read_parquet(write({"x": array}))], [expected, None, expected])
    # A slice has offsets of its own, and what a trainer receives cannot be a pickle.
    block = Block(column_of(array.slice(2)), origins.none(1))
    assert same(codec.decode(codec.Encoding(block).to_array()).values.to_list(), [expected])


def test_old_timestamps_do_not_wrap_around(write):
    end = datetime.datetime(9999, 12, 31)
    (row,) = read_parquet(write({"t": [end]}, use_deprecated_int96_timestamps=True))
    assert row["t"] == np.datetime64(end)


def test_arrays(write):
    path = write({"x": pa.array([[1, 2], [], [None], None], pa.list_(pa.int32()))})
    values = [row["x"] for row in read_parquet(path, arrays=True)]
    assert same(values, [np.int32([1, 2]), np.int32([]), [None], None])
    assert values[0].flags.writeable


@pytest.mark.parametrize("arrays", [False, True])
def test_batches_keep_dtypes(write, arrays):
    path = write({"n": np.arange(4, dtype=np.int16), "v": list(np.ones((4, 3), np.float32))})
    batch, _ = read_parquet(path, arrays=arrays).batch(2)
    assert (batch["n"].dtype, batch["v"].dtype, batch["v"].shape) == (np.int16, np.float32, (2, 3))
    assert batch["n"].flags.writeable and batch["v"].flags.writeable


def test_a_column_has_one_type_over_all_files(write):
    paths = [write({"x": [1], "y": [None]}), write({"y": ["a"], "x": [1.5]})]
    assert same(list(read_parquet(paths)), [{"x": 1.0, "y": None}, {"x": 1.5, "y": "a"}])
    others = [
        write({"x": ["a"], "y": ["a"]}),
        write({"x": [2**53 + 1], "y": ["a"]}),
        write({"y": ["b"]}),
    ]
    *_, text, inexact, missing = outcomes(read_parquet(paths + others))
    assert "'x' is string here but double" in text
    assert str(2**53 + 1) in inexact and "no column 'x'" in missing
    assert len(list(read_parquet(paths + others, columns=["y"]))) == 5


def test_columns_come_in_the_order_given(write):
    path = write({"a": [1], "b": [{"c": 2}], "b.c": [3], "d": [4]})
    assert same(list(read_parquet(path, columns=["b.c", "a"])), [{"b.c": 3, "a": 1}])
    with pytest.raises(fl.DataError, match="no column 'z'"):
        read_parquet(path, columns=["z"])


def test_a_truncated_file_is_one_error_after_the_files_before_it(write):
    good, cut = (
        write({"x": [1]}),
        write({"x": np.random.default_rng(0).integers(2**60, size=30_000)}),
    )
    cut.write_bytes(cut.read_bytes()[:200_000])
    row, error = outcomes(read_parquet([good, cut]))
    assert row == {"x": 1} and cut.name in error and "byte 200000" in error
    with pytest.raises(fl.DataError, match="footer"):
        read_parquet(cut)


def test_a_damaged_row_group_is_one_error_in_its_place(write):
    path = write({"x": range(30)}, row_group_size=10, write_page_checksum=True)
    chunk = pq.read_metadata(path).row_group(1).column(0)
    data = bytearray(path.read_bytes())
    data[chunk.data_page_offset - 2] ^= 1
    path.write_bytes(data)
    rows = outcomes(read_parquet(path))
    assert f"row group 1 at byte {chunk.dictionary_page_offset}" in rows.pop(10)
    assert [row["x"] for row in rows] == [*range(10), *range(20, 30)]


@pytest.mark.parametrize("good_reads", range(1, 5))
def test_a_storage_failure_is_never_taken_for_bad_data(write, monkeypatch, good_reads):
    path = write({"x": np.random.default_rng(0).random(90_000)}, row_group_size=30_000)
    format_ = Parquet(Storage(), listed(path))
    read_at, reads = LocalFile._read_at, itertools.count()

    def failing(*arguments):
        if next(reads) >= good_reads:
            raise OSError("The disk is gone")
        return read_at(*arguments)

    monkeypatch.setattr(LocalFile, "_read_at", failing)
    with pytest.raises(fl.StorageError, match="disk is gone"):
        read_cut(format_, path)


def test_deep_nesting_is_refused(write):
    array = pa.array([1])
    for _ in range(70):
        array = pa.StructArray.from_arrays([array], ["x"])
    path = write({"deep": array, "flat": [1]}, store_schema=False)
    with pytest.raises(fl.DataError, match="64 levels"):
        read_parquet(path)
    assert list(read_parquet(path, columns=["flat"])) == [{"flat": 1}]


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="needs ../shared/samples")
def test_public_samples():
    folder = SAMPLES / "parquet"
    for name in ("alltypes_plain", "list_columns"):
        path = folder / f"{name}.parquet"
        assert list(read_parquet(path)) == pq.read_table(path).to_pylist()
    stem = folder / "delta_encoding_optional_column"
    expected = read_csv(f"{stem}_expect.csv", types={"c_last_review_date": str})
    assert same(list(read_parquet(f"{stem}.parquet")), list(expected))
