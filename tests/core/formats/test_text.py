import gzip
import random

import pytest

from feedline_core.errors import DataError, InvalidArgumentError
from feedline_core.formats import lines, window
from feedline_core.formats.storage import Storage
from feedline_core.formats.text import TextLines
from tests.core.formats.record_files import read_in_pieces, until_error

# In UTF-16, the last three have a newline's byte in them, or make one with a neighbour.
CHARACTERS = "ab \t\r\x0b\x85é\u2028語😀\u0a00\u010a\u0d0a"


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "_CHUNK_BYTES", 64)
    monkeypatch.setattr(lines, "_FIRST_SCAN_BYTES", 8)
    monkeypatch.setattr(window, "_LEAST_BYTES", 20)

    def read(data, step=None, **options):
        return read_in_pieces(TextLines(Storage(), **options), tmp_path / "lines", data, step)

    return read


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_every_line_belongs_to_one_piece(read, encoding, seed):
    rng = random.Random(seed)
    sizes = [rng.choice([0, 1, 5, 150]) for _ in range(rng.randrange(1, 15))]
    lines = ["".join(rng.choices(CHARACTERS, k=size)).rstrip("\r") for size in sizes]
    content = "".join(line + rng.choice(["\n", "\r\n"]) for line in lines)
    if seed % 2:
        lines.append("no end")
        content += "no end"
    mark = "" if encoding == "utf-8" and seed < 4 else "\ufeff"
    data = (mark + content).encode(encoding)
    for step in (None, rng.randrange(5, 30), rng.randrange(30, 400)):
        assert read(data, step) == lines
    assert read(gzip.compress(data), 50) == lines


@pytest.mark.parametrize(
    ("data", "lines"),
    [
        (b"", []),
        (b"\xef\xbb\xbf", []),
        (b"\n", [""]),
        (b"\r\n\r\n", ["", ""]),
        (b"a", ["a"]),
        (b"\xef\xbb\xbfa\r\n\nb\rc\r\r\nd", ["a", "", "b\rc\r", "d"]),
        (b"one\rtwo\r\rthree\r", ["one", "two", "", "three"]),
        (b"a\0b\n", ["a\0b"]),
        ("é\r\nb".encode("utf-16"), ["é", "b"]),
    ],
)
def test_a_cut_at_every_byte(read, data, lines):
    for step in (None, 1, 2, 3):
        assert read(data, step) == lines


@pytest.mark.parametrize(
    ("encoding", "line"),
    [("cp1252", "café €"), ("shift_jis", "表示"), ("utf-16-be", "né"), ("utf-8-sig", "é")],
)
def test_a_named_encoding(read, encoding, line):
    assert read(f"{line}\r\n{line}".encode(encoding), 3, encoding=encoding) == [line, line]


@pytest.mark.parametrize("step", [None, 4])
def test_an_invalid_line_is_one_error_that_names_its_place(read, step):
    first, error, last = read(b"good\ncaf\xe9\nfine", step)
    assert (first, last) == ("good", "fine")
    assert "lines is not valid utf-8 at byte 8" in str(error)
    assert "encoding=" in str(error)


def test_utf16_that_ends_in_half_a_unit(read):
    good, message = until_error(read("a\nb".encode("utf-16")[:-1], 3))
    assert good == ["a"]
    assert "byte 6" in message


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_wide_text_without_a_mark_is_refused(read, encoding):
    (error,) = read("some text\nmore\n".encode(encoding), 8)
    assert "encoding='utf-16-le'" in str(error)


def test_doubt_about_line_ends_is_refused(read):
    line = "a\r" * 20_000
    with pytest.raises(InvalidArgumentError, match=r"byte 40001.*newline="):
        read(f"{line}b\nc".encode())
    assert read(f"{line}b\nc".encode(), newline="\n") == [line + "b", "c"]
    assert read(b"a\rb\nc", newline="\r") == ["a", "b\nc"]


def test_a_truncated_gzip_gives_no_part_of_a_line(read):
    lines = [f"line number {n}" for n in range(40)]
    data = gzip.compress("\n".join(lines).encode())
    for size in range(3, len(data)):
        good, message = until_error(read(data[:size]))
        assert good == lines[: len(good)]
        assert f"byte {size}" in message
    assert len(good) == 39


@pytest.mark.parametrize("seed", range(10))
def test_any_bytes_agree_with_decoding_each_line(read, seed):
    rng = random.Random(seed)
    data = b"a\n" + bytes(rng.choices(b"aaab\n\n\r\xc3\xa9\xed\xff", k=300)) + b"\n"
    expected = []
    for line in data.split(b"\n")[:-1]:
        try:
            expected.append(line.removesuffix(b"\r").decode())
        except UnicodeDecodeError:
            expected.append(None)
    found = read(data, rng.randrange(5, 100))
    assert [None if isinstance(item, DataError) else item for item in found] == expected


@pytest.mark.parametrize(
    "options",
    [{"encoding": "klingon"}, {"encoding": "hex"}, {"encoding": "utf-7"}, {"newline": ""}],
)
def test_bad_options_are_refused_at_once(options):
    with pytest.raises(InvalidArgumentError):
        TextLines(Storage(), **options)
