"""`prefetch` within one process: a thread that reads ahead while the consumer works."""

import contextvars
import threading
from collections import deque
from collections.abc import Generator

from feedline_core import notes
from feedline_core.blocks.block import Block
from feedline_core.randomness.watch import this_thread
from feedline_core.schedule.window import Window

Blocks = Generator[Block]


def read_ahead(blocks: Blocks, window: Window) -> Blocks:
    """The same blocks. The first is made in the foreground, to see what its functions draw from.

    The global generators cannot be seeded beside a trainer that uses them too, so a pipeline that
    draws from them stays in the foreground: the stream matters more than the overlap.
    """
    this_thread.draws_seen = False
    first = next(blocks, None)
    if first is None:
        return
    source = blocks if this_thread.draws_seen else _Ahead(blocks, window)
    try:
        yield first
        del first
        yield from source
    finally:
        source.close()


class _Ahead:
    def __init__(self, blocks: Blocks, window: Window) -> None:
        self._window = window
        self._changed = threading.Condition()
        self._ready: deque[tuple[Block, int] | BaseException] = deque()
        self._elements = self._nbytes = 0
        self._said = notes.Notes()
        self._closed = False
        self._thread = threading.Thread(
            target=self._fill,
            args=(blocks,),
            name="feedline-prefetch",
            daemon=True,
            context=contextvars.copy_context(),  # It holds the settings of `numpy.seterr`.
        )
        self._thread.start()

    def _fill(self, blocks: Blocks) -> None:
        this_thread.in_background = True
        nbytes = 0
        try:
            while self._wait_for_room(nbytes):
                block = self._next_of(blocks)
                nbytes = block.nbytes
                with self._changed:
                    self._ready.append((block, nbytes))
                    self._elements += len(block)
                    self._nbytes += nbytes
                    self._changed.notify_all()
        except BaseException as error:  # The end, too, is the consumer's to raise.
            with self._changed:
                self._ready.append(error)
                self._changed.notify_all()
        finally:
            blocks.close()

    def _next_of(self, blocks: Blocks) -> Block:
        with notes.collecting() as said:
            try:
                return next(blocks)
            finally:
                with self._changed:
                    self._said.add(said)

    def _wait_for_room(self, nbytes: int) -> bool:
        with self._changed:
            self._changed.wait_for(
                lambda: (
                    self._closed
                    or self._window.has_room(
                        1, len(self._ready), self._elements, self._nbytes + nbytes
                    )
                )
            )
            return not self._closed

    def __iter__(self) -> _Ahead:
        return self

    def __next__(self) -> Block:
        with self._changed:
            if not self._ready:
                self._window.ran_dry()
            self._changed.wait_for(lambda: self._ready)
            notes.report(self._said.take())
            item = self._ready.popleft()
            if isinstance(item, BaseException):
                raise item
            self._elements -= len(item[0])
            self._nbytes -= item[1]
            self._changed.notify_all()
            return item[0]

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        # Generators are closed by the time this returns, unless a function is stuck.
        if self._thread is not threading.current_thread():
            self._thread.join(1)
