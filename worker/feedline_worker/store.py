"""The worker's blocks: in pooled shared memory up to a budget, and on disk beyond it."""

import asyncio
import os
import time
from collections import defaultdict, deque
from dataclasses import dataclass

from feedline_core.arrays import Array
from feedline_core.errors import StorageError
from feedline_core.memory import map_file, whole_pages, write_at
from feedline_core.resources import spill_folder
from feedline_wire.arena import Arena, anonymous_file, unlinked_file
from feedline_worker.orders import SLOT_BYTES, Place

_IDLE_SECONDS = 2  # So that what a killed trainer used has gone within five.
_IDLE_SHARE = 4  # Of the budget, what may wait to be used again.
_CANDIDATES = 32


@dataclass(eq=False)
class _Slot:
    offset: int
    room: int
    spilled: bool = False
    filled: int = 0  # The bytes that have pages behind them.
    idle_since: float = 0


class Stored:
    """One block's bytes. Their place is used again when the last reference to this is dropped."""

    def __init__(self, store: Store, slot: _Slot) -> None:
        self._store = store
        self.slot = slot
        self.size = 0
        self.charge = 0

    @property
    def place(self) -> Place:
        return Place(self.slot.offset, self.size, self.slot.spilled)

    def array(self) -> Array:
        """Valid only while this object is referenced."""
        arena = self._store.spill if self.slot.spilled else self._store.arena
        return arena.at(self.slot.offset, self.size).array()

    def __del__(self) -> None:
        self._store.returned.append((self.slot, self.charge))


class Store:
    def __init__(self, budget: int) -> None:
        self.arena = Arena(anonymous_file("arena"))
        try:
            self.spill = Arena(unlinked_file(), populate=False)
        except OSError as error:
            raise StorageError(
                f"A worker needs a folder to spill to, but cannot write in {spill_folder()}: "
                f"{error.strerror}. Set TMPDIR to one where it can."
            ) from error
        self.returned: deque[tuple[_Slot, int]] = deque()
        self._budget = budget
        self._kept_bytes = self._idle_bytes = 0
        self._idle: list[_Slot] = []  # Filled, oldest first.
        self._empty: defaultdict[tuple[bool, int], list[_Slot]] = defaultdict(list)
        self._ends = {False: 0, True: 0}
        self._closed = False

    def reserve(self, expected: int) -> Stored:
        """Room for a block of any size, with pages ready if a slot of about that size is idle."""
        self.tidy()
        candidates = self._idle[: -_CANDIDATES - 1 : -1]
        slot = min(candidates, key=lambda each: abs(each.filled - expected), default=None)
        if slot is None or _too_large(slot, expected):
            return Stored(self, self._shared_slot())
        self._idle.remove(slot)
        self._idle_bytes -= slot.filled
        return Stored(self, slot)

    def written(self, stored: Stored, size: int) -> Stored:
        stored.size, slot = size, stored.slot
        if _too_large(slot, size):
            self._discard(slot, keep=whole_pages(size))
        slot.filled = max(slot.filled, whole_pages(size))
        return stored

    async def keep(self, stored: Stored) -> Stored:
        """The block as a chunk, which counts against the budget or else moves to disk."""
        self.tidy()
        if self._kept_bytes + stored.slot.filled <= self._budget:
            stored.charge = stored.slot.filled
            self._kept_bytes += stored.charge
            return stored
        try:
            room = 1 << (whole_pages(stored.size) - 1).bit_length()
            spilled = Stored(self, self._empty_slot(True, room))
            spilled.size, spilled.slot.filled = stored.size, whole_pages(stored.size)
            await asyncio.to_thread(self._write_out, stored.array(), stored, spilled)
        except OSError as error:
            raise StorageError(
                f"A worker on {os.uname().nodename} could not spill to {spill_folder()}: {error}. "
                "Free some space there, set TMPDIR, or give the worker more --memory."
            ) from error
        return spilled

    def _write_out(self, data: Array, source: Stored, target: Stored) -> None:
        """It holds both places, as it goes on when its task is cancelled."""
        write_at(self.spill.fd, target.slot.offset, data)

    def tidy(self) -> None:
        """Takes back what was dropped, and gives the system the pages that are not needed."""
        now = time.monotonic()
        while self.returned and not self._closed:
            slot, charge = self.returned.popleft()
            self._kept_bytes -= charge
            if slot.spilled:
                self._retire(slot)
            else:
                slot.idle_since = now
                self._idle.append(slot)
                self._idle_bytes += slot.filled
        while self._idle and (
            self._idle_bytes > self._budget // _IDLE_SHARE
            or self._idle[0].idle_since < now - _IDLE_SECONDS
        ):
            self._idle_bytes -= self._idle[0].filled
            self._retire(self._idle.pop(0))

    def close(self) -> None:
        """Trainers' arrays outlive the worker, so from here on nothing is taken back."""
        self._closed = True

    def _shared_slot(self) -> _Slot:
        try:
            return self._empty_slot(False, SLOT_BYTES)
        except OSError as error:
            raise StorageError(
                f"A worker on {os.uname().nodename} could not extend its shared memory: {error}. "
                "That is a large sparse file, so start it with `ulimit -f unlimited`."
            ) from error

    def _empty_slot(self, spilled: bool, room: int) -> _Slot:
        if self._empty[spilled, room]:
            return self._empty[spilled, room].pop()
        offset = self._ends[spilled]
        os.ftruncate((self.spill if spilled else self.arena).fd, offset + room)
        self._ends[spilled] += room
        return _Slot(offset, room, spilled)

    def _retire(self, slot: _Slot) -> None:
        self._discard(slot, keep=0)
        self._empty[slot.spilled, slot.room].append(slot)

    def _discard(self, slot: _Slot, keep: int) -> None:
        if slot.filled > keep:
            fd = (self.spill if slot.spilled else self.arena).fd
            map_file(fd, slot.offset + keep, slot.filled - keep).discard()
            slot.filled = keep


def _too_large(slot: _Slot, size: int) -> bool:
    return slot.filled > 4 * size + (256 << 10)
