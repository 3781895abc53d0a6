"""The feature that gives ragged tensors."""

import numpy as np

from feedline_core.arrays import Ints, expand_runs, offsets_of
from feedline_core.blocks.columns import Column, Dense
from feedline_core.errors import InvalidTypeError
from feedline_core.example.arguments import dtype_of, key_of, kind_of, shape_of
from feedline_core.example.elements import Elements, composites_of, shapes_of, tensors_of
from feedline_core.example.features import Partition, RaggedFeature
from feedline_core.example.output import Output
from feedline_core.example.partitions import Runs, row_lengths
from feedline_core.example.scanner import Scan
from feedline_core.example.slots import INTEGERS, Slot, refuse
from feedline_core.specs import RaggedTensorSpec, Shape, Spec, TensorSpec
from feedline_core.tensors import RaggedTensor

_RAGGED = RaggedTensor([], [0])

# A uniform row length, or a kind of partition with the slot that holds it.
Cut = int | tuple[type, Slot]


class Ragged(Output):
    def __init__(self, name: str, feature: RaggedFeature) -> None:
        partitions = feature.partitions
        if not isinstance(partitions, list | tuple) or not all(
            isinstance(partition, Partition) for partition in partitions
        ):
            raise InvalidTypeError(
                "partitions must be a list, such as [RaggedFeature.RowLengths(key)]; "
                f"got {partitions!r}."
            )
        if dtype_of(feature.row_splits_dtype) not in (np.int32, np.int64):
            raise InvalidTypeError(
                f"row_splits_dtype must be np.int32 or np.int64; got {feature.row_splits_dtype!r}."
            )
        self.name = name
        self.cuts = list(map(_cut_of, partitions))
        key = name if feature.value_key is None else key_of(feature.value_key, "value_key")
        self.slots = [
            Slot(key, kind_of(feature.dtype), "ragged"),
            *(cut[1] for cut in self.cuts if isinstance(cut, tuple)),
        ]

    def spec(self, batch: Shape) -> Spec:
        inner = [cut if isinstance(cut, int) else None for cut in self.cuts]
        spec = RaggedTensorSpec if batch or None in inner else TensorSpec
        return spec((*batch, None, *inner), self.slots[0].kind.dtype)

    def build(self, scan: Scan, elements: Elements) -> Column:
        # From the innermost dimension out, `items` is the size of each record's outermost so far.
        items = scan.counts(self.slots[0])
        cuts = list(self.cuts)
        cell: tuple[int, ...] = ()
        while cuts and isinstance(length := cuts[-1], int):
            items, cell = self._divide(items, length), (length, *cell)
            cuts.pop()
        column = tensors_of(scan.values(self.slots[0]), shapes_of(elements.totals(items), cell))
        for cut in reversed(cuts):
            lengths, items = self._rows(scan, cut, items)
            column = _partitioned(column, lengths, elements.totals(items))
        return _partitioned(column, items, elements.sizes) if elements.batched else column

    def _rows(self, scan: Scan, cut: Cut, items: Ints) -> Runs:
        if isinstance(cut, int):
            rows = self._divide(items, cut)
            return Runs(np.full(rows.sum(), cut), rows)
        partition, slot = cut
        lists = Runs(scan.numbers(slot), scan.counts(slot))
        return row_lengths(partition, lists, items, f"{slot.key!r}, for feature {self.name!r}")

    def _divide(self, items: Ints, length: int) -> Ints:
        reason = f"has values of feature {self.name!r} that do not fill rows of length {length}."
        refuse(items % length != 0, reason)
        return items // length


def _cut_of(partition: Partition) -> Cut:
    if isinstance(partition, RaggedFeature.UniformRowLength):
        return shape_of([partition.length], "UniformRowLength")[0]
    key = key_of(partition.key, f"The key of {type(partition).__name__}")
    return type(partition), Slot(key, INTEGERS, "ragged")


def _partitioned(values: Column, lengths: Ints, rows: Ints) -> Column:
    """Cuts element `i` of `values` into the next `rows[i]` of `lengths`."""
    bounds, firsts = offsets_of(lengths), offsets_of(rows)[:-1]
    splits = bounds[expand_runs(firsts, rows + 1)] - np.repeat(bounds[firsts], rows + 1)
    return composites_of(_RAGGED, values, tensors_of(Dense(splits), shapes_of(rows + 1)))
