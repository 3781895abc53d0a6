"""Indexed ops that put several inputs together."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from feedline_core.arrays import Ints, group_rows
from feedline_core.blocks.block import Block
from feedline_core.blocks.columns import Struct
from feedline_core.blocks.infer import settle
from feedline_core.graph import INFINITE, UNKNOWN, Blob
from feedline_core.nest import Container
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
from feedline_core.specs import common_spec


def join(blocks: list[Block], order: Ints | None) -> Block:
    """The blocks of the groups that `group_rows` made, put back in order."""
    joined = Block.concat(blocks)
    return joined if order is None else joined.take(order)


def total_length(lengths: Sequence[int]) -> int:
    return INFINITE if INFINITE in lengths else UNKNOWN if UNKNOWN in lengths else sum(lengths)


class Merging(Remembering):
    """Each output is an element of one of the inputs."""

    def spec(self, *inputs: Callable[[], Any]) -> Any:
        return common_spec([spec() for spec in inputs], self.label)

    @staticmethod
    def draw(read: Read, inputs: Ints, positions: Ints) -> Needs:
        groups, order = group_rows(inputs)
        needs = [Need(read.at(positions).select(rows), input) for input, rows in groups]
        return Needs(needs, ([input for input, _ in groups], order))

    def combine(self, blocks: list[Block], note: Any, site: Site) -> Block:
        # Two inputs have the same positions, but their elements need random numbers of their own.
        inputs, order = note
        return join([block.rekeyed(at) for block, at in zip(blocks, inputs, strict=True)], order)


@dataclass(frozen=True)
class Concatenate(Merging):
    name = "concatenate"

    def length(self, *inputs: int) -> int:
        return total_length(inputs)

    def _from_first(self, n: int, lengths: Lengths) -> int:
        """How many of the first `n` outputs the first input gives."""
        if "first" not in lengths.memo and (found := lengths.input_count(n)) < n:
            lengths.memo["first"] = found
        return int(min(n, lengths.memo.get("first", n)))

    def count(self, n: int, lengths: Lengths) -> int:
        first = self._from_first(n, lengths)
        return first + lengths.input_count(n - first, 1)

    def needs(self, read: Read, lookup: Lookup) -> Needs:
        stop = int(read.positions.max()) + 1
        (first,) = lookup.ask(lambda lengths: [self._from_first(stop, lengths)])
        inputs = (read.positions >= first).astype(np.int64)
        return self.draw(read, inputs, read.positions - inputs * first)

    def floors(self, position: int, lengths: Lengths) -> Iterable[Floor]:
        first = min(position, lengths.memo.get("first", position))
        return [Floor(first), Floor(position - first, 1)]

    def spans(self, low: int, high: int, lengths: Lengths) -> Iterable[Span]:
        (first,) = self.recall(low, high, lengths) or [high + 1]
        both = Span(low, first - 1), Span(max(low - first, 0), high - first, 1)
        return [span for span in both if span.low <= span.high]

    def recall(self, low: int, high: int, lengths: Lengths) -> list[int]:
        """The first input's length, if it has ended."""
        first = lengths.memo.get("first", lengths.site.inputs[0].length)
        return [first] if 0 <= first <= high else []

    def restore(self, recalled: list[int], lengths: Lengths) -> None:
        if recalled:
            (lengths.memo["first"],) = recalled


@dataclass(frozen=True)
class Zip(Indexed):
    """Joins one level of a nest of datasets."""

    name = "zip"

    container: Blob[Container] = field(metadata={"key": "container"})

    def length(self, *inputs: int) -> int:
        finite = [length for length in inputs if length != INFINITE]
        return UNKNOWN if UNKNOWN in inputs else min(finite, default=INFINITE)

    def spec(self, *inputs: Callable[[], Any]) -> Any:
        return self.container.value.build(spec() for spec in inputs)

    def count(self, n: int, lengths: Lengths) -> int:
        # Known lengths first, so that no input is read further than the shortest of them.
        for at, _ in sorted(enumerate(lengths.site.inputs), key=lambda pair: not pair[1].static):
            n = lengths.input_count(n, at)
        return n

    def needs(self, read: Read, lookup: Lookup) -> Needs:
        return Needs([Need(read, at) for at in range(len(lookup.site.inputs))])

    def combine(self, blocks: list[Block], note: Any, site: Site) -> Block:
        failures = {row: f for block in reversed(blocks) for row, f in block.failures.items()}
        if failures:
            good = np.delete(np.arange(len(blocks[0])), list(failures))
            columns = [block.take(good).values for block in blocks]
        else:
            columns = [settle(block.values) for block in blocks]
        values = Struct(self.container.value, columns, len(blocks[0]) - len(failures))
        return Block(values, blocks[0].origins, failures)

    def floors(self, position: int, lengths: Lengths) -> Iterable[Floor]:
        return [Floor(position, at) for at in range(len(lengths.site.inputs))]
