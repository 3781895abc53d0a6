"""The features that give sparse tensors."""

import math

import numpy as np

from feedline_core.arrays import Ints, expand_runs
from feedline_core.blocks.columns import Column, Dense
from feedline_core.blocks.segments import Text
from feedline_core.errors import InvalidArgumentError
from feedline_core.example.arguments import key_of, kind_of, sizes_of
from feedline_core.example.elements import Elements, composites_of, shapes_of, tensors_of
from feedline_core.example.features import SparseFeature, VarLenFeature
from feedline_core.example.output import Output
from feedline_core.example.scanner import Scan
from feedline_core.example.slots import INTEGERS, Slot, refuse
from feedline_core.specs import Shape, SparseTensorSpec, Spec
from feedline_core.tensors import SparseTensor

_SPARSE = SparseTensor([], [], [0])


class VarLen(Output):
    def __init__(self, name: str, feature: VarLenFeature) -> None:
        self.slots = [Slot(name, kind_of(feature.dtype), "sparse")]

    def spec(self, batch: Shape) -> Spec:
        return SparseTensorSpec((None,) * (len(batch) + 1), self.slots[0].kind.dtype)

    def build(self, scan: Scan, elements: Elements) -> Column:
        (slot,) = self.slots
        counts = scan.counts(slot)
        shapes = shapes_of(elements.shapes, elements.maxima(counts))
        return _tensors(elements, counts, [expand_runs(0, counts)], scan.values(slot), shapes)


class Sparse(Output):
    def __init__(self, name: str, feature: SparseFeature) -> None:
        self.name = name
        self.size = sizes_of(feature.size, "size")
        self.already_sorted = feature.already_sorted
        keys = feature.index_key
        several = isinstance(keys, list | tuple)
        keys = [key_of(key, "index_key") for key in (keys if several else [keys])]
        if not keys or len(keys) != len(self.size) or several != np.iterable(feature.size):
            raise InvalidArgumentError(
                "index_key and size must be a key and a number, or equally long lists of them; "
                f"got {feature.index_key!r} and {feature.size!r}."
            )
        values = Slot(key_of(feature.value_key, "value_key"), kind_of(feature.dtype), "sparse")
        self.slots = [values, *(Slot(key, INTEGERS, "sparse") for key in keys)]

    def spec(self, batch: Shape) -> Spec:
        return SparseTensorSpec((None,) * len(batch) + self.size, self.slots[0].kind.dtype)

    def build(self, scan: Scan, elements: Elements) -> Column:
        value_slot, *index_slots = self.slots
        counts = scan.counts(value_slot)
        for slot in index_slots:
            refuse(
                scan.counts(slot) != counts,
                f"does not hold one index in {slot.key!r} for each value in {value_slot.key!r}, "
                f"as feature {self.name!r} needs.",
            )
        axes, values = [scan.numbers(slot) for slot in index_slots], scan.values(value_slot)
        if not self.already_sorted and len(values):
            order = _row_major_order([np.repeat(np.arange(len(counts)), counts), *axes])
            axes, values = [axis[order] for axis in axes], values.take(order)
        return _tensors(elements, counts, axes, values, shapes_of(elements.shapes, self.size))


def _row_major_order(axes: list[Ints]) -> Ints:
    extents = [int(axis.max()) + 1 for axis in axes]
    if min(axis.min() for axis in axes) < 0 or math.prod(extents) >= 2**63:
        return np.lexsort(axes[::-1])
    # One key that is nearly in order sorts many times faster.
    return np.argsort(np.ravel_multi_index(axes, extents), kind="stable")


def _tensors(
    elements: Elements, counts: Ints, axes: list[Ints], values: Dense | Text, shapes: Ints
) -> Column:
    """`axes` place each value within its record, and `counts` says how many each record has."""
    if elements.batched:
        axes = [np.repeat(expand_runs(0, elements.sizes), counts), *axes]
    totals = elements.totals(counts)
    indices = tensors_of(Dense(np.column_stack(axes).ravel()), shapes_of(totals, (len(axes),)))
    return composites_of(_SPARSE, indices, tensors_of(values, shapes_of(totals)), Dense(shapes))
