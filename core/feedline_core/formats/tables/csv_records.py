"""Finds where CSV records start, from any byte of a file. Arrow then parses those that are sound.

A line end may lie within quotes, so a piece has to know whether it starts within them. Only a run
of an odd number of quotes changes that, and most such runs settle it whatever came before:

- one that is not at a field's start leaves the text outside quotes;
- one that is at a field's start but not at its end leaves it inside;
- one with a separator on both sides only flips it.

So a piece looks back as far as a run that settles it. To bound that search in a file without
quotes, an open quote lapses after `max_quoted` bytes, which makes its record an error.
"""

import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from feedline_core.arrays import Array, Ints
from feedline_core.errors import DataError
from feedline_core.formats.tables.rows import excerpt

_CR, _LF, _SPACE = b"\r\n "
_FIRST_LOOK_BYTES = 4096
_PADDING = b"\n\n"  # Before a buffer, so that its first quote has two bytes before it too.

_STRAY = (
    "text follows a closing quote. Double each quote that is within a quoted value or, if quotes "
    "are ordinary characters in this file, pass quote=None."
)
_UNCLOSED = (
    "a quote is never closed. Either the file is cut short, or a quoted value is longer than "
    "max_quoted_bytes=, or quotes are ordinary characters here and quote=None is needed."
)


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quote: str | None
    spaced: bool = False  # Whether a space after a delimiter belongs to it.


@dataclass(frozen=True)
class Records:
    """Sound records in one text with their offsets in the file, and what is wrong with others."""

    text: Array
    offsets: Ints
    problems: dict[int, str]
    longest: int


class _Quotes:
    """The quoting of a padded buffer that starts outside quotes."""

    def __init__(self, data: Array, dialect: Dialect, max_quoted: int) -> None:
        separates = _byte_set("\r\n" + dialect.delimiter)
        marks = np.flatnonzero(data == ord(dialect.quote)) if dialect.quote else np.empty(0, int)
        first = marks[np.diff(marks, prepend=-2) > 1]
        last = marks[np.diff(marks, append=len(data) + 1) > 1]
        opening = separates[data[first - 1]]
        if dialect.spaced:
            opening |= (data[first - 1] == _SPACE) & (data[first - 2] == ord(dialect.delimiter))
        closing = separates[data.take(last + 1, mode="clip")]
        odd = (last - first) & 1 == 0

        # The buffer's start counts as a run that leaves the text outside.
        self.runs = runs = np.append(0, first[odd])
        gaps = np.diff(runs, append=len(data))
        opens, closes = np.append(False, opening[odd]), np.append(True, closing[odd])
        lapsed = np.append(False, gaps[:-1] > max_quoted)
        self.settles = ~(opens & closes) | lapsed
        order = np.arange(len(runs))
        settled_by = np.maximum.accumulate(np.where(self.settles, order, 0))
        inside = opens[settled_by] ^ ((order - settled_by) & 1 == 1)

        quoted = np.where(inside, np.minimum(gaps, max_quoted + 1), 0)
        self._stretches = np.column_stack([quoted, gaps - quoted]).ravel()
        self.unclosed = runs[inside & np.append(lapsed[1:], True)]
        self._closed_early = runs[np.append(False, inside[:-1]) & ~lapsed & ~closes]
        self._empty_then_text = first[~odd & opening & ~closing]

    def outside(self) -> Array:
        return np.repeat(np.tile([False, True], len(self.runs)), self._stretches)

    def strays(self, outside: Array) -> Ints:
        return np.append(self._closed_early, self._empty_then_text[outside[self._empty_then_text]])


