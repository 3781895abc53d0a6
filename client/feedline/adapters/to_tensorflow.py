"""A dataset as a `tf.data.Dataset`.

Only flat arrays cross, because TensorFlow takes those with no copy. A `map` in its graph puts
sparse and ragged tensors, and the nest, together again.
"""

import itertools
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np

from feedline.adapters.numbers import is_numeric
from feedline.dataset.base import Base
from feedline.reading import first_element
from feedline_core.errors import DataError, InvalidTypeError
from feedline_core.extras import require
from feedline_core.graph import INFINITE, node_of
from feedline_core.nest import leaves, map_leaves
from feedline_core.specs import RaggedTensorSpec, SparseTensorSpec, Spec, TensorSpec, conform
from feedline_core.subclasses import get_numpy_array, is_subclass_array
from feedline_core.tensors import RaggedTensor, SparseTensor

tf = require("tensorflow", "tensorflow")


class _Dense:
    """One leaf: the specs of its flat arrays, how it is taken apart and how it is built again."""

    def __init__(self, spec: Any) -> None:
        self.spec, self.flat = spec, [spec]

    def split(self, leaf: Any) -> list[Any]:
        return [leaf]

    def build(self, tensors: Iterator[Any]) -> Any:
        return next(tensors)


class _Nothing(_Dense):
    def __init__(self) -> None:
        self.flat = []

    def split(self, leaf: Any) -> list[Any]:
        if leaf is not None:
            raise DataError(f"It should be None, but is a {type(leaf).__name__}.")
        return []

    def build(self, tensors: Iterator[Any]) -> Any:
        return None


class _Sparse(_Dense):
    def __init__(self, spec: Spec) -> None:
        rank = None if spec.shape is None else len(spec.shape)
        self.spec = spec
        self.flat = [
            TensorSpec((None, rank), np.int64),
            TensorSpec((None,), spec.dtype),
            TensorSpec((rank,), np.int64),
        ]

    def split(self, leaf: Any) -> list[Any]:
        if not isinstance(leaf, SparseTensor):
            raise DataError(f"It should be a SparseTensor, but is a {type(leaf).__name__}.")
        return [leaf.indices, leaf.values, leaf.dense_shape]

    def build(self, tensors: Iterator[Any]) -> Any:
        sparse = tf.SparseTensor(*itertools.islice(tensors, 3))
        sparse.set_shape(self.spec.shape)  # Layers are built from the sizes that it knows.
        return sparse


class _Ragged(_Dense):
    def __init__(self, spec: Spec, example: Any) -> None:
        values, splits = _ragged_parts(example)
        self.spec = spec
        inner = spec.shape[len(splits) + 1 :] if spec.shape else (None,) * (values.ndim - 1)
        self.flat = [TensorSpec((None, *inner), spec.dtype)]
        self.flat += [TensorSpec((None,), each.dtype) for each in splits]

    def split(self, leaf: Any) -> list[Any]:
        values, splits = _ragged_parts(leaf)
        if len(splits) != (wanted := len(self.flat) - 1):
            raise DataError(f"It should have {wanted} ragged dimensions, but has {len(splits)}.")
        return [values, *splits]

    def build(self, tensors: Iterator[Any]) -> Any:
        values, *splits = itertools.islice(tensors, len(self.flat))
        return tf.RaggedTensor.from_nested_row_splits(values, splits, validate=False)


def _ragged_parts(leaf: Any) -> tuple[Any, list[Any]]:
    splits = []
    while isinstance(leaf, RaggedTensor):
        splits.append(leaf.row_splits)
        leaf = leaf.values
    return np.asarray(leaf), splits


def as_tf_dataset(ds: Base) -> Any:
    count, layout = ds.cardinality(), _layout_of(ds)
    signature = tuple(_tf_spec(spec) for _, leaf in leaves(layout) for spec in leaf.flat)
    if not signature:
        raise InvalidTypeError("The elements hold nothing that TensorFlow can take.")

    def generate() -> Iterator[tuple[Any, ...]]:
        with closing(iter(ds)) as elements:
            for element in elements:
                if elements.position == count:
                    # Keras stops at the cardinality, but only the end moves a chosen epoch on.
                    next(elements, None)
                yield _flattened(layout, element)

    def build(*tensors: Any) -> Any:
        rest = iter(tensors)
        return map_leaves(lambda _, leaf: leaf.build(rest), layout)

    result = tf.data.Dataset.from_generator(generate, output_signature=signature)
    # AutoGraph would rewrite all that `build` calls, though none of it branches on a tensor.
    result = result.map(tf.autograph.experimental.do_not_convert(build))
    if count == INFINITE:
        return result.apply(tf.data.experimental.assert_cardinality(tf.data.INFINITE_CARDINALITY))
    return result.apply(tf.data.experimental.assert_cardinality(count)) if count >= 0 else result


def _layout_of(ds: Base) -> Any:
    spec = ds.element_spec
    # A spec does not say which of its unknown dimensions are ragged, but an element does.
    is_ragged = any(isinstance(leaf, RaggedTensorSpec) for _, leaf in leaves(spec))
    try:
        example = first_element(node_of(ds)) if is_ragged else spec
    except IndexError:
        example = map_leaves(lambda _, leaf: _empty_like(leaf), spec)
    return map_leaves(_leaf_for, spec, example)


def _empty_like(spec: Any) -> Any:
    shape = spec.shape if isinstance(spec, RaggedTensorSpec) else None
    example: Any = np.empty(0)
    for _ in (shape or ())[1:]:
        example = RaggedTensor(example, [0])
    return example


def _leaf_for(path: str, spec: Any, example: Any) -> _Dense:
    if spec is None:
        return _Nothing()
    if not isinstance(spec, Spec) or not (spec.dtype.kind in "SU" or is_numeric(spec.dtype)):
        raise InvalidTypeError(
            f"{path} is {spec}, which TensorFlow cannot take. Turn it into numbers or text first."
        )
    if isinstance(spec, SparseTensorSpec):
        return _Sparse(spec)
    return _Ragged(spec, example) if isinstance(spec, RaggedTensorSpec) else _Dense(spec)


def _tf_spec(spec: Spec) -> Any:
    return tf.TensorSpec(spec.shape, tf.string if spec.dtype.kind in "SU" else spec.dtype)


def _flattened(layout: Any, element: Any) -> tuple[Any, ...]:
    arrays: list[Any] = []

    def add(path: str, leaf: _Dense, value: Any) -> None:
        try:
            arrays.extend(map(_array, leaf.flat, leaf.split(value), strict=True))
        except DataError as error:
            raise DataError(f"{path} does not fit the dataset's element_spec. {error}") from None

    map_leaves(add, layout, element)
    return tuple(arrays)


def _array(spec: Spec, value: Any) -> Any:
    if is_subclass_array(value):
        value = get_numpy_array(value)
    if spec.dtype.kind in "SU":
        # NumPy's own string types would drop trailing NULs.
        return np.asarray(value, object)
    # TensorFlow would cast whatever it got, and so cut 0.5 to 0 in silence.
    return value if getattr(value, "dtype", None) == spec.dtype else conform(value, spec)
