"""Batches of leaves that differ in shape: padded, or ragged."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from feedline_core.arrays import Array, Ints, object_array, offsets_of
from feedline_core.blocks.columns import Column, Dense, Nones, Struct
from feedline_core.blocks.infer import columnize, settle
from feedline_core.blocks.instance_batches import CONVERSION_REMEDY, join_instances
from feedline_core.blocks.instances import Instances
from feedline_core.blocks.segments import Arrays, Lists
from feedline_core.blocks.stack import (
    Stacked,
    children_of,
    each_run,
    promoted,
    row_splits,
    stack_one,
    unmasked,
)
from feedline_core.errors import DataError
from feedline_core.nest import Container, container_of
from feedline_core.subclasses import is_subclass_array
from feedline_core.tensors import RaggedTensor, SparseTensor


def flatten(column: Column, path: str, empty_dtype: Any) -> tuple[Array, Ints]:
    """All the items of some arrays or lists, and the shape of each. Empty lists have no dtype."""
    if isinstance(column, Dense):
        return column.array().ravel(), np.tile(
            np.array(column.shape[1:], np.int64), (len(column), 1)
        )
    if isinstance(column, Arrays | Lists) and isinstance(flat := column.packed(), Dense):
        if isinstance(column, Arrays) and not column.objects:
            return flat.array(), column.shapes
        if isinstance(column, Lists) and len(flat) and len(flat.shape) == 1:
            return flat.array(), column.lengths[:, None]
    arrays = [_as_array(value, path) for value in column.to_list()]
    if len(ranks := {array.ndim for array in arrays}) > 1:
        raise DataError(f"{path} has rank {min(ranks)} in one element and {max(ranks)} in another.")
    shapes = np.array([array.shape for array in arrays], np.int64)
    filled = [array.ravel() for array in arrays if array.size]
    typed = [
        each
        for each, value in zip(arrays, column.to_list(), strict=True)
        if type(value) is not list
    ]
    if not filled:
        return np.empty(0, typed[0].dtype if typed else empty_dtype), shapes
    return np.concatenate(
        filled, dtype=promoted([each[:1] for each in filled], path).dtype, casting="unsafe"
    ), shapes


def _as_array(value: Any, path: str) -> Array:
    if isinstance(value, SparseTensor | RaggedTensor) or value is None:
        raise DataError(
            f"{path} is {type(value).__name__}, but has to be an array in each element."
        )
    if isinstance(value, np.ndarray) and not is_subclass_array(value):
        return np.asarray(unmasked(value, path))
    column = columnize([value], plain=True)
    _refuse_instances(column, path)
    try:
        array: Array = stack_one(column, path).to_list()[0][0, ...]
    except DataError:
        raise DataError(
            f"{path} is a list whose items differ in shape or kind. In a map, make it one array "
            "or, for ragged_batch, a RaggedTensor."
        ) from None
    return array


def _refuse_instances(column: Column, path: str) -> None:
    while isinstance(column, Lists):
        column = column.flat
    if isinstance(column, Instances):
        raise DataError(
            f"{path} holds a {column.class_reference.resolved_class.__name__}, whose class would "
            f"be lost in the joined array. {CONVERSION_REMEDY}"
        )


def _by_leaf(
    column: Column, settings: tuple[Any, ...], path: str, join: Callable[..., Column]
) -> Column:
    """`join(leaf column, path, *its settings)`. A setting is a nest, or one value for all."""
    if isinstance(column, Instances):
        return join_instances(column, path, lambda data: join(data, path, *settings))
    found = children_of(column, path)
    if found is None:
        return (
            stack_one(column, path) if isinstance(column, Nones) else join(column, path, *settings)
        )
    container, children = found
    parts = _by_key(container, children, settings, path)
    return Struct(container, [_by_leaf(*part, join) for part in parts], 1)


def _by_key(
    container: Container, children: Sequence[Column], settings: tuple[Any, ...], path: str
) -> Iterator[tuple[Column, tuple[Any, ...], str]]:
    by_key = []
    for setting in settings:
        theirs = container_of(setting)
        if theirs and not container.matches(theirs):
            raise DataError(f"{path} is {container}, but its padding is given as {theirs}.")
        by_key.append(container.children(setting) if theirs else [setting] * len(children))
    for key, child, *own in zip(container.keys, children, *by_key, strict=True):
        yield child, tuple(own), path + container.step(key)


def _join_runs(
    column: Column, sizes: Ints, settings: tuple[Any, ...], join: Callable[..., Column],
    join_vectors: Callable[..., Column | None],
) -> Stacked:  # fmt: skip
    """Numbers and vectors are joined for a whole block at once, and the rest batch by batch."""

    def each(column: Column, settings: tuple[Any, ...], path: str) -> Stacked:
        return each_run(column, sizes, lambda rows: _by_leaf(rows, settings, path, join))

    def all_(column: Column, settings: tuple[Any, ...], path: str) -> Column:
        if isinstance(column, Struct) and not column.container.is_tensor:
            parts = _by_key(column.container, column.children, settings, path)
            return Struct(column.container, [all_(*part) for part in parts], len(sizes))
        if _is_vectors(column, sizes):
            joined = join_vectors(*flatten(column, path, None), sizes, path, *settings)
            if joined is not None:
                return joined
        joined, errors = each(column, settings, path)
        if errors:
            raise errors.popitem()[1]
        return joined

    column = settle(column, plain=True)
    if len(sizes) > 1 and sizes.all():
        with suppress(DataError):  # Which batches it spoils is found out one by one.
            return all_(column, settings, "element"), {}
    return each(column, settings, "element")


def _is_vectors(column: Column, sizes: Ints) -> bool:
    """Or numbers. A batch of empty lists would have a dtype of its own."""
    if isinstance(column, Arrays):
        return not column.objects and isinstance(column.flat, Dense) and column.shapes.shape[1] == 1
    if isinstance(column, Lists) and isinstance(column.flat, Dense):
        filled = np.add.reduceat(column.lengths, offsets_of(sizes)[:-1]).all()
        return len(column.flat.shape) == 1 and bool(filled)
    return isinstance(column, Dense) and len(column.shape) <= 2


def pad_runs(
    column: Column, sizes: Ints, shapes: Any, values: Any, unknown: int | None = None
) -> Stacked:
    """A dimension with no size in `shapes` gets `unknown`, or else the largest in the batch."""
    return _join_runs(column, sizes, (shapes, values, unknown), _pad_leaf, _pad_vectors)


def _pad_vectors(
    items: Array, shapes: Ints, sizes: Ints, path: str, shape: Any, value: Any, unknown: int | None
) -> Column:
    filler = _filler(value, items, path)
    _target(shape, shapes.max(axis=0).tolist(), unknown, path)
    if not shapes.shape[1]:
        return Arrays.of(Dense(items), sizes[:, None])
    lengths, (least,) = shapes[:, 0], _target(shape, [0], unknown, path)
    widths = np.maximum(np.maximum.reduceat(lengths, offsets_of(sizes)[:-1]), least)
    runs = np.column_stack([lengths, np.repeat(widths, sizes) - lengths]).ravel()
    out = np.full(runs.sum(), filler, items.dtype)
    out[np.repeat(np.tile([True, False], len(lengths)), runs)] = items
    return Arrays.of(Dense(out), np.column_stack([sizes, widths]))


def _pad_leaf(column: Column, path: str, shape: Any, value: Any, unknown: int | None) -> Column:
    textual = isinstance(value, str | bytes)
    items, shapes = flatten(column, path, object if textual else np.asarray(value or 0).dtype)
    largest = shapes.max(axis=0).tolist()
    target = _target(shape, largest, unknown, path)
    out = np.full((len(shapes), *target), _filler(value, items, path), items.dtype)
    inside = np.ones(out.shape, bool) if not target else True
    for axis, size in enumerate(target):
        along = np.arange(size) < shapes[:, axis, None]
        inside = inside & np.expand_dims(
            along, tuple(1 + each for each in range(len(target)) if each != axis)
        )
    out[inside] = items
    return columnize([out], plain=True)


def _target(shape: Any, largest: list[int], unknown: int | None, path: str) -> list[int]:
    sizes = (
        [None] * len(largest) if shape is None else np.atleast_1d(np.array(shape, object)).tolist()
    )
    if len(sizes) != len(largest):
        raise DataError(f"{path} has rank {len(largest)}, but its padded shape is {sizes}.")
    target = [
        size if size not in (None, -1) else most if unknown is None else unknown
        for size, most in zip(sizes, largest, strict=True)
    ]
    if any(most > size for size, most in zip(target, largest, strict=True)):
        raise DataError(
            f"{path} reaches the shape {tuple(largest)}, which does not fit in {tuple(target)}. "
            "Pad to a larger shape, or cut it in a map."
        )
    return target


def _filler(value: Any, items: Array, path: str) -> Any:
    if items.dtype == object:
        first = next((item for item in items if item is not None), b"")
        if not isinstance(first, bytes | str):
            default = 0 if isinstance(first, int | float | np.number) else None
            return object_array([default if value is None else value])[0, ...]
        text = str if isinstance(first, str) else bytes
        if value is not None and not isinstance(value, bytes | str):
            raise DataError(f"{path} is text, which cannot be padded with {value!r}.")
        if value is not None and not isinstance(value, text) and len(items):
            value = value.encode() if isinstance(value, str) else value.decode()
        return object_array([text() if value is None else value])[0, ...]
    return np.zeros((), items.dtype) if value is None else as_item(value, items.dtype, path)


def as_item(value: Any, dtype: np.dtype[Any], path: str) -> Array:
    """The scalar as `dtype`, which has to hold it."""
    given = np.asarray(value)
    if not given.ndim and (given.dtype.kind in "SU") == (dtype.kind in "SU"):
        with np.errstate(invalid="ignore"):
            cast = given.astype(dtype)
        if dtype.kind not in "iub" or cast == given:
            return cast
    raise DataError(f"{path} is of {dtype}, which cannot hold {value!r}.")


def ragged_runs(column: Column, sizes: Ints, ranks: Any, splits_dtype: Any) -> Stacked:
    """`ranks` counts each leaf's varying dimensions; `None`: all."""
    return _join_runs(column, sizes, (ranks, splits_dtype), _ragged_leaf, _ragged_vectors)


