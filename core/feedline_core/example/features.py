"""What `parse_example` can be asked for. The arguments are TensorFlow's.

A dtype is `np.int64`, `np.float32` or `bytes`. `parse_example` checks the arguments, because it
knows each feature's name.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class FixedLenFeature:
    """An array of one shape. A record may leave it out only if it has a `default_value`."""

    shape: Sequence[int] | int
    dtype: Any
    default_value: Any = None


@dataclass(frozen=True)
class FixedLenSequenceFeature:
    """Any number of arrays of one shape, padded with `default_value` to the batch's longest.

    As in TensorFlow, `allow_missing` has to be set.
    """

    shape: Sequence[int]
    dtype: Any
    allow_missing: bool = False
    default_value: Any = None


@dataclass(frozen=True)
class VarLenFeature:
    """A list of any length, as a `SparseTensor`."""

    dtype: Any


@dataclass(frozen=True)
class SparseFeature:
    """A `SparseTensor` of dense shape `size`, from a list of values and one of indices per axis."""

    index_key: Sequence[str] | str
    value_key: str
    dtype: Any
    size: Sequence[int] | int
    already_sorted: bool = False


@dataclass(frozen=True)
class RaggedFeature:
    """The list at `value_key`, or at the feature's own name, cut by `partitions`, outermost first.

    `row_splits_dtype` and `validate` change nothing: splits are int64, and are always checked.
    """

    @dataclass(frozen=True)
    class RowSplits:
        """The list at `key` holds where each row starts, and then where the last one stops."""

        key: str

    @dataclass(frozen=True)
    class RowLengths:
        """The list at `key` holds each row's length."""

        key: str

    @dataclass(frozen=True)
    class RowStarts:
        """The list at `key` holds where each row starts."""

        key: str

    @dataclass(frozen=True)
    class RowLimits:
        """The list at `key` holds where each row stops."""

        key: str

    @dataclass(frozen=True)
    class ValueRowIds:
        """The list at `key` holds each value's row."""

        key: str

    @dataclass(frozen=True)
    class UniformRowLength:
        """Every row has this length."""

        length: int

    dtype: Any
    value_key: str | None = None
    partitions: Sequence[Partition] = ()
    row_splits_dtype: Any = np.int32
    validate: bool = False


Partition = (
    RaggedFeature.RowSplits
    | RaggedFeature.RowLengths
    | RaggedFeature.RowStarts
    | RaggedFeature.RowLimits
    | RaggedFeature.ValueRowIds
    | RaggedFeature.UniformRowLength
)
Feature = FixedLenFeature | FixedLenSequenceFeature | VarLenFeature | SparseFeature | RaggedFeature
