"""CSV as people save it: layouts, types, nulls and faults."""

import gzip
import itertools
import re
import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import feedline as fl
from feedline.readers.tables import read_csv
from feedline_core.formats.tables import sampling
from feedline_core.formats.tables.csv_types import CellType
from tests.core.formats.table_reading import outcomes, same

SAMPLES = Path(__file__).parents[4] / "shared" / "samples"
TABLE = "name,age,score\nZoë,31,1.5\nBo,4,2.25\n"
ROWS = [{"name": "Zoë", "age": 31, "score": 1.5}, {"name": "Bo", "age": 4, "score": 2.25}]


@pytest.fixture
def read(tmp_path):
    def read(*contents, **options):
        paths = [tmp_path / f"{at}.csv" for at in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return outcomes(read_csv(paths, **options))

    return read


def column(*cells):
    return "x,key\n" + "".join(f"{cell},k\n" for cell in cells)


SAVED_AS = {
    "tabs": TABLE.replace(",", "\t"),
    "pipes": TABLE.replace(",", "|"),
    "decimal commas": TABLE.replace(",", ";").replace(".", ","),
    "spaces": TABLE.replace(",", ", ").replace("Bo, 4", 'Bo, "4"'),
    "bom": "\ufeff" + TABLE,
    "utf-16": TABLE.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": ("\ufeff" + TABLE).encode("utf-16-be"),
    "cr": TABLE.replace("\n", "\r"),
    "blank rows": "\n" + TABLE.replace("\n", "\n\n  \n,,\n"),
    "title": "People\n" + TABLE,
    "padded title": "People,,\n,,\n" + TABLE,
    "title with commas": "People, by name, age, and score\n\n" + TABLE,
    "comments": "# Exported 2024-01-01\n# By me\n" + TABLE,
    "sep line": "sep=;\n" + TABLE.replace(",", ";"),
    "trailing delimiters": TABLE.replace("\n", ",\n"),
    "trailing delimiters in rows only": TABLE.replace("5\n", "5,\n"),
    "gzip": gzip.compress(TABLE.encode()),
}


@pytest.mark.parametrize("content", SAVED_AS.values(), ids=SAVED_AS)
def test_needs_no_options(read, content):
    assert same(read(content), ROWS)


@pytest.mark.parametrize(
    ("content", "option", "first_row"),
    [
        ("1,2\n3,4\n", {"header": False}, {"column_0": 1, "column_1": 2}),
        ("x,2\ny,4\n", {"names": ["a", "b"]}, {"a": "x", "b": 2}),
        ("land,2024\nNO,4\n", {"header": True}, {"land": "NO", "2024": 4}),
        ("a;b,c\nx;y,z\n", {"delimiter": ";"}, {"a": "x", "b,c": "y,z"}),
        ("Title\na,b\nx,y\n", {"skip_rows": 1}, {"a": "x", "b": "y"}),
        ("a;b\n1,234;x\n", {"decimal": ","}, {"a": 1.234, "b": "x"}),
        ("a,b\né,1\n".encode("cp1252"), {"encoding": "cp1252"}, {"a": "é", "b": 1}),
        ("é,b\nx,1\n".encode("cp1252"), {"encoding": "cp1252"}, {"é": "x", "b": 1}),
        ("a,b\nx,1\n".encode("utf-16-le"), {"encoding": "utf-16-le"}, {"a": "x", "b": 1}),
        ('a\tb\n"Hi" he said\t1\n', {"quote": None}, {"a": '"Hi" he said', "b": 1}),
        ("a,a\nx,y\n", {"names": ["a", "b"], "header": True}, {"a": "x", "b": "y"}),
        ("a,b\nr,1,2\ns,3,4\n", {"names": list("iab"), "header": True, "skip_rows": 0},
         {"i": "r", "a": 1, "b": 2}),
    ],
)  # fmt: skip
def test_a_doubt_names_the_option_that_settles_it(read, content, option, first_row):
    try:
        message = read(content)[0]
    except fl.DataError as error:
        message = str(error)
    assert "0.csv" in message
    assert f"{next(iter(option))}=" in message
    assert same(read(content, **option)[0], first_row)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", " -2 ", "", "N/A"], [1, -2, None, None]),
        (["1", "1.5", "1e3", "NaN", "-inf", "NA"], [1.0, 1.5, 1e3, np.nan, -np.inf, None]),
        (["12", "007"], ["12", "007"]),
        (["+4412", "0x1F"], ["+4412", "0x1F"]),
        (["1", str(2**53 + 1), str(-(10**30))], [1, 2**53 + 1, -(10**30)]),
        (["0.5", str(2**53 + 1)], ["0.5", str(2**53 + 1)]),
        (["true", "FALSE", ""], [True, False, None]),
        (["NO", "NA", "", '""', " x "], ["NO", "NA", None, "", " x "]),
        (["2024-01-31"], ["2024-01-31"]),
    ],
)
def test_types(read, cells, values):
    assert same([row["x"] for row in read(column(*cells))], values)


