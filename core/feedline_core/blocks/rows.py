"""The rows of batches: each leaf, along its first dimension."""

import itertools
from typing import Any

import numpy as np

from feedline_core.arrays import Ints
from feedline_core.blocks.columns import Column, Dense, Struct, concat
from feedline_core.blocks.infer import columnize, settle
from feedline_core.blocks.instances import Instances
from feedline_core.blocks.segments import Arrays, Lists
from feedline_core.errors import DataError
from feedline_core.nest import container_of, leaves, map_leaves
from feedline_core.subclasses import get_base_array, is_array_subclass, replace_data
from feedline_core.tensors import RaggedTensor, SparseTensor


def row_count(batch: Any) -> int:
    sizes = {path: _leaf_rows(leaf, path) for path, leaf in leaves(batch) if leaf is not None}
    if not sizes:
        raise DataError("The element holds no array, so it has no rows.")
    first_path, first = next(iter(sizes.items()))
    for path, size in sizes.items():
        if size != first:
            raise DataError(f"{first_path} has {first} rows, but {path} has {size}.")
    return first


def _leaf_rows(leaf: Any, path: str) -> int:
    if isinstance(leaf, SparseTensor) and leaf.dense_shape.size:
        return int(leaf.dense_shape[0])
    if isinstance(leaf, list | RaggedTensor) or getattr(leaf, "ndim", 0) > 0:
        return len(leaf)
    raise DataError(f"{path} is a scalar, so it has no rows. Batch the dataset first.")


def slice_rows(batch: Any, start: int, stop: int) -> Any:
    def sliced(_: str, leaf: Any) -> Any:
        if is_array_subclass(type(leaf)):
            return replace_data(leaf, get_base_array(leaf)[start:stop])
        if not isinstance(leaf, SparseTensor):
            return None if leaf is None else leaf[start:stop]
        inside = (leaf.indices[:, 0] >= start) & (leaf.indices[:, 0] < stop)
        indices = leaf.indices[inside]
        indices[:, 0] -= start
        return SparseTensor(indices, leaf.values[inside], [stop - start, *leaf.dense_shape[1:]])

    return map_leaves(sliced, batch)


def sparse_rows(tensor: SparseTensor) -> list[SparseTensor]:
    order = np.argsort(tensor.indices[:, 0], kind="stable")
    indices, values = tensor.indices[order], tensor.values[order]
    cuts = np.searchsorted(indices[:, 0], np.arange(tensor.dense_shape[0] + 1))
    return [
        SparseTensor(indices[a:b, 1:], values[a:b], tensor.dense_shape[1:].copy())
        for a, b in itertools.pairwise(cuts)
    ]


def unstack(column: Column) -> tuple[Column, Ints, dict[int, DataError]]:
    """All the batches' rows, how many each batch has, and apart from them those that are none."""
    column = settle(column, plain=True)
    if whole := _unstack_uniform(column):
        return *whole, {}
    parts, errors = [], {}
    for at, batch in enumerate(column.to_list()):
        try:
            parts.append(_rows_of(batch, row_count(batch)))
        except DataError as error:
            errors[at] = error
    return concat(parts), np.array([len(part) for part in parts], np.int64), errors


def _unstack_uniform(column: Column) -> tuple[Column, Ints] | None:
    if isinstance(column, Dense) and len(column.shape) > 1:
        count, size, *cell = column.shape
        return Dense(column.array().reshape(count * size, *cell)), np.full(count, size)
    if isinstance(column, Lists) or (isinstance(column, Arrays) and column.shapes.shape[1] == 1):
        return column.packed(), column.lengths
    if isinstance(column, Arrays) and column.shapes.shape[1]:
        sizes = column.shapes[:, 0]
        shapes = np.repeat(column.shapes[:, 1:], sizes, axis=0)
        return Arrays.of(column.packed(), shapes, column.objects), sizes
    if isinstance(column, Instances) and (unstacked := _unstack_uniform(column.data)):
        data, sizes = unstacked
        attributes = column.attributes.take(np.repeat(np.arange(len(column)), sizes))
        return Instances(column.class_reference, data, attributes), sizes
    if not isinstance(column, Struct) or column.container.is_tensor or not column.children:
        return None
    parts = [part for part in map(_unstack_uniform, column.children) if part]
    if len(parts) < len(column.children) or any((sizes != parts[0][1]).any() for _, sizes in parts):
        return None
    return Struct(column.container, [rows for rows, _ in parts], len(parts[0][0])), parts[0][1]


def _rows_of(batch: Any, count: int) -> Column:
    if container := container_of(batch):
        return Struct(
            container, [_rows_of(each, count) for each in container.children(batch)], count
        )
    if isinstance(batch, SparseTensor):
        return columnize(sparse_rows(batch))
    if is_array_subclass(type(batch)):
        return columnize([replace_data(batch, row) for row in get_base_array(batch)], plain=True)
    return columnize([None] * count if batch is None else list(batch), plain=True)