@dataclass(frozen=True)
class Splitter:
    dialect: Dialect
    columns: int
    padding: int  # Further fields, which have to be empty.
    max_quoted: int
    keep_empty_rows: bool

    def look_back(self, file: io.BufferedReader, floor: int, start: int) -> int:
        """A place from which `split` is right about all records from `start` on.

        The file's first record is at `floor`.
        """
        if start <= floor or not self.dialect.quote:
            return max(start - 1, floor)
        quote = self.dialect.quote.encode()
        reach, enough = _FIRST_LOOK_BYTES, self.max_quoted + _FIRST_LOOK_BYTES
        while True:
            begin = file.seek(max(start - reach, floor))
            # What a quote does depends on the bytes on both sides of it.
            window = file.read(start - begin).rstrip(quote + b" ")
            runs = np.zeros(1, np.int64)
            if quote in window:
                quotes = _Quotes(_padded([window]), self.dialect, self.max_quoted)
                runs = quotes.runs
                if quotes.settles[runs >= 2 * len(_PADDING)].any():
                    return begin
            if len(window) - runs[-1] > self.max_quoted or (begin == floor and len(runs) == 1):
                return max(begin + len(window) - 1, floor)
            if begin == floor:
                return floor
            reach = min(8 * reach, enough) if reach < enough else 2 * reach

    def split(self, chunks: Iterable[bytes], at: int, start: int, stop: int) -> Iterator[Records]:
        """The records that start from `start` up to `stop`, of a text that is read from `at`."""
        chunks, unfinished = iter(chunks), b""
        while True:
            # A long record is scanned again only each time that it doubles.
            parts, ended, damage = _gather(chunks, len(unfinished))
            data = _padded([unfinished, *parts, b"\n" * ended])
            base = at - len(_PADDING)
            quotes = _Quotes(data, self.dialect, self.max_quoted)
            outside = quotes.outside()
            outside[-1] |= ended
            bounds = np.flatnonzero(((data == _LF) | (data == _CR)) & outside)[1:] + 1
            first, last = np.searchsorted(bounds[:-1], [start - base, stop - base])
            if first < last:
                yield self._records(data, quotes, outside, bounds[first : last + 1], base)
            if damage:
                raise damage
            at, unfinished = base + int(bounds[-1]), data[bounds[-1] :].tobytes()
            if ended or at >= stop or (at < start and at + len(unfinished) >= stop):
                return

    def _records(
        self, data: Array, quotes: _Quotes, outside: Array, bounds: Ints, base: int
    ) -> Records:
        def text_of(row: int) -> bytes:
            return data[bounds[row] : bounds[row + 1] - 1].tobytes()

        sizes, width = np.diff(bounds), self.columns + self.padding
        delimiters = np.flatnonzero((data == ord(self.dialect.delimiter)) & outside)
        widths = np.diff(np.searchsorted(delimiters, bounds)) + 1
        sound = sizes > 1
        filler = " \t" + self.dialect.delimiter
        fills = _byte_set(filler)
        blank_cells = (filler + (self.dialect.quote or "")).encode()
        for row in np.flatnonzero(fills[data[bounds[:-1]]] & fills[data[bounds[1:] - 2]]).tolist():
            kept = self.keep_empty_rows and widths[row] == width
            sound[row] = kept or bool(text_of(row).strip(filler.encode()))

        faults = {
            row: f"it has {widths[row]} fields where the table has {width}. If every row is "
            "like this, check delimiter= and skip_rows=."
            for row in np.flatnonzero(sound & (widths != width)).tolist()
        }
        if self.padding:
            rows = np.flatnonzero(sound & (widths == width))
            padding = delimiters[np.searchsorted(delimiters, bounds[rows]) + self.columns - 1]
            filled = rows[bounds[rows + 1] - 1 - padding > self.padding]
            for row, start in zip(filled.tolist(), padding[np.isin(rows, filled)], strict=True):
                if data[start : bounds[row + 1] - 1].tobytes().strip(blank_cells):
                    faults[row] = "it has a value under no name. Pass names= and header=True."
        for places, fault in ((quotes.strays(outside), _STRAY), (quotes.unclosed, _UNCLOSED)):
            rows = np.searchsorted(bounds, places, "right") - 1
            faults |= dict.fromkeys(rows[(rows >= 0) & (rows < len(sizes))].tolist(), fault)
        if not _is_utf8(data[bounds[0] : bounds[-1]].tobytes()):
            fault = 'it is not UTF-8. Pass the file\'s encoding, such as encoding="cp1252".'
            faults |= {row: fault for row in range(len(sizes)) if not _is_utf8(text_of(row))}
        sound[list(faults)] = False

        # The line end before the first record stays, or Arrow would take a U+FEFF for a BOM.
        text = data[bounds[0] - 1 : bounds[-1]]
        if self.dialect.spaced or not (sound | (sizes == 1)).all():
            wanted = np.repeat(np.append(True, sound), np.append(1, sizes))
            if self.dialect.spaced:
                after = delimiters[(delimiters >= bounds[0]) & (delimiters < bounds[-1])] + 1
                wanted[after[data[after] == _SPACE] - bounds[0] + 1] = False
            text = text[wanted]
        problems = {
            base + int(bounds[row]): f"{fault} {_describe(text_of(row))}"
            for row, fault in faults.items()
        }
        return Records(text, base + bounds[:-1][sound], problems, int(sizes[sound].max(initial=0)))


def _gather(chunks: Iterator[bytes], size: int) -> tuple[list[bytes], bool, DataError | None]:
    """Chunks of more than `size` bytes, unless the text ends or breaks off first."""
    parts = []
    try:
        for chunk in chunks:
            parts.append(chunk)
            if (size := size - len(chunk)) < 0:
                return parts, False, None
    except DataError as damage:
        return parts, False, damage
    return parts, True, None


def _describe(record: bytes) -> str:
    lines = len(record.splitlines())
    return f"The row is {excerpt(record)}" + (f", over {lines} lines." if lines > 1 else ".")


def _padded(parts: list[bytes]) -> Array:
    return np.frombuffer(b"".join([_PADDING, *parts]), np.uint8)


def _byte_set(characters: str) -> Array:
    members = np.zeros(256, bool)
    members[list(characters.encode())] = True
    return members


def _is_utf8(text: bytes) -> bool:
    try:
        text.decode()
    except UnicodeDecodeError:
        return False
    return True
