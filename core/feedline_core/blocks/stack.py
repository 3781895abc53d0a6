"""Stacks runs of elements into batches.

A batch depends on its own elements alone. Each leaf is stacked for a whole block at once, as far as
its rows have one layout; anything else is stacked batch by batch, by the same rules.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from feedline_core.arrays import Array, Ints, expand_runs, group_rows, offsets_of
from feedline_core.blocks.columns import Column, Dense, Mixed, Nones, Objects, Struct, concat
from feedline_core.blocks.infer import columnize, settle
from feedline_core.blocks.instance_batches import find_instances, join_instances
from feedline_core.blocks.instances import Instances
from feedline_core.blocks.segments import Arrays, Lists, Text
from feedline_core.errors import DataError
from feedline_core.nest import Container, container_of
from feedline_core.tensors import RaggedTensor, SparseTensor

# A batch for each run of rows, and apart from them the runs that make none.
Stacked = tuple[Column, dict[int, DataError]]
_WITH_NONE, _VARIED = -1, -2


def stack(column: Column, sizes: Ints) -> Stacked:
    """A batch for each run of `sizes` rows, and apart from them the runs that make none."""
    return _stack_runs(settle(column, plain=True), sizes, "element")


def each_run(column: Column, sizes: Ints, join: Callable[[Column], Column]) -> Stacked:
    """The same for any way to `join` a run's rows into a column of one batch."""
    column = settle(column, plain=True)
    batches, errors = [], {}
    for at, (start, stop) in enumerate(itertools.pairwise(offsets_of(sizes).tolist())):
        try:
            batches.append(join(column.take(np.arange(start, stop))))
        except DataError as error:
            errors[at] = error
    return concat(batches), errors


def _stack_runs(column: Column, sizes: Ints, path: str) -> Stacked:
    if len(sizes) and sizes.all():
        if isinstance(column, Struct) and not column.container.is_tensor:
            return _stack_children(column, sizes, path)
        if isinstance(column, Mixed):
            return _stack_mixed(column, sizes, path)
        if (sizes == sizes[0]).all():
            whole = _stack_uniform(column, (len(sizes), int(sizes[0])))
            if whole is not None:
                return whole, {}
    return _stack_each(column, sizes, path)


def _stack_each(column: Column, sizes: Ints, path: str) -> Stacked:
    return each_run(column, sizes, lambda rows: stack_one(rows, path))


def _stack_children(column: Struct, sizes: Ints, path: str) -> Stacked:
    container = column.container
    pairs = zip(container.keys, column.children, strict=True)
    stacked = [_stack_runs(child, sizes, path + container.step(key)) for key, child in pairs]
    errors = {at: error for _, found in reversed(stacked) for at, error in found.items()}
    children = [child for child, _ in stacked]
    if errors:
        good = np.ones(len(sizes), bool)
        good[list(errors)] = False
        children = [
            child.take(np.flatnonzero(np.delete(good, list(found)))) for child, found in stacked
        ]
    return Struct(container, children, len(sizes) - len(errors)), errors


def _stack_mixed(column: Mixed, sizes: Ints, path: str) -> Stacked:
    """Runs that lie within one child are stacked together, and so are those that hold a `None`."""
    starts = offsets_of(sizes)[:-1]
    lowest, highest = (each.reduceat(column.tags, starts) for each in (np.minimum, np.maximum))
    kinds = np.where(lowest == highest, lowest, _VARIED)
    kinds[np.logical_or.reduceat(_where_none(column), starts)] = _WITH_NONE
    tags = np.empty(len(sizes), np.int64)
    parts: list[Column] = []
    errors: dict[int, DataError] = {}
    for kind, runs in group_rows(kinds)[0]:
        rows = column.take(expand_runs(starts[runs], sizes[runs]))
        part: Column
        if kind == _WITH_NONE:
            part = Arrays.of(rows, sizes[runs, None], objects=True)
        else:
            part, found = (_stack_each if kind == _VARIED else _stack_runs)(rows, sizes[runs], path)
            errors |= {int(runs[at]): error for at, error in found.items()}
        if len(part):
            tags[runs] = len(parts)
            parts.append(part)
    return Mixed(parts, np.delete(tags, list(errors))) if len(parts) > 1 else concat(parts), errors


