"""Hides the latency of remote storage: a task's pieces are all read at once, in threads."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, wait
from typing import Any

from feedline_core.formats.base import Piece
from feedline_core.formats.raw_files import Span, sharing
from feedline_core.formats.remote import is_url
from feedline_core.formats.window import CHUNK_BYTES
from feedline_core.threads import ThreadPool

_BUDGET_BYTES = 64 << 20
_SPAN_BYTES = 16 << 20
# A piece looks a little before its start, and beyond its end for the rest of its last record.
_BEFORE_BYTES, _BEYOND_BYTES = 4 << 10, 512 << 10
_END = object()

_threads = ThreadPool(32, "feedline-read")


class ReadAhead[T]:
    """Gives what `read` gives for each of these pieces. Local ones are simply read."""

    def __init__(
        self, pieces: Sequence[Piece], read: Callable[[Piece], Generator[T]], joins: bool
    ) -> None:
        """With `joins`, neighbouring pieces share one request, for all of their bytes."""
        self._pieces, self._read = pieces, read
        chosen, spent = {}, 0
        for at, piece in enumerate(pieces):
            if is_url(piece.path) and spent < _BUDGET_BYTES:
                chosen[at] = piece
                spent += min(piece.stop - piece.start, CHUNK_BYTES)
        spans = _spans_of(list(chosen.values())) if joins else {}
        self._begun = {
            at: _OneAhead(read(piece), spans.get(piece.path)) for at, piece in chosen.items()
        }

    def wait(self) -> float:
        """Until each piece has its first records. Returns the seconds in which nothing ran."""
        if not self._begun:
            return 0.0
        began = time.perf_counter() - time.process_time()
        wait([each.coming for each in self._begun.values()])
        return max(time.perf_counter() - time.process_time() - began, 0.0)

    def take(self, at: int) -> Generator[T]:
        return self._begun.pop(at).items() if at in self._begun else self._read(self._pieces[at])

    def close(self) -> None:
        """Gives up the pieces that were not taken."""
        while self._begun:
            self._begun.popitem()[1].close()


class _OneAhead[T]:
    def __init__(self, source: Generator[T], span: Span | None) -> None:
        self._source, self._span = source, span
        self.coming: Future[Any] = _threads.submit(self._fetch)

    def _fetch(self) -> Any:
        with sharing(self._span):
            return next(self._source, _END)

    def items(self) -> Generator[T]:
        with contextlib.closing(self):
            while (item := self.coming.result()) is not _END:
                self.coming = _threads.submit(self._fetch)
                yield item

    def close(self) -> None:
        self.coming.cancel()
        source = self._source
        self.coming.add_done_callback(lambda _: source.close())


def _spans_of(pieces: Sequence[Piece]) -> dict[str, Span]:
    """For each file whose pieces fill most of a stretch that is short enough to hold."""
    by_file: defaultdict[str, list[Piece]] = defaultdict(list)
    for piece in pieces:
        by_file[piece.path].append(piece)
    spans = {}
    for path, own in by_file.items():
        start, stop = min(each.start for each in own), max(each.stop for each in own)
        if stop - start <= min(2 * sum(each.stop - each.start for each in own), _SPAN_BYTES):
            stop = min(stop + min(stop - start, _BEYOND_BYTES), own[0].size)
            spans[path] = Span(path, max(start - _BEFORE_BYTES, 0), stop)
    return spans