def _ragged_vectors(
    items: Array, shapes: Ints, sizes: Ints, path: str, rank: int | None, splits_dtype: Any
) -> Column | None:
    if not shapes.shape[1] and not rank:
        return Arrays.of(Dense(items), sizes[:, None])
    if not shapes.shape[1] or rank not in (None, 1):
        return None
    values = Arrays.of(Dense(items), np.add.reduceat(shapes, offsets_of(sizes)[:-1]))
    splits = row_splits(shapes[:, 0], sizes, splits_dtype)
    return Struct(Container("ragged", ("values", "row_splits")), [values, splits], len(sizes))


def _ragged_leaf(column: Column, path: str, rank: int | None, splits_dtype: Any) -> Column:
    tensors = isinstance(column.take(np.arange(1)).to_list()[0], SparseTensor | RaggedTensor)
    if tensors or rank == 0:
        return stack_one(column, path)
    items, shapes = flatten(column, path, np.float64)
    rank = shapes.shape[1] if rank is None else rank
    if not rank:
        return stack_one(column, path)
    values: Any = items.reshape(int(shapes[:, :rank].prod(axis=1).sum()), *shapes[0, rank:])
    for axis in reversed(range(rank)):
        lengths = np.repeat(shapes[:, axis], shapes[:, :axis].prod(axis=1))
        values = RaggedTensor(values, offsets_of(lengths).astype(splits_dtype))
    return columnize([values], plain=True)