def _where_none(column: Column) -> Array:
    if isinstance(column, Mixed):
        return np.concatenate(list(map(_where_none, column.children)))[column.places]
    return np.full(len(column), isinstance(column, Nones))


def stack_one(column: Column, path: str = "element") -> Column:
    """A column whose one element is the batch of all these rows."""
    return _stack_any(column, (1, len(column)), path)


def _stack_uniform(column: Column, shape: tuple[int, ...]) -> Column | None:
    if isinstance(column, Dense):
        return column.grouped(*shape)
    if isinstance(column, Text) and column.form != "int":
        return _object_arrays(column, shape)
    if isinstance(column, Struct) and column.container.is_tensor and len(shape) == 2:
        sparse = column.container.kind == "sparse"
        return (_all_sparse if sparse else _all_ragged)(column, *shape) if len(column) else None
    if isinstance(column, Struct) and len(shape) == 2:
        children = []
        for child in column.children:
            if (stacked := _stack_uniform(child, shape)) is None:
                return None
            children.append(stacked)
        return Struct(column.container, children, shape[0])
    inner = _common_shape(column)
    if inner is None or 0 in inner:
        return None
    if isinstance(column, Arrays) and column.objects:
        return _object_arrays(column.packed(), shape + inner)
    assert isinstance(column, Lists | Arrays)
    return _stack_uniform(column.packed(), shape + inner)


def _common_shape(column: Column) -> tuple[int, ...] | None:
    if not isinstance(column, Lists | Arrays) or not len(column):
        return None
    shapes = column.shapes if isinstance(column, Arrays) else column.lengths[:, None]
    return tuple(shapes[0].tolist()) if (shapes == shapes[0]).all() else None


def _object_arrays(flat: Column, shape: tuple[int, ...]) -> Column:
    return Arrays.of(flat, np.tile(shape[1:], (shape[0], 1)), objects=True)


def _as_arrays(column: Column) -> Arrays | None:
    """The same arrays, packed, if joining any of them would keep their dtype."""
    if isinstance(column, Dense) and len(column.shape) > 1:
        shapes = np.tile(column.shape[1:], (len(column), 1))
        column = Arrays.of(Dense(column.array().reshape(-1)), shapes)
    if not isinstance(column, Arrays) or not column.shapes.shape[1]:
        return None
    flat = column.packed()
    simple = isinstance(flat, Dense) and flat.dtype.isnative and not flat.dtype.names
    return Arrays.of(flat, column.shapes, column.objects) if simple or column.objects else None


def _as_integers(column: Column, rank: int) -> tuple[Ints, Ints] | None:
    """The items of arrays of whole numbers, and the arrays' shapes."""
    arrays = _as_arrays(column)
    if arrays is None or arrays.objects or arrays.shapes.shape[1] != rank:
        return None
    if not isinstance(arrays.flat, Dense) or arrays.flat.dtype.kind != "i":
        return None
    return arrays.flat.array().astype(np.int64, copy=False), arrays.shapes


def _all_joined(column: Column, count: int, size: int) -> Column | None:
    """What `_join` makes of each of `count` runs of `size` rows."""
    if isinstance(column, Struct) and column.container.kind == "ragged":
        values = _all_joined(column.children[0], count, size)
        if values is None or (found := _as_integers(column.children[1], 1)) is None:
            return None
        splits, sizes = found[0], found[1][:, 0]
        lengths = np.delete(np.diff(splits), offsets_of(sizes)[1:-1] - 1)
        rows = (sizes - 1).reshape(count, size).sum(axis=1)
        return Struct(column.container, [values, row_splits(lengths, rows)], count)
    arrays = _as_arrays(column)
    if arrays is None or (arrays.shapes[:, 1:] != arrays.shapes[0, 1:]).any():
        return None
    shapes = arrays.shapes[::size].copy()
    shapes[:, 0] = arrays.shapes[:, 0].reshape(count, size).sum(axis=1)
    return Arrays.of(arrays.flat, shapes, arrays.objects)


