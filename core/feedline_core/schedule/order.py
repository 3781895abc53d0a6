"""Gives every output of a stage its position, from the counts that its chunks report."""

import bisect
import functools
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np

from feedline_core.arrays import Ints
from feedline_core.blocks.failure import Failure
from feedline_core.places import Trail
from feedline_core.schedule.excerpts import Cursor

# An input, and how many of its outputs come before.
Spot = tuple[int, int]


@dataclass(eq=False)
class Chunk:
    """The outputs of one task, as the ledger knows them."""

    id: int
    spot: Spot
    next_spot: Spot
    counts: Ints
    rows: int
    nbytes: int
    holder: int | None  # None while it is lost.
    failure: Failure | None = None  # Why it could not be made again.
    unplaced: int = 0
    end: int = 0  # The position after its last row, once all are placed.
    trail: Trail = ()
    row_hashes: Ints | None = None  # A cache's.
    held_as: int = field(init=False)  # The holder's name for it: the task that made this copy.

    def __post_init__(self) -> None:
        self.held_as = self.id

    @property
    def is_open(self) -> bool:
        """Whether its last input has more to give."""
        return self.next_spot[1] > 0

    @functools.cached_property
    def ends(self) -> Ints:
        """In a concatenation, the position after each input's last row."""
        return np.cumsum(self.counts) + (self.end - self.rows)


class Order(ABC):
    placed = 0
    complete = False

    @abstractmethod
    def advance(self, reported: dict[Spot, Chunk], inputs: int | None) -> list[Chunk]:
        """Takes the chunks that it can use from `reported`, and returns those now wholly placed.

        `inputs` is how many there are, if that is known.
        """

    @property
    @abstractmethod
    def blocked_on(self) -> Spot:
        """Where the chunk starts that has to come before anything more can be placed."""

    def upcoming(self) -> list[Spot]:
        """Where the next chunk of each slot of the cycle starts, the soonest needed first."""
        return [self.blocked_on]

    @abstractmethod
    def locate(self, positions: Ints) -> tuple[Ints, Ints]:
        """The chunk and the row of each."""

    @abstractmethod
    def excerpt(self, low: int, high: int, step: int) -> list[Ints]:
        """What `excerpts` needs to tell the cursor at each `step`th of these outputs."""

    @abstractmethod
    def trim(self, floor: int) -> None: ...

    @property
    def lowest_open(self) -> float:
        """An input that excerpts may still name, though all of its chunks are gone."""
        return math.inf


class Concatenation(Order):
    def __init__(self, cursor: Cursor | None = None) -> None:
        self.placed = cursor.position if cursor else 0
        self._next: Spot = cursor.slots[0] if cursor else (0, 0)
        self._starts: list[int] = []
        self._chunks: list[Chunk] = []

    def advance(self, reported: dict[Spot, Chunk], inputs: int | None) -> list[Chunk]:
        placed = []
        while chunk := reported.pop(self._next, None):
            if chunk.rows:
                self._starts.append(self.placed)
                self._chunks.append(chunk)
            chunk.end = self.placed = self.placed + chunk.rows
            self._next = chunk.next_spot
            placed.append(chunk)
        self.complete = self._next == (inputs, 0)
        return placed

    @property
    def blocked_on(self) -> Spot:
        return self._next

    def chunks(self, low: int, high: int) -> list[Chunk]:
        return self._chunks[overlapping(self._starts, low, high)]

    def locate(self, positions: Ints) -> tuple[Ints, Ints]:
        which = overlapping(self._starts, int(positions.min()), int(positions.max()))
        starts, ids = np.array(self._starts[which]), np.array([c.id for c in self._chunks[which]])
        found = np.searchsorted(starts, positions, "right") - 1
        return ids[found], positions - starts[found]

    def excerpt(self, low: int, high: int, step: int) -> list[Ints]:
        inputs, starts = [], []
        for chunk in self.chunks(low, high):
            begin, stop = max(low, chunk.end - chunk.rows), min(high + 1, chunk.end)
            if (begin := begin + (low - begin) % step) >= stop:
                continue
            if step == 1:
                first, last = chunk.ends.searchsorted((low, high), "right")
                at = np.flatnonzero(chunk.counts[first : last + 1]) + first
            else:
                at = chunk.ends.searchsorted(np.arange(begin, stop, step), "right")
            inputs.append(at + chunk.spot[0])
            starts.append(chunk.ends[at] - chunk.counts[at])
            if at[0] == 0:
                starts[-1][at == 0] -= chunk.spot[1]
        return [np.concatenate(inputs), np.concatenate(starts)]

    def trim(self, floor: int) -> None:
        done = overlapping(self._starts, floor, floor).start
        del self._starts[:done], self._chunks[:done]


def overlapping(starts: list[int], low: int, high: int) -> slice:
    """Of some consecutive ranges, those that hold the positions from `low` to `high`."""
    return slice(max(bisect.bisect_right(starts, low) - 1, 0), bisect.bisect_right(starts, high))
