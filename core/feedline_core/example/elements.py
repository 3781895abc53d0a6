"""Which records make up each element, and the columns that hold one tensor per element."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from feedline_core.arrays import Array, Ints, expand_runs, offsets_of
from feedline_core.blocks.columns import Column, Dense, Struct
from feedline_core.blocks.segments import Arrays, Text
from feedline_core.nest import container_of


@dataclass(frozen=True, eq=False)
class Elements:
    """Element `i` is a batch of the next `sizes[i]` records or, if not `batched`, one record."""

    records: Text
    sizes: Ints
    batched: bool

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def offsets(self) -> Ints:
        return offsets_of(self.sizes)

    @cached_property
    def shapes(self) -> Ints:
        """A row for each element: the shape of its records."""
        return self.sizes[:, None] if self.batched else np.empty((len(self), 0), np.int64)

    @cached_property
    def common_shape(self) -> tuple[int, ...] | None:
        """The shape of all the records together, unless the batches differ in size."""
        same = (self.shapes == self.shapes[0]).all()
        return (len(self), *self.shapes[0].tolist()) if same else None

    def take(self, rows: Ints) -> Elements:
        sizes = self.sizes[rows]
        return Elements(
            self.records.take(expand_runs(self.offsets[rows], sizes)), sizes, self.batched
        )

    def totals(self, numbers: Ints) -> Ints:
        """For each element, the sum of a number that each record has."""
        return sums_of_runs(numbers, self.offsets) if self.batched else numbers

    def maxima(self, numbers: Ints) -> Ints:
        """The same for the maximum, which is 0 for an empty batch."""
        if not self.batched:
            return numbers
        maxima = np.maximum.reduceat(np.append(numbers, 0), self.offsets[:-1])
        return np.where(self.sizes > 0, maxima, 0)


def sums_of_runs(numbers: Array, offsets: Ints) -> Ints:
    return np.diff(offsets_of(numbers)[offsets])


def shapes_of(*parts: Ints | tuple[int, ...]) -> Ints:
    """A row for each element, from an array of one or more columns and then others or constants."""
    rows = len(parts[0])
    return np.column_stack(
        [
            np.full((rows, len(part)), part, np.int64) if isinstance(part, tuple) else part
            for part in parts
        ]
    )


def tensors_of(flat: Dense | Text, shapes: Ints) -> Column:
    """Cuts the values into a tensor for each row of `shapes`."""
    if isinstance(flat, Text):
        return Arrays.of(flat, shapes, objects=True) if shapes.shape[1] else flat
    if (shapes == shapes[0]).all():
        return Dense(flat.array().reshape(len(shapes), *shapes[0].tolist()))
    return Arrays.of(flat, shapes)


def composites_of(like: Any, *parts: Column) -> Column:
    """Sparse or ragged tensors, as `like` is, from a column for each of their attributes."""
    container = container_of(like, tensors=True)
    assert container is not None
    return Struct(container, parts, len(parts[0]))
