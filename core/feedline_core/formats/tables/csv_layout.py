"""Works out from a CSV file's first lines what its delimiter is, and where its header is."""

import codecs
import collections
import csv
import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from feedline_core.errors import DataError
from feedline_core.formats.tables.csv_records import Dialect
from feedline_core.formats.tables.rows import excerpt

_DELIMITERS = ",;\t|"
_ROWS_SEEN = 100
_NUMBER = re.compile(r"\s*[+-]?(\d+([.,]\d*)?|\.\d+)([eE][+-]?\d+)?\s*")


@dataclass(frozen=True)
class CsvOptions:
    """What the user said of the files. `None` leaves the matter to each file, but for `quote`."""

    delimiter: str | None = None
    quote: str | None = '"'
    header: bool | None = None
    names: Sequence[str] | None = None
    skip_rows: int | None = None
    encoding: str | None = None
    null_values: Sequence[str] | None = None
    decimal: str | None = None
    keep_empty_rows: bool = False
    max_quoted_bytes: int | None = None


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    names: list[str]
    padding: int  # Columns after the named ones, which trailing delimiters make.
    data_start: int
    quotes_all: bool  # If so, quotes cannot be what tells the text NA from a null.


class _Row(NamedTuple):
    cells: list[str]
    first_line: int
    next_line: int

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)

    @property
    def extent(self) -> int:
        """The number of cells up to the last that is filled."""
        return max((at for at, cell in enumerate(self.cells, 1) if cell.strip()), default=0)


def find_layout(path: str, head: bytes, whole: bool, options: CsvOptions) -> Layout | None:
    """The layout of a file that starts with `head`, or `None` if that holds no row."""
    text = head.removeprefix(codecs.BOM_UTF8)
    raw_lines = text.splitlines(keepends=True)[: None if whole else -1]
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))  # It has no limit per reader.
    lines = _Lines(raw_lines, whole, options)
    delimiter = options.delimiter or _find_delimiter(path, lines)
    rows = lines.rows(delimiter)
    if not any(row.filled for row in rows):
        return None
    has_header = options.names is None if options.header is None else options.header
    if has_header and options.skip_rows is None:
        rows = rows[_title_rows(path, rows, lambda row: lines.is_spaced(row, delimiter)) :]
    first = next(row for row in rows if row.filled)
    body = [row for row in rows if row.filled and row is not first]
    if has_header and options.header is None:
        _check_is_header(path, first)

    padding = 0
    if options.names is not None:
        names = list(options.names)
    elif has_header:
        extent = max(row.extent for row in [first, *body])
        names = _names(path, first)[:extent]
        if len(names) == extent:
            padding = max(_usual_width(body or [first])[0] - extent, 0)
    else:
        names = [""] * len(first.cells)
    above_data = raw_lines[: first.next_line if has_header else lines.skipped]
    return Layout(
        Dialect(delimiter, options.quote, lines.is_spaced(first, delimiter)),
        [name or f"column_{at}" for at, name in enumerate(names)],
        padding,
        len(head) - len(text) + sum(map(len, above_data)),
        bool(body) and all(lines.is_all_quoted(row, delimiter) for row in body),
    )


class _Lines:
    def __init__(self, raw_lines: list[bytes], whole: bool, options: CsvOptions) -> None:
        self._lines = raw_lines
        self._whole = whole
        self._quote = options.quote
        self.skipped = options.skip_rows or 0

    def _reader(self, first_line: int, delimiter: str, *, skip_spaces: bool) -> Any:
        return csv.reader(
            (line.decode(errors="surrogateescape") for line in self._lines[first_line:]),
            delimiter=delimiter,
            quotechar=self._quote,
            quoting=csv.QUOTE_MINIMAL if self._quote else csv.QUOTE_NONE,
            skipinitialspace=skip_spaces and delimiter != " ",
        )

    def rows(self, delimiter: str) -> list[_Row]:
        reader = self._reader(self.skipped, delimiter, skip_spaces=True)
        rows: list[_Row] = []
        for cells in itertools.islice(reader, _ROWS_SEEN):
            first_line = rows[-1].next_line if rows else self.skipped
            rows.append(_Row(cells, first_line, self.skipped + reader.line_num))
        # The head may end within a quoted value.
        return rows if self._whole or len(rows) < 2 else rows[:-1]

    def is_spaced(self, row: _Row, delimiter: str) -> bool:
        later = next(self._reader(row.first_line, delimiter, skip_spaces=False))[1:]
        return 2 * sum(cell.startswith(" ") for cell in later) > len(later)

    def is_all_quoted(self, row: _Row, delimiter: str) -> bool:
        quote = self._quote or ""
        quoted = delimiter.join(quote + c.replace(quote, 2 * quote) + quote for c in row.cells)
        text = b"".join(self._lines[row.first_line : row.next_line]).rstrip(b"\r\n")
        return bool(quote) and text == quoted.encode(errors="surrogateescape")


