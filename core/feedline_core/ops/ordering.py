"""Indexed ops that choose and reorder elements without looking at them."""

import bisect
import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from feedline_core.arrays import Ints, group_rows
from feedline_core.blocks.block import Block
from feedline_core.blocks.columns import Dense, pair
from feedline_core.graph import INFINITE, UNKNOWN
from feedline_core.ops.joining import join
from feedline_core.ops.kinds import (
    Floor,
    Indexed,
    Lengths,
    Lookup,
    Need,
    Needs,
    Read,
    Remembering,
    Site,
    Span,
)
from feedline_core.randomness.keys import fold, pass_of
from feedline_core.specs import TensorSpec


@dataclass(frozen=True)
class Take(Indexed):
    name = "take"

    limit: int = field(metadata={"key": "limit"})

    def length(self, *inputs: int) -> int:
        if inputs[0] == UNKNOWN:
            return UNKNOWN if self.limit else 0
        return self.limit if inputs[0] == INFINITE else min(inputs[0], self.limit)

    def count(self, n: int, lengths: Lengths) -> int:
        return lengths.input_count(min(n, self.limit))

    def floors(self, position: int, lengths: Lengths) -> Iterable[Floor]:
        return [Floor(min(position, self.limit))]


@dataclass(frozen=True)
class Stride(Indexed):
    """Every `step`-th element from `start` on: `skip` and `shard`."""

    name = "stride"

    start: int = field(metadata={"key": "start"})
    step: int = field(metadata={"key": "step"})
    title: str = field(metadata={"key": "title"})

    @property
    def label(self) -> str:
        return self.title

    def length(self, *inputs: int) -> int:
        return inputs[0] if inputs[0] < 0 else len(range(self.start, inputs[0], self.step))

    def count(self, n: int, lengths: Lengths) -> int:
        return self.length(lengths.input_count(self.start + (n - 1) * self.step + 1))

    def needs(self, read: Read, lookup: Lookup) -> Needs:
        return Needs([Need(read.at(self.start + read.positions * self.step))])

    def floors(self, position: int, lengths: Lengths) -> Iterable[Floor]:
        return [Floor(self.start + position * self.step)]


@dataclass(frozen=True)
class Enumerate(Indexed):
    name = "enumerate"

    start: int = field(metadata={"key": "start"})

    def length(self, *inputs: int) -> int:
        return inputs[0]

    def spec(self, *inputs: Callable[[], Any]) -> Any:
        return TensorSpec((), np.int64), inputs[0]()

    def needs(self, read: Read, lookup: Lookup) -> Needs:
        return Needs([Need(read)], read.positions)

    def combine(self, blocks: list[Block], note: Ints, site: Site) -> Block:
        block = blocks[0].settled()
        return block.with_results(pair(Dense(note[block.good_rows] + self.start), block.values), {})


@dataclass
class _Passes:
    """Where the passes of a repeat start, from the pass `first` on, as far as they are known."""

    first: int
    starts: list[int]
    empty_run: int = 0


@dataclass(frozen=True)
class Repeat(Remembering):
    name = "repeat"

    times: int = field(metadata={"key": "times"})
    # This many empty passes in a row end an endless repeat.
    patience: int = field(default=1, metadata={"key": "patience"})

    def length(self, *inputs: int) -> int:
        if self.times == 0 or inputs[0] == 0:
            return 0
        if inputs[0] < 0:
            return inputs[0]
        return INFINITE if self.times == INFINITE else inputs[0] * self.times

    def cardinality(self, *inputs: int) -> int:
        return INFINITE if self.times == INFINITE and inputs[0] else self.length(*inputs)

    def count(self, n: int, lengths: Lengths) -> int:
        passes = self._passes(lengths)
        while passes.starts[-1] < n:
            number, start = passes.first + len(passes.starts) - 1, passes.starts[-1]
            if number == self.times or (self.times < 0 and passes.empty_run == self.patience):
                return start
            found = lengths.input_count(n - start, repetition=number)
            if found == n - start:
                break
            passes.starts.append(start + found)
            passes.empty_run = 0 if found else passes.empty_run + 1
        return n

    def needs(self, read: Read, lookup: Lookup) -> Needs:
        source, positions = lookup.site.inputs[0], read.positions
        if source.static:
            numbers, within = (
                (positions * 0, positions)
                if source.length == INFINITE
                else np.divmod(positions, source.length)
            )
            one_pass = len(read.pass_ids) == 1 and numbers.min() == numbers.max()
            pass_ids = fold(read.pass_ids, numbers[:1] if one_pass else numbers)
            return Needs([Need(Read(within, pass_ids))])
        low, high = int(positions.min()), int(positions.max())

        def passes(lengths: Lengths) -> list[int]:
            self.count(high + 1, lengths)
            return self.recall(low, high, lengths)

        first, *starts = lookup.ask(passes)
        groups, order = group_rows(np.searchsorted(starts, positions, "right") - 1)
        needs = [
            Need(
                Read(positions[rows] - starts[at], pass_of(read.pass_ids, first + at)),
                0,
                first + at,
            )
            for at, rows in groups
        ]
        return Needs(needs, order)

    def combine(self, blocks: list[Block], note: Any, site: Site) -> Block:
        return join(blocks, note)

    def floors(self, position: int, lengths: Lengths) -> Iterable[Floor]:
        number, start = self._known(position, position, lengths)
        return [Floor(position - start, 0, number)]

    def spans(self, low: int, high: int, lengths: Lengths) -> Iterable[Span]:
        first, *starts = self.recall(low, high, lengths)
        return [
            Span(max(low - start, 0), stop - 1 - start, 0, number)
            for number, (start, stop) in enumerate(itertools.pairwise([*starts, high + 1]), first)
            if stop > start
        ]

    def recall(self, low: int, high: int, lengths: Lengths) -> list[int]:
        """The pass that holds `low`, then each pass's start up to the one that holds `high`."""
        if (size := lengths.site.inputs[0].length) > 0:
            return [low // size, *range(low - low % size, high + 1, size)]
        return self._known(low, high, lengths)

    def restore(self, recalled: list[int], lengths: Lengths) -> None:
        lengths.memo["passes"] = _Passes(recalled[0], recalled[1:])

    def forget(self, position: int, lengths: Lengths) -> None:
        passes = self._passes(lengths)
        done = bisect.bisect_right(passes.starts, position) - 1
        del passes.starts[:done]
        passes.first += done

    def _known(self, low: int, high: int, lengths: Lengths) -> list[int]:
        passes = self._passes(lengths)
        a, b = (bisect.bisect_right(passes.starts, position) for position in (low, high))
        return [passes.first + a - 1, *passes.starts[a - 1 : b]]

    @staticmethod
    def _passes(lengths: Lengths) -> _Passes:
        passes: _Passes = lengths.memo.setdefault("passes", _Passes(0, [0]))
        return passes
