"""Tensors that are made of several arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline_core.arrays import Array, object_array
from feedline_core.errors import InvalidArgumentError


def _as_values(values: Any) -> Array:
    # NumPy's own string types drop trailing NULs, so text is kept as objects.
    if isinstance(values, list | tuple) and values and isinstance(values[0], bytes | str):
        return object_array(list(values))
    return np.asarray(values)


@dataclass(eq=False)
class SparseTensor:
    """`values[i]` stands at `indices[i]` of a tensor of shape `dense_shape`."""

    indices: Any
    values: Any
    dense_shape: Any

    def __post_init__(self) -> None:
        self.dense_shape = np.asarray(self.dense_shape, np.int64)
        self.values = _as_values(self.values)
        self.indices = np.asarray(self.indices, np.int64)
        wanted = (self.values.size, self.dense_shape.size)
        if self.indices.size == 0 == wanted[0] * wanted[1]:
            self.indices = self.indices.reshape(wanted)
        if self.indices.shape != wanted or self.values.ndim != 1 or self.dense_shape.ndim != 1:
            raise InvalidArgumentError(
                "A SparseTensor needs indices of shape (n, rank), n values and a dense_shape of "
                f"that rank; got shapes {self.indices.shape}, {self.values.shape} and "
                f"{self.dense_shape.shape}."
            )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SparseTensor) and all(
            np.array_equal(mine, vars(other)[name]) for name, mine in vars(self).items()
        )

    def to_dense(self, default_value: Any = 0) -> Array:
        dense = np.full(tuple(self.dense_shape), default_value, self.values.dtype)
        dense[tuple(self.indices.T)] = self.values
        return dense


@dataclass(eq=False)
class RaggedTensor:
    """Row `i` is `values[row_splits[i]:row_splits[i + 1]]`. `values` may itself be ragged."""

    values: Any
    row_splits: Any

    def __post_init__(self) -> None:
        if not isinstance(self.values, RaggedTensor):
            self.values = _as_values(self.values)
        narrow = getattr(self.row_splits, "dtype", None) == np.int32
        splits = self.row_splits = np.asarray(self.row_splits, np.int32 if narrow else np.int64)
        if (
            splits.ndim != 1
            or not splits.size
            or splits[0] != 0
            or splits[-1] != len(self.values)
            or (splits[1:] < splits[:-1]).any()
        ):
            raise InvalidArgumentError(
                f"A RaggedTensor's row_splits must rise from 0 to {len(self.values)}, its number "
                f"of values; got {splits}."
            )

    def __len__(self) -> int:
        return len(self.row_splits) - 1

    def __getitem__(self, rows: int | slice) -> Any:
        chosen = range(len(self))[rows]
        if isinstance(chosen, int):
            return self.values[self.row_splits[chosen] : self.row_splits[chosen + 1]]
        if chosen.step != 1:
            raise InvalidArgumentError("A slice of a RaggedTensor cannot have a step.")
        splits = self.row_splits[chosen.start : chosen.start + len(chosen) + 1]
        return RaggedTensor(self.values[splits[0] : splits[-1]], splits - splits[0])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RaggedTensor) and self.tolist() == other.tolist()

    def tolist(self) -> list[Any]:
        return [self[row].tolist() for row in range(len(self))]
