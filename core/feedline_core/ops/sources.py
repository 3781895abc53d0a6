"""Sources whose elements can be read in any order."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from feedline_core.arrays import Ints, Keys
from feedline_core.blocks import origins as origins_
from feedline_core.blocks.block import Block
from feedline_core.blocks.codec import Encoding
from feedline_core.blocks.columns import Column, Dense, Nones, Struct, Values
from feedline_core.blocks.infer import columnize
from feedline_core.blocks.rows import sparse_rows, unstack
from feedline_core.blocks.stack import stack_one
from feedline_core.errors import DataError, InvalidArgumentError
from feedline_core.graph import INFINITE, Blob
from feedline_core.nest import container_of, leaves, map_leaves
from feedline_core.ops.function import Calling
from feedline_core.ops.kinds import Site, Source, block_of
from feedline_core.ownership import is_torch_tensor, own
from feedline_core.specs import TensorSpec, reshaped, spec_of
from feedline_core.subclasses import is_subclass_array
from feedline_core.tensors import RaggedTensor, SparseTensor


@dataclass(frozen=True)
class Range(Source):
    name = "range"

    start: float = field(metadata={"key": "start"})
    step: float = field(metadata={"key": "step"})
    size: int = field(metadata={"key": "size"})
    dtype: str = field(default="int64", metadata={"key": "dtype"})
    title: str = field(default="range", metadata={"key": "title"})

    @classmethod
    def ticks(cls, title: str) -> Range:
        """The input of a serial source: one tick for each element that it is to give."""
        return cls(0, 1, INFINITE, title=title)

    @property
    def label(self) -> str:
        return self.title

    def length(self, *inputs: int) -> int:
        return self.size

    def spec(self, *inputs: Callable[[], Any]) -> Any:
        return TensorSpec((), self.dtype)

    def read(self, positions: Ints, origins: Keys, site: Site) -> Block:
        values = positions * self.step + self.start
        return Block(Dense(values.astype(self.dtype, copy=False)), origins)


@dataclass(frozen=True)
class Slices(Source):
    name = "from_tensor_slices"

    data: Blob[tuple[Column, Any]] = field(metadata={"key": "data"})  # The rows, and their spec.
    size: int = field(metadata={"key": "size"})
    title: str = field(default=name, metadata={"key": "title"})

    @classmethod
    def single(cls, tensors: Any) -> Slices:
        element = map_leaves(_as_tensor, own(tensors), path="tensors")
        data = columnize([element], plain=True), spec_of(element)
        return cls(Blob(data, constant=True), 1, "from_tensors")

    @classmethod
    def within(cls, column: Column) -> Slices:
        """A window's elements."""
        return cls(Blob((column, NotImplemented), constant=True), len(column), "window")

    @classmethod
    def of(cls, tensors: Any) -> Slices:
        sliced = {
            path: _slice_leaf(leaf, path)
            for path, leaf in leaves(tensors, "tensors")
            if leaf is not None
        }
        if not sliced:
            raise InvalidArgumentError("from_tensor_slices needs at least one array; got none.")
        first_path, size = next((path, len(column)) for path, (column, _) in sliced.items())
        for path, (column, _) in sliced.items():
            if len(column) != size:
                raise InvalidArgumentError(
                    f"from_tensor_slices needs one first dimension, but {first_path} has {size} "
                    f"rows and {path} has {len(column)}."
                )
        return cls(Blob(_assembled(tensors, "tensors", sliced, size), constant=True), size)

    def length(self, *inputs: int) -> int:
        return self.size

    @property
    def label(self) -> str:
        return self.title

    @property
    def contents(self) -> Iterable[Any]:
        return [Encoding(Block(self.data.value[0], origins_.none(0)), origins=False).to_array()]

    def spec(self, *inputs: Callable[[], Any]) -> Any:
        return self.data.value[1]

    def read(self, positions: Ints, origins: Keys, site: Site) -> Block:
        return Block(self.data.value[0].take(positions), origins)


