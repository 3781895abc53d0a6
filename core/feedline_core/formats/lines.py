"""The lines of text files. A line belongs to the piece that holds its first byte."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from feedline_core.arrays import Ints
from feedline_core.blocks.segments import Text
from feedline_core.errors import DataError, InvalidArgumentError
from feedline_core.formats.base import Fetched, Piece
from feedline_core.formats.storage import Storage
from feedline_core.formats.text_encoding import HEAD_BYTES, Spelling
from feedline_core.formats.window import ENDLESS, Window

# A line's bounds take 16 bytes, so a chunk of empty lines grows that many times.
_CHUNK_BYTES = 1 << 20
_FIRST_SCAN_BYTES = 1 << 10
_CR = ord("\r")


class Lines(NamedTuple):
    """Consecutive lines. With its end, the i-th lies from `bounds[i]` to `bounds[i + 1]`."""

    text: Text
    bounds: Ints


class LineReader:
    """With `one_newline`, a file that was taken to end its lines in CR may hold no LF."""

    def __init__(
        self,
        storage: Storage,
        encoding: str | None,
        newline: str | None = None,
        one_newline: bool = False,
    ) -> None:
        self._storage = storage
        self._encoding = encoding
        self._newline = newline
        self._one_newline = one_newline
        self._spellings: dict[tuple[str, int], Spelling] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return LineReader, (self._storage, self._encoding, self._newline, self._one_newline)

    def read(self, piece: Piece) -> Iterator[Lines | DataError]:
        file = piece.path, piece.size
        if piece.start and self._storage.compression_of(*file):
            return
        with Window.open(self._storage, *file) as window:
            try:
                spelling = self._spelling(window, piece.size)
            except DataError:
                if piece.start:
                    return  # The first piece reports it.
                raise
            stop = ENDLESS if window.size is None else piece.stop
            for offset, data in _whole_lines(window, spelling, piece.start, stop):
                if spelling.newline == "\r" and self._one_newline:
                    _refuse_line_feeds(window, spelling, offset, data)
                yield from _decoded(window, spelling, offset, data)

    def plain_spelling(self, path: str, size: int) -> Spelling | None:
        """The file's spelling, unless it is compressed or has none that can be told."""
        with Window.open(self._storage, path, size) as window:
            try:
                return None if window.size is None else self._spelling(window, size)
            except DataError:
                return None

    def _spelling(self, window: Window, size: int) -> Spelling:
        file = window.path, size
        if file not in self._spellings:
            head = bytes(window.read(0, HEAD_BYTES))
            self._spellings[file] = Spelling.of(head, window.path, self._encoding, self._newline)
        return self._spellings[file]


def fetched_lines(fetched: Fetched, spelling: Spelling) -> list[Text] | None:
    """The lines, in one or more lots, or `None` unless each run of bytes is exactly one."""
    data, bounds, lasts = fetched
    lots = []
    # A file's last line may have no end to part it from the next file's first.
    cuts = [0, *(np.flatnonzero(lasts[:-1]) + 1).tolist(), len(lasts)]
    for first, stop in itertools.pairwise(cuts):
        start, lot = int(bounds[first]), data[bounds[first] : bounds[stop]]
        try:
            lines = _lines_of(lot, spelling, start)
        except UnicodeDecodeError:
            return None
        ended = lasts[stop - 1] or spelling.where(spelling.newline, lot[-spelling.width :]).all()
        if not (ended and np.array_equal(lines.bounds, bounds[first : stop + 1])):
            return None
        lots.append(lines.text)
    return lots