def row_splits(lengths: Ints, rows: Ints, dtype: Any = np.int64) -> Column:
    """For each run of `rows` lengths, their offsets from zero."""
    offsets, firsts = offsets_of(lengths), offsets_of(rows)[:-1]
    splits = offsets[expand_runs(firsts, rows + 1)] - np.repeat(offsets[firsts], rows + 1)
    return Arrays.of(Dense(splits.astype(dtype, copy=False)), rows[:, None] + 1)


def _all_ragged(column: Struct, count: int, size: int) -> Column | None:
    joined, splits = _all_joined(column, count, size), _as_integers(column.children[1], 1)
    if joined is None or splits is None:
        return None
    outer = row_splits(splits[1][:, 0] - 1, np.full(count, size))
    return Struct(column.container, [joined, outer], count)


def _all_sparse(column: Struct, count: int, size: int) -> Column | None:
    indices, bounds = _as_integers(column.children[0], 2), _as_integers(column.children[2], 1)
    values = _all_joined(column.children[1], count, size)
    if indices is None or bounds is None or values is None or np.ptp(bounds[1]):
        return None
    rank, entries = int(bounds[1][0, 0]), indices[1][:, 0]
    rows = np.repeat(np.tile(np.arange(size), count), entries)
    stacked = np.column_stack([rows, indices[0].reshape(len(rows), rank)])
    shapes = np.column_stack([entries.reshape(count, size).sum(axis=1), np.full(count, rank + 1)])
    largest = bounds[0].reshape(count, size, rank).max(axis=1)
    dense_shapes = Dense(np.column_stack([np.full(count, size), largest]))
    children = [Arrays.of(Dense(stacked.ravel()), shapes), values, dense_shapes]
    return Struct(column.container, children, count)


def _stack_any(column: Column, shape: tuple[int, ...], path: str) -> Column:
    if (uniform := _stack_uniform(column, shape)) is not None:
        return uniform
    if isinstance(column, Instances):
        return join_instances(column, path, lambda data: _stack_any(data, shape, path))
    if len(shape) == 2 and (found := children_of(column, path)):
        container = found[0]
        pairs = zip(container.keys, found[1], strict=True)
        children = [_stack_any(child, shape, path + container.step(key)) for key, child in pairs]
        return Struct(container, children, 1)
    # Rows cut from a varied block may be alike among themselves.
    values = column.to_list()
    column = columnize(values, plain=True)
    if (uniform := _stack_uniform(column, shape)) is not None:
        return uniform
    if any(value is None for value in values):
        return _object_arrays(column, shape)
    if (instances := find_instances(values, path)) is not None:
        return _stack_any(instances, shape, path)
    if len(shape) == 2 and any(container_of(value, tensors=True) for value in values):
        return _stack_tensors(values, path)
    if all(isinstance(value, list | np.ndarray) for value in values):
        return _stack_sequences(values, shape, path)
    kinds = {_kind_of(value) for value in values}
    if kinds == {"a number"}:
        numbers = promoted(values, path)
        if numbers.dtype == object:  # Integers beyond 64 bits.
            return _object_arrays(column, shape)
        return Dense(numbers).grouped(*shape)
    if len(kinds) > 1 and "an object" not in kinds:
        raise DataError(f"{path} is {' in one element and '.join(sorted(kinds)[:2])} in another.")
    return _object_arrays(column, shape)


def _kind_of(value: Any) -> str:
    if isinstance(value, str | bytes):
        return "text"
    if isinstance(value, list) or getattr(value, "ndim", 0) > 0:
        return "an array"
    return (
        "a number"
        if isinstance(value, int | float | complex | np.generic | np.ndarray)
        else ("an object")
    )


def unmasked(value: Any, path: str) -> Any:
    """The value, unless it hides items behind a mask that joining arrays would drop."""
    if hasattr(value, "mask") and np.ma.is_masked(value):
        raise DataError(f"{path} is a masked array. Use its filled(), or pass the mask beside it.")
    return value


def promoted(values: list[Any], path: str) -> Any:
    """The values as one array of a dtype that holds them all."""
    arrays = [np.asarray(unmasked(value, path)) for value in values]
    dtypes = {array.dtype for array in arrays}
    try:
        stacked = np.stack(arrays)
    except TypeError:
        stacked = None
    whole = all(dtype.kind in "iub" for dtype in dtypes)
    if stacked is not None and whole and stacked.dtype.kind == "f":
        if min(array.min(initial=0) for array in arrays) >= 0:
            return np.stack(arrays, dtype=np.uint64, casting="unsafe")
        stacked = None
    if stacked is None or (stacked.dtype.kind in "US" and {d.kind for d in dtypes} - set("US")):
        raise DataError(
            f"No dtype holds all of {path}, which has {sorted(map(str, dtypes))}. "
            "Cast it in a map before batching."
        )
    return stacked