def _assembled(
    nest: Any, path: str, sliced: dict[str, tuple[Column, Any]], size: int
) -> tuple[Column, Any]:
    container = container_of(nest)
    if container is None:
        return sliced.get(path, (Nones(size), None))
    pairs = zip(container.keys, container.children(nest), strict=True)
    parts = [_assembled(child, path + container.step(key), sliced, size) for key, child in pairs]
    return Struct(container, [column for column, _ in parts], size), container.build(
        spec for _, spec in parts
    )


def _slice_leaf(leaf: Any, path: str) -> tuple[Column, Any]:
    if isinstance(leaf, SparseTensor | RaggedTensor):
        rows = _sparse_rows(leaf, path) if isinstance(leaf, SparseTensor) else list(leaf)  # type: ignore[call-overload]
        spec = reshaped(spec_of(leaf), lambda shape: shape[1:])
        return columnize(own(rows)), spec
    array = _as_array(leaf, path)
    if not (isinstance(array, np.ndarray) or is_subclass_array(array)):
        raise InvalidArgumentError(
            f"from_tensor_slices needs arrays, but {path} is a list of nests. Use from_sequence."
        )
    if not array.ndim:
        raise InvalidArgumentError(
            f"from_tensor_slices cannot slice {path}, which is a scalar: {leaf!r}. Each leaf "
            "needs a first dimension; use from_tensors for a single element."
        )
    spec = reshaped(spec_of(array), lambda shape: shape[1:])
    if isinstance(array, np.matrix):
        raise InvalidArgumentError(
            f"from_tensor_slices cannot slice {path}: it is an np.matrix, whose rows cannot be "
            "vectors. Convert it with np.asarray."
        )
    if is_subclass_array(array):
        return unstack(Values([own(array)]))[0], spec
    if array.dtype.kind in "SUOT":
        return columnize(own(list(array.astype(object))), plain=True), spec
    # A copy, so that later changes to the user's array cannot reach one epoch and not another.
    return Dense(array if isinstance(array, np.memmap) else np.array(array, order="C")), spec


def _as_tensor(path: str, leaf: Any) -> Any:
    if isinstance(leaf, np.ndarray) and leaf.dtype.kind in "SUT":
        return leaf.astype(object)[()]
    numeric = isinstance(leaf, list | int | float | complex) or is_torch_tensor(leaf)
    if not numeric:
        return leaf
    array = _as_array(leaf, path)
    return array if is_subclass_array(array) else array[()]


def _as_array(leaf: Any, path: str) -> Any:
    if is_subclass_array(leaf):
        return leaf
    if is_torch_tensor(leaf):
        leaf = columnize([leaf], plain=True).to_list()[0]
    if not isinstance(leaf, list) or not leaf:
        return np.asanyarray(leaf) if isinstance(leaf, np.memmap) else np.asarray(leaf)
    rows = [list(row) if type(row) is tuple else row for row in leaf]
    try:
        return stack_one(columnize(rows, plain=True), path).to_list()[0]
    except DataError as error:
        raise InvalidArgumentError(
            f"Cannot make one array of a list: {error} For a list of any "
            "elements, use from_sequence."
        ) from None


def _sparse_rows(tensor: SparseTensor, path: str) -> list[SparseTensor]:
    if not tensor.dense_shape.size:
        raise InvalidArgumentError(f"from_tensor_slices cannot slice {path}, which has rank 0.")
    if ((tensor.indices < 0) | (tensor.indices >= tensor.dense_shape)).any():
        raise InvalidArgumentError(f"{path} has indices outside its shape {tensor.dense_shape}.")
    return sparse_rows(tensor)


@dataclass(frozen=True)
class Items(Calling, Source):
    name = "from_sequence"

    size: int = field(metadata={"key": "size"})

    @classmethod
    def over(cls, sequence: Any) -> Items:
        return cls.of(sequence.__getitem__, size=len(sequence))

    @property
    def label(self) -> str:
        return self.name

    def length(self, *inputs: int) -> int:
        return self.size

    def read(self, positions: Ints, origins: Keys, site: Site) -> Block:
        values, errors = self.function.value.call_each(positions.tolist(), origins, site)
        return block_of(Values(values), origins, errors, site)
