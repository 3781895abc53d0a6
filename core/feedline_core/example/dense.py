"""The features that give plain arrays."""

import numpy as np

from feedline_core.blocks.columns import Column, Dense
from feedline_core.errors import InvalidArgumentError
from feedline_core.example.arguments import default_of, kind_of, shape_of
from feedline_core.example.elements import Elements, shapes_of, tensors_of
from feedline_core.example.features import FixedLenFeature, FixedLenSequenceFeature
from feedline_core.example.output import Output
from feedline_core.example.scanner import Scan
from feedline_core.example.slots import BYTES, Slot
from feedline_core.specs import Shape, Spec, TensorSpec


class Fixed(Output):
    def __init__(self, name: str, feature: FixedLenFeature) -> None:
        kind = kind_of(feature.dtype)
        advice = " For a length that varies, use FixedLenSequenceFeature or RaggedFeature."
        shape = shape_of(feature.shape, "shape", advice)
        given = feature.default_value
        default = None if given is None else default_of(given, kind, shape)
        self.slots = [Slot(name, kind, "dense", shape, repeated=False, default=default)]

    def spec(self, batch: Shape) -> Spec:
        (slot,) = self.slots
        return TensorSpec((*batch, *slot.shape), slot.kind.dtype)

    def build(self, scan: Scan, elements: Elements) -> Column:
        (slot,) = self.slots
        count = len(elements.records)
        if not slot.decoded_by_scan:
            flat = scan.values(slot, np.full(count, slot.size))
        elif elements.common_shape:  # The usual case, in which each microsecond per feature shows.
            return Dense(scan.decoded(slot, elements.common_shape + slot.shape))
        else:
            flat = Dense(scan.decoded(slot, (count * slot.size,)))
        return tensors_of(flat, shapes_of(elements.shapes, slot.shape))


class Padded(Output):
    def __init__(self, name: str, feature: FixedLenSequenceFeature) -> None:
        if not feature.allow_missing:
            raise InvalidArgumentError(
                "A FixedLenSequenceFeature needs allow_missing=True, because a record without it "
                "is read as an empty sequence."
            )
        kind = kind_of(feature.dtype)
        shape = shape_of(feature.shape, "shape", " It is the shape of one step of the sequence.")
        padding = feature.default_value
        if padding is None:
            padding = b"" if kind == BYTES else 0
        self.slots = [Slot(name, kind, "dense", shape, default=default_of(padding, kind, ()))]

    def spec(self, batch: Shape) -> Spec:
        (slot,) = self.slots
        return TensorSpec((*batch, None, *slot.shape), slot.kind.dtype)

    def build(self, scan: Scan, elements: Elements) -> Column:
        (slot,) = self.slots
        longest = elements.maxima(scan.counts(slot))
        flat = scan.values(slot, np.repeat(longest, elements.sizes))
        return tensors_of(flat, shapes_of(elements.shapes, longest // slot.size, slot.shape))