def _stack_sequences(values: list[Any], shape: tuple[int, ...], path: str) -> Column:
    arrays = all(isinstance(value, np.ndarray) for value in values)
    shapes = [value.shape if arrays else np.shape(value)[:1] if isinstance(value, np.ndarray)
              else (len(value),) for value in values]  # fmt: skip
    odd = next((found for found in shapes if found != shapes[0]), None)
    if odd is not None:
        raise DataError(
            f"{path} has shape {shapes[0]} in one element and {odd} in another, so they cannot be "
            "stacked. Give them one shape, or use padded_batch or ragged_batch."
        )
    if arrays and not any(value.dtype == object for value in values):
        return Dense(promoted(values, path)).grouped(*shape)
    if arrays:
        items = [item for value in values for item in value.ravel().tolist()]
        return _object_arrays(columnize(items, plain=True), shape + shapes[0])
    if shapes[0] == ():
        return _object_arrays(columnize(values, plain=True), shape)
    items = [item for value in values for item in value]
    if not items:
        return Dense(np.empty(shape + shapes[0]))
    return _stack_any(columnize(items, plain=True), shape + shapes[0], path)


def children_of(column: Column, path: str) -> tuple[Container, Sequence[Column]] | None:
    """The rows' one container and a column for each of its keys, or `None` if they are leaves."""
    if isinstance(column, Struct):
        return None if column.container.is_tensor else (column.container, column.children)
    if not isinstance(column, Mixed | Objects):
        return None
    values = column.take(np.arange(len(column))).to_list()
    if not any(map(container_of, values)) or any(value is None for value in values):
        return None
    container = _one_container(values, path)
    by_key = zip(*map(container.children, values), strict=True)
    return container, [columnize(list(child), plain=True) for child in by_key]


def _one_container(values: list[Any], path: str) -> Container:
    containers = [container_of(value, tensors=True) for value in values]
    first = next(container for container in containers if container)
    for value, container in zip(values, containers, strict=True):
        if not first.matches(container):
            raise DataError(
                f"{path} is {first} in one element and {container or type(value).__name__} in "
                "another. The elements of a batch need one structure."
            )
    return first


def _stack_tensors(values: list[Any], path: str) -> Column:
    sparse = _one_container(values, path).kind == "sparse"
    return columnize([_stack_sparse(values, path) if sparse else stack_ragged(values)])


def _stack_sparse(tensors: list[SparseTensor], path: str) -> SparseTensor:
    if len({tensor.dense_shape.size for tensor in tensors}) > 1:
        raise DataError(f"The sparse tensors at {path} differ in rank.")
    rows = np.repeat(np.arange(len(tensors)), [len(tensor.values) for tensor in tensors])
    return SparseTensor(
        np.column_stack([rows, np.concatenate([tensor.indices for tensor in tensors])]),
        _join([tensor.values for tensor in tensors]),
        [len(tensors), *np.max([tensor.dense_shape for tensor in tensors], axis=0)],
    )


def stack_ragged(rows: list[Any]) -> RaggedTensor:
    """A ragged tensor with these rows, which are arrays or ragged tensors."""
    return RaggedTensor(_join(rows), offsets_of([len(row) for row in rows]))


def _join(parts: list[Any]) -> Any:
    ragged = [isinstance(part, RaggedTensor) for part in parts]
    if all(ragged):
        lengths = np.concatenate([np.diff(part.row_splits) for part in parts])
        return RaggedTensor(_join([part.values for part in parts]), offsets_of(lengths))
    # An empty list has no dtype of its own to bring.
    parts = [part for part in parts if len(part)] or parts
    if any(ragged) or len({part.shape[1:] for part in parts}) > 1:
        raise DataError("The rows of a ragged tensor differ in rank or in their inner dimensions.")
    return np.concatenate(parts)