def test_na_is_null_in_text_only_where_numbers_show_it_to_be(read):
    def values(content, **options):
        return [tuple(row.values()) for row in read(content, **options)]

    assert values('t,n\nNA,1\n"NA",NA\nnull,2\n') == [(None, 1), ("NA", None), ("null", 2)]
    assert values('"t","n"\n"NA","1"\n"","NA"\n') == [(None, 1), ("", None)]
    assert values("t,n\n?,1\nNA,-9\n,2\n", null_values=["?", "-9"]) == [
        (None, 1), ("NA", None), ("", 2),
    ]  # fmt: skip


@pytest.mark.parametrize("kind", [int, float])
def test_the_glance_at_numbers_agrees_with_their_pattern(kind):
    cell_type = CellType(kind)
    for length in range(1, 5):
        for cell in map("".join, itertools.product("-01.e", repeat=length)):
            if cell_type.plain_numbers(pa.array(["1", cell])) is not None:
                assert re.fullmatch(cell_type.pattern, cell), cell


def test_declared_types(read):
    content = "a,b,c,d\n007,1,1,1\n+2.0,2,0,2\n"
    assert same(
        read(content, types={"a": int, "b": float, "c": bool, "d": str}),
        [{"a": 7, "b": 1.0, "c": True, "d": "1"}, {"a": 2, "b": 2.0, "c": False, "d": "2"}],
    )


def test_a_stray_word_among_numbers_is_pointed_out(read):
    with pytest.warns(UserWarning, match="'x' is read as text.*#DIV/0!"):
        assert [row["x"] for row in read(column(1, 2, "#DIV/0!"))] == ["1", "2", "#DIV/0!"]


def test_files_share_types_but_not_layouts(read):
    rows = read("a,b\n1,x\n", "", "a,b\n", "b;a\ny;1.5\n")
    assert same(rows, [{"a": 1.0, "b": "x"}, {"a": 1.5, "b": "y"}])


def test_files_with_other_columns(read):
    files = "a,b\n1,2\n", "a\n3\n", "a,b,c\n4,5,6\n"
    _, fewer, more = read(*files)
    assert "no column 'b'" in fewer and "'c'" in more
    assert read(*files, columns=["a"]) == [{"a": 1}, {"a": 3}, {"a": 4}]
    with pytest.raises(fl.DataError, match="no column 'z'"):
        read(*files, columns=["z"])


