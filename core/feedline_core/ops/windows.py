"""Ops that give windows of their input, which may overlap or leave gaps."""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from feedline_core.arrays import Ints, expand_runs, offsets_of
from feedline_core.blocks.block import Block
from feedline_core.blocks.columns import Column, Struct, Values
from feedline_core.blocks.infer import columnize
from feedline_core.blocks.stack import Stacked, stack
from feedline_core.graph import Blob, Node, Pipeline
from feedline_core.nest import map_leaves
from feedline_core.ops.batching import combine_runs
from feedline_core.ops.kinds import Floor, Indexed, Lengths, Lookup, Need, Needs, Read, Site
from feedline_core.ops.sources import Slices
from feedline_core.specs import DatasetSpec, batched


@dataclass(frozen=True)
class SlidingBatch(Indexed):
    name = "sliding_window_batch"

    size: int = field(metadata={"key": "size"})
    shift: int = field(metadata={"key": "shift"})
    stride: int = field(metadata={"key": "stride"})
    drop_remainder: bool = field(metadata={"key": "drop_remainder"})

    @property
    def _span(self) -> int:
        return (self.size - 1) * self.stride + 1

    @property
    def rereads(self) -> bool:
        return self.shift < self._span

    def length(self, *inputs: int) -> int:
        if inputs[0] < 0:
            return inputs[0]
        last_start = inputs[0] - (self._span if self.drop_remainder else 1)
        return max(last_start // self.shift + 1, 0)

    def spec(self, *inputs: Callable[[], Any]) -> Any:
        return batched(inputs[0](), self.size)

    def count(self, n: int, lengths: Lengths) -> int:
        return min(n, self.length(lengths.input_count((n - 1) * self.shift + self._span)))

    def needs(self, read: Read, lookup: Lookup) -> Needs:
        starts = read.positions * self.shift
        left = lookup.input_count(int(starts.max()) + self._span) - starts
        sizes = np.minimum(-(-left // self.stride), self.size)
        positions = np.repeat(starts, sizes) + expand_runs(0, sizes) * self.stride
        distinct, rows = read.spread(positions, sizes).distinct()
        return Needs([Need(distinct)], (rows, sizes))

    def combine(self, blocks: list[Block], note: Any, site: Site) -> Block:
        rows, sizes = note
        return combine_runs(blocks[0].take(rows), sizes, site, self.join)

    def join(self, column: Column, sizes: Ints) -> Stacked:
        return stack(column, sizes)

    def floors(self, position: int, lengths: Lengths) -> Iterable[Floor]:
        return [Floor(position * self.shift)]


@dataclass(frozen=True)
class Window(SlidingBatch):
    """Gives each window as a nest of datasets, one for each leaf."""

    name = "window"

    dataset_class: Blob[type[Pipeline]] = field(metadata={"key": "dataset_class"})

    def spec(self, *inputs: Callable[[], Any]) -> Any:
        return map_leaves(lambda _, leaf: DatasetSpec(leaf), inputs[0]())

    def join(self, column: Column, sizes: Ints) -> Stacked:
        items, bounds = column.to_list(), itertools.pairwise(offsets_of(sizes).tolist())
        return Values([self._datasets(columnize(items[a:b])) for a, b in bounds]), {}

    def _datasets(self, column: Column) -> Any:
        if isinstance(column, Struct) and not column.container.is_tensor:
            return column.container.build(map(self._datasets, column.children))
        return self.dataset_class.value(Node(Slices.within(column)))
