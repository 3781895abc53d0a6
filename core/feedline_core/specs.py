"""What elements look like: shapes and dtypes, in the nest that the elements have."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline_core.errors import (
    DataError,
    IncompatibleSpecError,
    InvalidArgumentError,
    InvalidTypeError,
)
from feedline_core.nest import leaves, map_leaves
from feedline_core.subclasses import get_numpy_array, is_subclass_array, replace_data
from feedline_core.tensors import RaggedTensor, SparseTensor

Shape = tuple[int | None, ...]


def as_dtype(dtype: Any) -> np.dtype[Any]:
    try:
        return np.dtype(dtype)  # type: ignore[no-any-return]
    except TypeError:
        raise InvalidTypeError(f"{dtype!r} is not a NumPy dtype.") from None


@dataclass(frozen=True, init=False, repr=False)
class Spec:
    """A leaf's shape and dtype. `None` is an unknown dimension or, as the shape, an unknown rank.

    The dtype of text is `bytes` or `str`.
    """

    shape: Shape | None
    dtype: np.dtype[Any]

    def __init__(self, shape: Iterable[int | None] | None, dtype: Any = np.float32) -> None:
        dims = None if shape is None else tuple(None if d is None else int(d) for d in shape)
        if any(dim is not None and dim < 0 for dim in dims or ()):
            raise InvalidArgumentError(f"Shape {dims} has a negative size. Write None for unknown.")
        dtype = as_dtype(dtype)
        object.__setattr__(self, "shape", dims)
        object.__setattr__(self, "dtype", np.dtype(dtype.kind) if dtype.kind in "SU" else dtype)

    def __repr__(self) -> str:
        dtype = {"S": "bytes", "U": "str"}.get(self.dtype.kind, self.dtype)
        return f"{type(self).__name__}(shape={self.shape}, dtype={dtype})"

    def with_shape(self, shape: Iterable[int | None] | None) -> Spec:
        return type(self)(shape, self.dtype)

    def allows_shape(self, shape: Shape | None) -> bool:
        if self.shape is None or shape is None:
            return True
        return len(shape) == len(self.shape) and all(
            None in (mine, theirs) or mine == theirs
            for mine, theirs in zip(self.shape, shape, strict=True)
        )

    def is_compatible_with(self, other: object) -> bool:
        return (
            isinstance(other, Spec)
            and type(other) is type(self)
            and other.dtype == self.dtype
            and self.allows_shape(other.shape)
        )


class TensorSpec(Spec):
    """An array or a scalar."""


class SparseTensorSpec(Spec):
    """A `SparseTensor`; the shape is its dense shape."""


class RaggedTensorSpec(Spec):
    """A `RaggedTensor`, or an array that is a row of one. Ragged dimensions are `None`."""


@dataclass(frozen=True)
class DatasetSpec:
    """A dataset within an element, as `window` gives."""

    element_spec: Any


def check_spec(spec: Any, argument: str) -> Any:
    for path, leaf in leaves(spec, argument):
        if leaf is not None and not isinstance(leaf, Spec):
            raise InvalidTypeError(f"{path} must be a TensorSpec or a nest of them; got {leaf!r}.")
    return spec


def spec_of(element: Any) -> Any:
    """The spec that describes exactly this element. `None` stands for itself."""
    return map_leaves(lambda _, leaf: _leaf_spec(leaf), element)


def _leaf_spec(leaf: Any) -> Spec | None:
    if leaf is None:
        return None
    if isinstance(leaf, SparseTensor):
        return SparseTensorSpec(leaf.dense_shape, _dtype_of(leaf.values))
    if isinstance(leaf, RaggedTensor):
        inner = _leaf_spec(leaf.values)
        assert inner is not None and inner.shape is not None
        return RaggedTensorSpec((len(leaf), None, *inner.shape[1:]), inner.dtype)
    if isinstance(leaf, bytes | str):
        return TensorSpec((), type(leaf))
    try:
        array = get_numpy_array(leaf) if is_subclass_array(leaf) else np.asarray(leaf)
    except ValueError:  # A list of lists of several lengths.
        array = np.empty(len(leaf), object)
    return TensorSpec(array.shape, _dtype_of(array))


def _dtype_of(array: Any) -> Any:
    first = array.flat[0] if array.size and array.dtype == object else None
    return type(first) if isinstance(first, bytes | str) else array.dtype


def reshaped(spec: Any, change: Any) -> Any:
    """The spec with `change(shape)` for the shape of each leaf whose rank is known."""
    return map_leaves(
        lambda _, leaf: (
            leaf.with_shape(change(leaf.shape))
            if isinstance(leaf, Spec) and leaf.shape is not None
            else leaf
        ),
        spec,
    )


def batched(spec: Any, size: int | None) -> Any:
    spec = map_leaves(lambda _, leaf: leaf or TensorSpec((), object), spec)
    return reshaped(spec, lambda shape: (size, *shape))


def rows_spec(spec: Any) -> Any:
    """The spec of a batch's rows."""

    def row(path: str, leaf: Any) -> Any:
        if not isinstance(leaf, Spec) or leaf.shape is None:
            return leaf
        if not leaf.shape:
            raise InvalidArgumentError(f"{path} is a scalar, so it has no rows. Batch it first.")
        plain = isinstance(leaf, RaggedTensorSpec) and None not in leaf.shape[1:]
        return (TensorSpec if plain else type(leaf))(leaf.shape[1:], leaf.dtype)

    return map_leaves(row, spec)