def _whole_lines(
    window: Window, spelling: Spelling, start: int, stop: int
) -> Iterator[tuple[int, memoryview]]:
    """The lines that start in this range, some at a time, each lot with its offset."""
    width = spelling.width
    window.horizon = stop
    start, stop = (-(-offset // width) * width for offset in (start, stop))
    offset = spelling.first_byte
    if start > offset:
        offset = start - width + _line_length(window, spelling, start - width, 0, stop - start)
    while offset < stop:
        least = min(stop - offset, _CHUNK_BYTES)
        length = _line_length(window, spelling, offset, least - width, ENDLESS)
        data = window.read(offset, offset + length)
        at_end = len(data) < length
        if at_end:
            try:
                window.check_end()
            except DataError:
                # The line that the damage cuts short is not a line.
                if len(ends := np.flatnonzero(spelling.where(spelling.newline, data))):
                    yield offset, data[: (ends[-1] + 1) * width]
                raise
        if data:
            yield offset, data
        if at_end:
            return
        offset += length


def _line_length(window: Window, spelling: Spelling, offset: int, skip: int, limit: int) -> int:
    """From `offset` to the end of the first newline that is `skip` to `limit` bytes after it.

    With none there, more than `limit` or than the rest of the file. The window keeps its hold on
    `offset`, to which a decompressor could not go back.
    """
    span = _FIRST_SCAN_BYTES
    while skip < limit:
        data = window.read(offset, offset + skip + span)[skip:]
        if (found := spelling.where(spelling.newline, data)).any():
            return skip + (int(found.argmax()) + 1) * spelling.width
        if len(data) < span:
            return ENDLESS if limit < ENDLESS else skip + span
        skip, span = skip + span, 2 * span
    return ENDLESS


def _refuse_line_feeds(window: Window, spelling: Spelling, offset: int, data: memoryview) -> None:
    if (found := spelling.where("\n", data)).any():
        raise InvalidArgumentError(
            f"{window.path} starts with lines that end in '\\r', but has a '\\n' at "
            f"{window.place(offset + int(found.argmax()) * spelling.width)}. "
            "Pass newline='\\n' or newline='\\r' to say which ends a line."
        )


def _decoded(
    window: Window, spelling: Spelling, offset: int, data: memoryview
) -> Iterator[Lines | DataError]:
    try:
        lines = _lines_of(data, spelling, offset)
    except UnicodeDecodeError:
        yield from _around_bad_lines(window, spelling, offset, data)
    else:
        yield lines


def _around_bad_lines(
    window: Window, spelling: Spelling, offset: int, data: memoryview
) -> Iterator[Lines | DataError]:
    good = 0
    for start, stop in itertools.pairwise([*_line_starts(data, spelling).tolist(), len(data)]):
        try:
            str(data[start:stop], spelling.encoding)
        except UnicodeDecodeError as error:
            if good < start:
                yield _lines_of(data[good:start], spelling, offset + good)
            good = stop
            excerpt = error.object[max(error.start - 20, 0) : error.start + 20]
            yield DataError(
                f"{window.path} is not valid {spelling.encoding} at "
                f"{window.place(offset + start + error.start)}, in {excerpt!r}. Pass the file's "
                "encoding, such as encoding='cp1252', or skip such lines with ignore_errors()."
            )
    if good < len(data):
        yield _lines_of(data[good:], spelling, offset + good)


def _line_starts(data: memoryview, spelling: Spelling) -> Ints:
    """Zero, and the offset after each newline."""
    units = np.append(0, np.flatnonzero(spelling.where(spelling.newline, data)) + 1)
    starts: Ints = units * spelling.width
    return starts


def _lines_of(data: memoryview, spelling: Spelling, offset: int) -> Lines:
    bytes_ = np.frombuffer(data, np.uint8)
    recoded = spelling.encoding != "utf-8"
    if recoded:
        bytes_ = np.frombuffer(str(data, spelling.encoding).encode(), np.uint8)
    elif bytes_.max() > 127:
        str(data, "utf-8")  # Only to check it.
    ends = np.flatnonzero(bytes_ == ord(spelling.newline))
    starts = np.concatenate([[0], ends + 1])
    stops = ends - ((ends > starts[:-1]) & (bytes_[ends - 1] == _CR))
    bounds = _line_starts(data, spelling) if recoded else starts
    if starts[-1] < len(bytes_):
        stops, bounds = np.append(stops, len(bytes_)), np.append(bounds, len(data))
    return Lines(Text.within(bytes_, starts[: len(stops)], stops, "str"), offset + bounds)
