"""A cache within one process."""

import contextlib
import secrets
import threading
import time
import weakref
from collections.abc import Callable, Generator, Iterator
from typing import Any

import numpy as np

from feedline_core.arrays import Array, Ints, group_rows
from feedline_core.blocks.block import Block
from feedline_core.blocks.codec import Encoding
from feedline_core.errors import SerializationError
from feedline_core.graph import Blob, Node
from feedline_core.ops.caching import EVERYTHING
from feedline_core.ops.joining import join
from feedline_core.places import Start
from feedline_core.randomness.keys import epoch_pass
from feedline_core.resources import default_memory
from feedline_core.run.local import LocalEngine
from feedline_core.run.store import LocalStore

_SENT_UP_TO_BYTES = 256 << 20
_MAX_SIGNING_SECONDS = 0.005


class _InputSignature:
    """Tells whether the trainer has changed what a partly filled cache's functions use.

    The functions may change that too. So it is signed again after each block for as long as they
    do, unless that is slow: an outdated signature only has the cache filled again.
    """

    def __init__(self, compute: Callable[[], str]) -> None:
        self._compute = compute
        self._value = compute()
        self._is_tracking = True

    def update(self) -> None:
        if self._is_tracking:
            start_time, previous = time.perf_counter(), self._value
            self._value = self._compute()
            is_quick = time.perf_counter() - start_time < _MAX_SIGNING_SECONDS
            self._is_tracking = is_quick and self._value != previous

    def has_changed(self) -> bool:
        return self._compute() != self._value


class LocalMemo:
    """Reads its input's first epoch as far as it is asked to, and keeps the blocks."""

    def __init__(self, root: Node, sign_input: Callable[[], str] | None) -> None:
        self.signature = _InputSignature(sign_input) if sign_input else None
        self.complete = False
        self.nbytes = 0
        self.root = root
        self._store = LocalStore(default_memory())
        self._offsets = [0]
        self._blocks: Generator[Block] | None = None
        self._lock = threading.Lock()
        weakref.finalize(self, self._store.close)

    def count(self, n: int) -> int:
        with self._lock:
            while self._offsets[-1] < n and not self.complete:
                self._read_on()
            return min(n, self._offsets[-1])

    def fill(self) -> Iterator[int]:
        told = 0
        while self.count(told + 1) > told:
            known = self._offsets[-1]
            yield known - told
            told = known

    def _read_on(self) -> None:
        # After an error or Ctrl-C, the next reader goes on from the same position.
        blocks, self._blocks = self._blocks, None
        blocks = blocks or LocalEngine().read(
            self.root, epoch_pass(0), Start(self._offsets[-1]), plain=False
        )
        if (block := next(blocks, None)) is None:
            self.complete = True
            return
        block = block.detached()  # Or it would keep the whole of whatever it was taken from.
        self._store.put(len(self._offsets) - 1, 0, block, block.nbytes)
        self._offsets.append(self._offsets[-1] + len(block))
        self.nbytes += block.nbytes
        self.complete = self._offsets[-1] == self.root.length
        self._blocks = None if self.complete else blocks
        if self.signature and not self.complete:
            self.signature.update()

    def take(self, positions: Ints) -> Block:
        self.count(int(positions.max(initial=-1)) + 1)
        offsets = np.array(self._offsets)
        groups, order = group_rows(np.searchsorted(offsets, positions, "right") - 1)
        blocks = [self._store.get(at).take(positions[rows] - offsets[at]) for at, rows in groups]
        return join(blocks, order)


class LocalShelf:
    """It belongs to one call of `cache`. A copy in another process starts empty."""

    def __init__(self, identity: str | None = None, *, source: Node | None = None) -> None:
        self.identity = identity or secrets.token_hex(16)
        self.sizes: dict[int, int] = {}
        self.holdings: dict[Any, Any] = {}
        self.source = source
        self.signature = ""
        self._sign_input: Callable[[], str] | None = None
        self._memos: dict[int, LocalMemo] = {}
        self._encoded: dict[int, Blob[Array]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _copy_of, (self.identity,)

    def memo(self, key: int, root: Node) -> LocalMemo:
        if key not in self._memos:
            self._memos.setdefault(key, LocalMemo(root, self._sign_input))
        return self._memos[key]

    def begin_epoch(self, sign_input: Callable[[], str]) -> None:
        """Drops a partial fill whose input has changed, as the rest would be another version."""
        self._sign_input = sign_input
        for key, memo in list(self._memos.items()):
            if not memo.complete and memo.signature and memo.signature.has_changed():
                del self._memos[key]

    def encoded(self, key: int) -> Blob[Array] | None:
        memo = self._memos.get(key)
        if key not in self._encoded and memo and memo.complete and memo.nbytes <= _SENT_UP_TO_BYTES:
            with contextlib.suppress(SerializationError):
                block = memo.take(np.arange(memo.count(EVERYTHING))).settled()
                self._encoded[key] = Blob(Encoding(block).to_array(), constant=True)
        return self._encoded.get(key)


_copies: weakref.WeakValueDictionary[str, LocalShelf] = weakref.WeakValueDictionary()


def _copy_of(identity: str) -> LocalShelf:
    return _copies.setdefault(identity, LocalShelf(identity))
