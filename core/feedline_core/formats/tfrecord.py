"""TFRecord files. A record belongs to the piece that holds its first byte."""

from collections.abc import Iterator
from typing import Any

from feedline_core.arrays import Ints
from feedline_core.blocks.columns import Column
from feedline_core.blocks.segments import Text
from feedline_core.errors import DataError
from feedline_core.formats.base import Fetched, Indexable, Located, Piece
from feedline_core.formats.chain import Survey
from feedline_core.formats.storage import Storage
from feedline_core.formats.tfrecord_chain import RecordChain, Run
from feedline_core.formats.tfrecord_checksums import (
    FOOTER_BYTES,
    HEADER_BYTES,
    are_framed,
    damaged_records,
    find_headers,
)
from feedline_core.formats.window import ENDLESS, Window
from feedline_core.specs import TensorSpec


class TFRecord(Indexable[bool]):
    def __init__(self, storage: Storage, nested: bool = False) -> None:
        self.storage = storage
        self._nested = nested
        # For each file: its survey, or how to open one that its first piece reads alone.
        self._files: dict[tuple[str, int], Survey | Storage] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return TFRecord, (self.storage, self._nested)

    def spec(self) -> Any:
        return TensorSpec((), bytes)

    def scan(self, piece: Piece) -> Iterator[Located | DataError]:
        file = piece.path, piece.size
        known = self._files.get(file)
        if not isinstance(known, Storage):
            with Window(self.storage.open(*file), *file) as window:
                chain = RecordChain(window)
                known = known or self._files.setdefault(file, self._examine(chain, piece))
                if isinstance(known, Survey):
                    yield from _read_range(chain, known, piece)
        if isinstance(known, Storage) and not piece.start:
            with Window.open(known, *file) as window:
                window.horizon = ENDLESS
                chain = RecordChain(window)
                for run in chain.runs(0, ENDLESS):
                    yield from _records(chain, run)

    def dialect(self, path: str, size: int) -> bool | None:
        with Window(self.storage.open(path, size), path, size) as window:
            return True if not size or self._is_plain(window) else None

    def decode(self, fetched: Fetched, dialect: bool) -> Column | None:
        data, bounds, _ = fetched
        sound = are_framed(data, bounds) and not damaged_records(data, bounds)
        return _unframed(data, bounds) if sound else None

    def _is_plain(self, window: Window) -> bool:
        # The header comes first: a length can begin with the bytes of gzip's signature.
        head = window.read(0, HEADER_BYTES)
        return self.storage.compression in (None, "none") and len(find_headers(head)) > 0

    def _examine(self, chain: RecordChain, piece: Piece) -> Survey | Storage:
        storage = self.storage
        if self._is_plain(chain.window):
            return Survey(walked=True) if self._nested else Survey.of(chain, piece.size)
        if storage.compression is None and _is_zlib(chain.window.read(0, 2)):
            return Storage("zlib", storage.options)
        return storage


def _is_zlib(head: memoryview) -> bool:
    return len(head) >= 2 and head[0] == 0x78 and int.from_bytes(head[:2]) % 31 == 0


def _read_range(chain: RecordChain, survey: Survey, piece: Piece) -> Iterator[Located | DataError]:
    last = offset = survey.first_boundary(chain, piece)
    if offset >= piece.stop:
        return
    for run in chain.runs(offset, piece.stop):
        yield from _records(chain, run)
        last, offset = run.offset + int(run.bounds[-2]), run.end
    survey.check_later_pieces(chain, piece, last, offset)
    # The next piece looks for a valid header, and would pass over a broken one in silence.
    chain.check_header(offset)


def _records(chain: RecordChain, run: Run) -> Iterator[Located | DataError]:
    count, first = len(run.bounds) - 1, 0
    for row in [*(() if run.is_checked else damaged_records(run.data, run.bounds)), count]:
        if first < row:
            bounds = run.bounds[first : row + 1]
            places = run.offset + bounds
            yield Located(_unframed(run.data, bounds), places[:-1], places[1:])
        if row < count:
            yield chain.checksum_error(run.offset + int(run.bounds[row]))
        first = row + 1


def _unframed(data: memoryview, bounds: Ints) -> Text:
    return Text.within(data, bounds[:-1] + HEADER_BYTES, bounds[1:] - FOOTER_BYTES, "bytes")