def static_rows(spec: Any) -> int | None:
    """How many rows every batch has, if the spec says."""
    shapes = (leaf.shape for _, leaf in leaves(spec) if isinstance(leaf, Spec) and leaf.shape)
    return next((shape[0] for shape in shapes if shape[0] is not None), None)


def common_spec(specs: Sequence[Any], op: str) -> Any:
    """The tightest spec that allows the elements of all. They need one nest, and equal dtypes."""

    def loosened(path: str, first: Any, *others: Any) -> Any:
        for other in others:
            if type(other) is not type(first) or getattr(other, "dtype", 0) != getattr(
                first, "dtype", 0
            ):
                raise InvalidArgumentError(f"{path} is {first} in one and {other} in another.")
        if not isinstance(first, Spec):
            return first
        shapes: list[Any] = [each.shape for each in (first, *others)]
        if None in shapes or len(set(map(len, shapes))) > 1:
            return first.with_shape(None)
        return first.with_shape(
            d[0] if len(set(d)) == 1 else None for d in zip(*shapes, strict=True)
        )

    try:
        return map_leaves(loosened, *specs)
    except InvalidArgumentError as error:
        raise InvalidTypeError(f"The datasets of {op} need compatible elements: {error}") from None


def check_compatible(wanted: Any, found: Any) -> None:
    def check(path: str, ours: Any, theirs: Any) -> None:
        if not (ours.is_compatible_with(theirs) if isinstance(ours, Spec) else ours == theirs):
            raise InvalidArgumentError(f"{path} should be {ours}, but is {theirs}.")

    try:
        map_leaves(check, wanted, found)
    except InvalidArgumentError as error:
        raise IncompatibleSpecError(f"The elements do not fit the element_spec: {error}") from None


def unsized(spec: Any) -> Any:
    return reshaped(spec, lambda shape: (None,) * len(shape))


def conform(element: Any, spec: Any) -> Any:
    """The element as the spec's dtypes. Raises `DataError` where it does not fit."""
    try:
        return map_leaves(_conform_leaf, spec, element)
    except InvalidArgumentError as error:
        raise DataError(f"{error} It has to match output_spec.") from None


def _conform_leaf(path: str, spec: Spec | None, leaf: Any) -> Any:
    converted = leaf
    if isinstance(spec, TensorSpec) and leaf is not None:
        converted = _convert(leaf, spec.dtype)
    found = _leaf_spec(converted)
    if spec is None and found is None:
        return None
    if spec and found and (spec.dtype == object or 0 in (found.shape or ())):
        found = type(found)(found.shape, spec.dtype)
    if spec is None or not spec.is_compatible_with(found):
        raise DataError(f"{path} is {_leaf_spec(leaf)}, but output_spec says {spec}.")
    return converted


def _convert(leaf: Any, dtype: np.dtype[Any]) -> Any:
    """The leaf as `dtype` if that keeps its meaning, or else unchanged."""
    if dtype.kind in "SUO":
        return np.array(leaf, object) if isinstance(leaf, list) else leaf
    if is_subclass_array(leaf):
        return replace_data(leaf, _convert(get_numpy_array(leaf), dtype))
    try:
        array = np.asarray(leaf)
    except ValueError:
        return leaf
    if array.dtype.kind in "SUO":
        return leaf
    with np.errstate(invalid="ignore"):
        cast = array.astype(dtype, copy=False)
    return cast[()] if dtype.kind not in "iub" or np.array_equal(cast, array) else leaf