def _usual_width(rows: list[_Row]) -> tuple[int, int]:
    """The most common number of fields, and how many rows have it."""
    widths = collections.Counter(len(row.cells) for row in rows if row.filled)
    return max(widths.items(), key=lambda pair: pair[::-1], default=(0, 0))


def _find_delimiter(path: str, lines: _Lines) -> str:
    """The one that cuts the most rows into the same number of fields."""
    shares = {}
    for delimiter in _DELIMITERS:
        rows = [row for row in lines.rows(delimiter) if row.filled]
        width, count = _usual_width(rows)
        if width > 1:
            shares[delimiter] = count / len(rows)
    best = [delimiter for delimiter in shares if shares[delimiter] == max(shares.values())]
    if len(best) > 1:
        raise DataError(
            f"{path}: its fields could be separated by {best[0]!r} or by {best[1]!r}. "
            "Say which with delimiter=."
        )
    return best[0] if best else ","


def _title_rows(path: str, rows: list[_Row], is_spaced: Callable[[_Row], bool]) -> int:
    """How many rows stand above the header. Passing over a real header would lose a row too."""
    width = _usual_width(rows)[0]
    usual = [row for row in rows if len(row.cells) == width]
    most_filled, extent = max(row.filled for row in usual), max(row.extent for row in usual)

    def spans_table(at: int) -> bool:
        cells = rows[at].cells
        if not rows[at].filled or len(cells) < extent:
            return False
        if len(cells) > width:  # A title may have delimiters of its own.
            return at + 1 == len(rows) or bool(rows[at + 1].filled)
        return 2 * (rows[at].filled + (not cells[0])) > most_filled  # An index has no name.

    at = next(filter(spans_table, range(len(rows))))
    titles = [row for row in rows[:at] if row.filled and not row.cells[0].startswith("sep=")]
    header = rows[at]
    if not titles or not rows[at - 1].filled or _names_numbers(header, rows[at + 1 :]):
        return at
    # Otherwise it could be the name of a single column, whose values have commas.
    uniform = all(len(row.cells) == width for row in rows[at:] if row.filled)
    tabular = uniform and width > 2 and not is_spaced(header)
    if all(row.filled == 1 and (tabular or len(row.cells) == width) for row in titles):
        return at
    raise DataError(
        f"{path}: line {titles[0].first_line + 1} has fewer fields than the table below it, so "
        f"the header could be there or on line {header.first_line + 1}. Pass skip_rows="
        f"{header.first_line} if it is a title. If not, pass skip_rows={titles[0].first_line} "
        "with the right delimiter=, or with header=True and names=."
    )


def _numeric(row: _Row) -> set[int]:
    return {at for at, cell in enumerate(row.cells) if _NUMBER.fullmatch(cell)}


def _names_numbers(header: _Row, body: list[_Row]) -> bool:
    return not _numeric(header) and any(map(_numeric, body))


def _check_is_header(path: str, first: _Row) -> None:
    """A word above numbers could be a null, so it proves nothing if the row has numbers too."""
    if numbers := _numeric(first):
        raise DataError(
            f"{path}: line {first.first_line + 1} holds the number "
            f"{first.cells[min(numbers)].strip()}, so it may be data and not a header. Pass "
            "header=True if it names the columns, or else header=False or names=."
        )


def _names(path: str, header: _Row) -> list[str]:
    names = [cell.strip() for cell in header.cells]
    # Undecodable bytes became surrogates.
    if odd := [name for name in names if re.search("[\0\udc80-\udcff]", name)]:
        raise DataError(
            f"{path}: the header on line {header.first_line + 1} is not UTF-8 text; it holds "
            f'{excerpt(odd[0])}. If this is a CSV file, pass its encoding=, such as "cp1252".'
        )
    return names