def test_values_that_the_sample_missed(read, monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLE_BYTES", 80)
    late = ["N/A", "12.0", 10**20, "1.5", "007"]
    rows = read(column(*[1] * 20, *late, *[1] * 500))
    assert same([row["x"] for row in rows[20:23]], [None, 12, 10**20])
    assert "'1.5'. Pass types={'x': float}" in rows[23]
    assert "'007'. Pass types={'x': str}" in rows[24]
    assert len(rows) == 525
    assert same(read(column(*[1] * 500, 1.5))[0]["x"], 1.0)  # A file's end is sampled too.


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b"1", "1 fields"),
        (b"1,2,3", "3 fields"),
        (b'1,"a"b', "closing quote"),
        (b"1,\xff", "UTF-8"),
    ],
)
def test_a_bad_row_is_one_error_in_its_place(read, bad, cause):
    first, _, error, last = read(b"a,b\n0,x\n1,y\n" + bad + b"\n2,z\n")
    assert (first, last) == ({"a": 0, "b": "x"}, {"a": 2, "b": "z"})
    assert "0.csv, the row at byte 12" in error and cause in error


@pytest.mark.parametrize("title", ["People\n", "People,,\n"])
def test_a_title_above_a_table_of_text(read, title):
    assert read(title + "a,b,c\nx,y,z\n") == [{"a": "x", "b": "y", "c": "z"}]


def test_a_single_column_with_commas_is_not_taken_for_a_title(read):
    with pytest.raises(fl.DataError, match="delimiter="):
        read("address\nMain St, Town, ST\nSide St, City, ST\n")


def test_a_first_value_longer_than_the_head(read):
    code = "x = 1;\n" * 30_000
    assert read(f'n,code,m\n1,"{code}",2\n') == [{"n": 1, "code": code, "m": 2}]
    assert read("x" * 200_000, header=False) == [{"column_0": "x" * 200_000}]


def test_a_value_after_the_named_columns_is_not_dropped(read):
    assert "no name" in read("a,b,\n" + "1,2,\n" * 200 + "1,2,3\n")[-1]
    assert read(",a\n0,x\n") == [{"column_0": 0, "a": "x"}]


def test_truncation(read):
    *rows, error = read('a,b\n0,x\n1,"cut\nsh')
    assert rows == [{"a": 0, "b": "x"}] and "byte 8" in error and "never closed" in error
    *rows, error = read(gzip.compress(column(*range(30_000)).encode())[:-9000])
    assert len(rows) > 20_000 and [row["x"] for row in rows] == list(range(len(rows)))
    assert "truncated" in error


def test_batches_from_a_dataset_of_paths(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("n,t\n" + "".join(f'{n},"a\nb"\n' for n in range(30_000)))
    rows = read_csv(fl.Dataset.from_tensor_slices([str(path)]))
    assert rows.element_spec == {"n": fl.TensorSpec((), np.int64), "t": fl.TensorSpec((), str)}
    batches = list(rows.batch(1000))
    assert np.array_equal(np.concatenate([batch["n"] for batch in batches]), np.arange(30_000))
    assert batches[0]["n"].flags.writeable


@pytest.mark.parametrize(
    "options",
    [
        {"columns": "name"}, {"columns": []}, {"types": {"age": list}}, {"delimiter": "ab"},
        {"header": 0}, {"decimal": "x"}, {"skip_rows": -1}, {"encoding": "nope"},
        {"null_values": "NA"},
    ],
)  # fmt: skip
def test_bad_arguments(read, options):
    with pytest.raises(fl.InvalidArgumentError, match=next(iter(options))):
        read(TABLE, **options)


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="needs ../shared/samples")
def test_public_samples():
    with warnings.catch_warnings(action="error"):
        penguins = list(read_csv(SAMPLES / "csv" / "penguins_raw.csv"))
    assert len(penguins) == 344 and penguins[0]["Stage"] == "Adult, 1 Egg Stage"
    assert same([penguins[3][name] for name in ("Sample Number", "Sex")], [4, None])
    assert list(read_csv(SAMPLES / "csv" / "quotes_and_newlines.csv")) == [
        {"a": 1, "b": 'ha \n"ha" \nha'},
        {"a": 3, "b": "4"},
    ]
    assert [row["Num_2"] for row in read_csv(SAMPLES / "tfrecord" / "toy.csv")] == [
        None,
        2,
        None,
        4,
    ]
