"""JSON Lines: splitting, types and faults."""

import gzip
import json
import random
from pathlib import Path

import numpy as np
import pytest

import feedline as fl
from feedline.readers.tables import read_jsonl
from feedline_core.formats.storage import Storage
from feedline_core.formats.tables import jsonl, sampling
from tests.core.formats.table_reading import listed, outcomes, read_cut, same

SAMPLES = Path(__file__).parents[4] / "shared" / "samples"


@pytest.fixture
def read(tmp_path):
    def read(*contents, **options):
        paths = [tmp_path / f"{at}.jsonl" for at in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return outcomes(read_jsonl(paths, **options))

    return read


def column(*values):
    return "".join(json.dumps({"x": value}) + "\n" for value in values)


@pytest.mark.parametrize("seed", range(20))
def test_any_cut_gives_the_objects_that_were_written(tmp_path, seed):
    rng = random.Random(seed)
    choices = {
        "id": [0, -5, 2**53 + 1, 2**70, None],
        "score": [0.1, -0.0, 1e300, 3.0, None],
        "text": ["", 'a\n"b"', "é\u2028😀" * 40, None],
        "tokens": [[], [1, 2], [None, 3], None],
    }
    if seed % 2:
        choices["turns"] = [[{"a": 1}, {"b": [{}], "a": None}], []]
    rows = [{name: rng.choice(each) for name, each in choices.items()} for _ in range(25)]
    end = rng.choice(["\n", "\r\n", "\n\n", " \n"])
    text = end.join(json.dumps(row, ensure_ascii=rng.random() < 0.5) for row in rows)
    path = tmp_path / "t.jsonl"
    path.write_bytes(
        (text + rng.choice([end, ""])).encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))
    )
    format_ = jsonl.JsonLines(Storage(), listed(path))
    for step in (None, rng.randrange(10, 50), rng.randrange(50, 999)):
        assert same(read_cut(format_, path, step), rows)


ODD_VALUES = [
    *("1", "-0", "1.0", "1.5", "1e2", "1e400", "01", "NaN", "Inf", "-NaN", "-Infinity", "true"),
    *("null", "9007199254740993", "9223372036854775808", '"1"', '"\\ud800"', '"\\udc00"', '"\t"'),
    *('"\\u0000"', "[]", "[null]", "[1,null]", "[1.5]", "[[1]]", "[-0]", "{}", "1,", '1,"x":2'),
    *('1,"y":2', '1}{"x":2', "[1\n]", "1}\0{", "1}\n\0}"),
]


@pytest.mark.parametrize("kind", [int, float, bool, str, list[int], list[float]], ids=str)
def test_arrow_and_the_standard_library_agree(tmp_path, monkeypatch, kind):
    path = tmp_path / "t.jsonl"
    path.write_text('{"x":null}\n')
    format_ = jsonl.JsonLines(Storage(), listed(path), types={"x": kind})
    for value in ODD_VALUES:
        path.write_text(f'{{}}\n{{"x":{value}}}\n{{"x":null}}\n')
        found = read_cut(format_, path)
        with monkeypatch.context() as patch:
            patch.setattr(jsonl, "parse_table", lambda *_: None)
            assert same(found, read_cut(format_, path)), value


def test_a_column_has_one_type_over_all_files(read):
    assert same(read(column(1), column(1.5, None)), [{"x": 1.0}, {"x": 1.5}, {"x": None}])
    assert same(read(column([[1], None], [[0.5]])), [{"x": [[1.0], None]}, {"x": [[0.5]]}])
    assert same(read(column("007", "2024-01-01")), [{"x": "007"}, {"x": "2024-01-01"}])


def test_types_that_do_not_mix_stay_as_written_with_a_warning(read):
    for values in ([1, "a"], [0.5, 2**53 + 1]):
        with pytest.warns(UserWarning, match="'x' mixes"):
            assert same([row["x"] for row in read(column(*values))], values)


def test_missing_keys_and_columns(read):
    content = '{"a": 1}\n{"b": {"c": 2}, "a": 3}\n'
    assert same(read(content), [{"a": 1, "b": None}, {"a": 3, "b": {"c": 2}}])
    assert read(content, columns=["a"]) == [{"a": 1}, {"a": 3}]
    assert read(content, columns=["z"], types={"z": int}) == [{"z": None}] * 2
    with pytest.raises(fl.DataError, match="key 'z'"):
        read(content, columns=["z"])


def test_keys_that_are_data_are_not_filled_in(read):
    rows = [{"id": n, f"key{n}": n} for n in range(1500)]
    assert read("\n".join(map(json.dumps, rows))) == rows


def test_values_that_the_sample_missed(read, monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLE_BYTES", 160)
    rows = read(column(*[1] * 20, 2.0, 1.5, "N/A") + '{"y": 2}\n' + column(*[1] * 500))
    assert same([rows[20], rows[23]], [{"x": 2}, {"x": None, "y": 2}])
    assert "1.5. Pass types={'x': float}" in rows[21]
    assert "'N/A'. Pass types={'x': object}" in rows[22]
    assert len(rows) == 524


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b'{"x": ', "not valid JSON"),
        (b'{"x": 1} {"x": 2}', "not valid JSON"),
        (b"[1]", "not an object"),
        (b'{"x": "\xff"}', "encoding"),
        (b'{"x":' + b"[" * 64 + b"]" * 64 + b"}", "64 levels"),
        (b"[" * 1_000_000, "64 levels"),
    ],
    ids=range(6),
)
def test_a_bad_line_is_one_error_in_its_place(read, bad, cause):
    first, error, last = read(b'{"x": 0}\n' + bad + b'\n{"x": 2}')
    assert (first, last) == ({"x": 0}, {"x": 2})
    assert "0.jsonl" in error and cause in error
    assert ("byte 16" if cause == "encoding" else "byte 9") in error


def test_the_deepest_nesting_allowed_and_brackets_in_text(read):
    value = "[{" * 100
    for _ in range(63):
        value = {"x": value}
    assert read(column(value, None)) == [{"x": value}, {"x": None}]


def test_truncated_gzip(read):
    *rows, error = read(gzip.compress(column(*range(30_000)).encode())[:-9000])
    assert len(rows) > 20_000 and [row["x"] for row in rows] == list(range(len(rows)))
    assert "truncated" in error


def test_batches(tmp_path):
    path = tmp_path / "t.jsonl"
    path.write_text(column(*([n, 0.5] for n in range(8))))
    first, _ = read_jsonl(path).batch(4)
    assert first["x"].shape == (4, 2) and first["x"].dtype == np.float64
    assert first["x"].flags.writeable


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="needs ../shared/samples")
def test_public_sample():
    path = SAMPLES / "jsonl" / "test.jsonl"
    assert list(read_jsonl(path)) == list(map(json.loads, path.read_bytes().splitlines()))
