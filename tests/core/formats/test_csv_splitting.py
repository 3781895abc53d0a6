"""However a CSV file is cut, each record is read once."""

import csv
import gzip
import io
import random

import pytest

from feedline_core.formats.storage import Storage
from feedline_core.formats.tables import csv_file, csv_records
from feedline_core.formats.tables.csv import Csv
from feedline_core.formats.tables.csv_layout import CsvOptions
from tests.core.formats.table_reading import listed, read_cut


@pytest.fixture(autouse=True)
def tiny_buffers(monkeypatch):
    monkeypatch.setattr(csv_records, "_FIRST_LOOK_BYTES", 6)
    monkeypatch.setattr(csv_file, "_OVERHANG_BYTES", 3)


def text_format(path, **options):
    options = CsvOptions(delimiter=",", header=True, skip_rows=0, null_values=[], **options)
    return Csv(Storage(), listed(path), types=str, options=options)


@pytest.mark.parametrize("seed", range(30))
def test_what_the_csv_module_writes_is_read_back(tmp_path, seed):
    rng = random.Random(seed)
    # Some alphabets leave no quote that settles where a piece starts.
    alphabet = rng.choice(['ab,"\n\r é\ufeff\0', ",\n", '"', "ab", '",\n', "1,2\n"])
    rows = [
        {
            "a": "".join(rng.choices(alphabet, k=rng.choice([0, 1, 2, 5, 60]))),
            "b": "".join(rng.choices(alphabet, k=rng.randrange(4))),
        }
        for _ in range(20)
    ]
    text = io.StringIO()
    end = "\r\n" if "\r" in alphabet else rng.choice(["\n", "\r\n"])
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.DictWriter(text, ["a", "b"], lineterminator=end, quoting=quoting)
    writer.writeheader()
    writer.writerows(rows)
    path = tmp_path / "t.csv"
    path.write_bytes(text.getvalue().removesuffix(rng.choice([end, ""])).encode())
    format_ = text_format(path, keep_empty_rows=True, max_quoted_bytes=rng.choice([200, None]))
    for step in (None, rng.randrange(1, 9), rng.randrange(9, 99)):
        assert read_cut(format_, path, step) == rows


@pytest.mark.parametrize("seed", range(40))
def test_malformed_text_gives_the_same_rows_and_errors_at_any_cut(tmp_path, seed):
    rng = random.Random(seed)
    weights = [rng.choice([1, 8]), rng.choice([0, 4]), 3, 3, 1, rng.choice([0.2, 1, 5]), 0.1]
    body = bytes(rng.choices(b'x ,\n\r"\xff', weights, k=200))
    path = tmp_path / "t.csv"
    path.write_bytes(rng.choice([b"a,b\n", b"a, b\n", b"a,b,\n"]) + body)
    format_ = text_format(path, max_quoted_bytes=rng.choice([4, 20, 1000]))
    whole = read_cut(format_, path)
    for step in (rng.randrange(1, 5), rng.randrange(5, 50)):
        assert read_cut(format_, path, step) == whole


@pytest.mark.parametrize(
    "encode", [lambda t: t.encode("utf-16"), lambda t: gzip.compress(t.encode())]
)
def test_a_file_that_cannot_be_cut_belongs_to_its_first_piece(tmp_path, encode):
    path = tmp_path / "t.csv"
    path.write_bytes(encode("a,b\n" + "".join(f'{n},"é\n"\n' for n in range(50))))
    assert read_cut(text_format(path), path, 40) == [{"a": str(n), "b": "é\n"} for n in range(50)]


def test_a_quoted_value_may_hold_a_whole_table_larger_than_any_buffer(tmp_path):
    inner = "1,2\n" * 700_000
    path = tmp_path / "t.csv"
    path.write_text(f'a,b\n3,4\n5,"{inner}"\n6,7\n')
    assert [row["b"] for row in read_cut(text_format(path), path, 900_000)] == ["4", inner, "7"]
    assert "max_quoted_bytes=" in read_cut(text_format(path, max_quoted_bytes=999), path, 10**9)[1]
