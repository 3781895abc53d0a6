"""A slot: one key that is wanted from each record, and what has to be there."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from feedline_core.arrays import Array
from feedline_core.example import table


class Kind(NamedTuple):
    """One of the three kinds of list that an Example can hold."""

    tag: int
    dtype: np.dtype[Any]
    name: str


BYTES = Kind(table.BYTES_LIST, np.dtype(bytes), "bytes")
FLOATS = Kind(table.FLOAT_LIST, np.dtype(np.float32), "np.float32")
INTEGERS = Kind(table.INT64_LIST, np.dtype(np.int64), "np.int64")
KINDS = BYTES, FLOATS, INTEGERS


@dataclass(frozen=True, eq=False)
class Slot:
    key: str
    kind: Kind
    family: str  # "dense", "sparse" or "ragged". TensorFlow reads each key as only one of them.
    shape: tuple[int, ...] = ()
    repeated: bool = True  # Whether a record holds any number of arrays of that shape, or one.
    default: Array | None = None  # A vector: what stands for a missing array, or one padding value.

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def decoded_by_scan(self) -> bool:
        return not self.repeated and self.kind != BYTES

    def explain(self, fault: int, found: int) -> str:
        """What is wrong with a record, given its row in the table of faults."""
        feature = f"feature {self.key!r}"
        if fault == table.MISSING:
            return f"lacks {feature}. Give the feature a default_value if it may be missing."
        if fault == table.WRONG_SIZE:
            held = f"holds {found} value{'s' * (found != 1)} of {feature}"
            if self.repeated:
                return f"{held}, but shape {self.shape} needs a multiple of {self.size}."
            return (
                f"{held}, but shape {self.shape} needs {self.size}. Correct the shape, or use "
                "RaggedFeature or VarLenFeature if the number varies."
            )
        for kind in KINDS:
            if fault == table.WRONG_KIND and found == kind.tag:
                return (
                    f"holds {feature} as {kind.name}, not as {self.kind.name}. "
                    "Give the feature the dtype that it was written with."
                )
        return f"has a damaged list of values for {feature}. Use ignore_errors() to skip it."


class BadRecords(Exception):
    """Some records cannot be parsed. Each reason completes a sentence that names the record."""

    def __init__(self, reasons: dict[int, str]) -> None:
        super().__init__(reasons)
        self.reasons = reasons


def refuse(bad: Array, reason: str) -> None:
    """Raises `BadRecords` if the mask marks any record."""
    if bad.any():
        raise BadRecords(dict.fromkeys(np.flatnonzero(bad).tolist(), reason))
