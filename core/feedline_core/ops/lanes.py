"""Lanes: the outputs of one input of an expanding op, drawn a little at a time.

A lane that outlasts its turn is parked on its executor. If that copy is lost, the lane is opened
again and skips what it gave before, so a parked lane is only ever a cache.
"""

import functools
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator
from dataclasses import replace
from typing import Any

import numpy as np

from feedline_core import beacon
from feedline_core.arrays import Keys, expand_runs
from feedline_core.blocks import origins as origins_
from feedline_core.blocks.block import Block
from feedline_core.blocks.columns import Column, Values, concat
from feedline_core.blocks.failure import Failure
from feedline_core.ops.kinds import Expansion, Site, Turn

MAX_ROWS = 1 << 17
MAX_BYTES = 8 << 20
# Inputs that a turn does not reach are computed again, so a turn with several gets some slack.
_SLACK = 4

PendingFailure = Callable[[Keys], Failure]


class Sink:
    """Collects the outputs of one turn."""

    def __init__(self, seconds: float, limit: int | None, max_bytes: int = MAX_BYTES) -> None:
        self.values: list[Any] = []  # Lanes of Python values append here.
        self.exact = limit is not None
        self.limit = MAX_ROWS if limit is None else limit
        self.deadline = float("inf") if self.exact else time.perf_counter() + seconds
        self._bytes_left = float("inf") if self.exact else max_bytes
        self._columns: list[Column] = []
        self._failures: dict[int, PendingFailure] = {}
        self._other_rows = 0

    def __len__(self) -> int:
        return self._other_rows + len(self.values)

    @property
    def full(self) -> bool:
        """Never while empty: every turn makes progress."""
        rows = len(self)
        return rows > 0 and (
            rows >= self.limit or self._bytes_left <= 0 or time.perf_counter() >= self.deadline
        )

    def add_column(self, column: Column) -> None:
        if self.values:
            self._columns.append(Values(self.values))
            self._other_rows += len(self.values)
            self.values = []
        self._columns.append(column)
        self._other_rows += len(column)
        self._bytes_left -= column.nbytes

    def add_failure(self, failure: PendingFailure) -> None:
        """`failure` is made once its origin is known."""
        self._failures[len(self)] = failure
        self._other_rows += 1

    def add_block(self, block: Block, site: Site) -> None:
        """The block's own origins are dropped, also from its failures."""
        for row, failure in block.failures.items():
            self._failures[len(self) + row] = functools.partial(_placed, failure, site)
        self._other_rows += len(block.failures)
        self.add_column(block.settled().values)

    def block(self, origins: Keys) -> Block:
        failures = {row: make(origins[:, row]) for row, make in self._failures.items()}
        return Block(concat([*self._columns, Values(self.values)]), origins, failures)


def _placed(failure: Failure, site: Site, origin: Keys) -> Failure:
    return replace(failure, origin=site.describe(origin))


class Lane(ABC):
    given = 0
    origin: Keys  # Its input's, once it has been parked: a later turn need not read that again.

    @abstractmethod
    def fill(self, sink: Sink) -> bool:
        """Adds outputs until the sink is full. Returns whether the lane has ended."""

    def skip(self, count: int) -> int:
        """Drops up to `count` outputs. It drops none only if it has ended."""
        # They may be large, so few are held at once.
        self.fill(skipped := Sink(0, min(count, 256)))
        return len(skipped)

    def close(self) -> None:  # noqa: B027 - most hold nothing to release
        pass


class BlockLane(Lane):
    """A lane over something that gives many outputs at once."""

    def __init__(self, blocks: Generator[Block], site: Site, given: int = 0) -> None:
        self.given = given
        self._blocks = blocks
        self._site = site
        self._next: Block | None = None

    def fill(self, sink: Sink) -> bool:
        while not sink.full:
            if (item := self._pop()) is None:
                return True
            room = sink.limit - len(sink)
            if sink.exact and len(item) > room:
                item = item.settled()
                item, self._next = item.slice(0, room), item.slice(room, len(item))
            sink.add_block(item, self._site)
        return False

    def skip(self, count: int) -> int:
        while (item := self._pop()) is not None:
            if len(item) > count:
                self._next = item.slice(count, len(item))
            if len(item):
                return min(len(item), count)
        return 0

    def _pop(self) -> Block | None:
        item, self._next = self._next, None
        return next(self._blocks, None) if item is None else item

    def close(self) -> None:
        self._blocks.close()


def drain(
    inputs: Block, turn: Turn, open_lane: Callable[[int], Lane | list[Any] | Failure], site: Site
) -> Expansion:
    """Runs a turn. `open_lane(i)` gives the i-th good input's lane, or at once all it holds."""
    slack = _SLACK if len(inputs) > 1 else 1
    sink = Sink(turn.seconds * slack, turn.limit, MAX_BYTES * slack)
    counts: list[int] = []
    parked: Lane | None = None
    failed = 0
    with beacon.showing(site, inputs.origins, skippable=False) as marker:
        for row in range(len(inputs)):
            marker[beacon.ROW] = row
            before, offset = len(sink), 0 if row else turn.offset
            if row in inputs.failures:
                failed += 1
                lane: Lane | list[Any] | Failure = inputs.failures[row]
            else:
                # A lane that has begun may have given outputs, so only its opening can be skipped.
                marker[beacon.SKIPPABLE] = not offset
                lane = turn.parked if turn.parked and not row else open_lane(row - failed)
                marker[beacon.SKIPPABLE] = False
            if isinstance(lane, list):
                sink.values += lane[offset:] if offset else lane
            elif isinstance(lane, Failure):
                if not offset:
                    sink.add_failure(lambda _, failure=lane: failure)  # type: ignore[misc]
            elif _pour(lane, offset, sink):
                lane.close()
            elif len(sink) == before:
                lane.close()  # The sink was full already, so this input counts as not reached.
                break
            else:
                parked = lane
                lane.origin = inputs.origins[:, [row]]
            counts.append(len(sink) - before)
            if parked or (not isinstance(lane, list) and not sink.exact and sink.full):
                break
    sizes = np.array(counts, np.int64)
    ordinals = expand_runs(0, sizes)
    ordinals[: counts[0]] += turn.offset
    origins = origins_.extend(inputs.origins[:, : len(sizes)], sizes, ordinals)
    return Expansion(sink.block(origins), sizes, parked)


def _pour(lane: Lane, offset: int, sink: Sink) -> bool:
    """Fills the sink with the lane's outputs from `offset` on. Returns whether the lane ended."""
    while lane.given < offset:
        if not (skipped := lane.skip(offset - lane.given)):
            return True
        lane.given += skipped
    before = len(sink)
    ended = lane.fill(sink)
    lane.given += len(sink) - before
    return ended
