"""Sorts Python values into columns. `to_list` on the result gives equal values back."""

import itertools
import operator
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

from feedline_core.arrays import offsets_of
from feedline_core.blocks.columns import (
    LARGE_ROW_BYTES,
    Column,
    Dense,
    Mixed,
    Nones,
    Objects,
    Struct,
    Values,
)
from feedline_core.blocks.instances import (
    ClassReference,
    InstanceParts,
    Instances,
    decompose_instance,
)
from feedline_core.blocks.segments import Arrays, Lists, Text
from feedline_core.nest import container_of, get_class_name
from feedline_core.subclasses import is_subclass_array
from feedline_core.torch_tensors import convert_to_numpy, is_base_tensor, is_dense_on_cpu

_NUMBERS = {int: np.int64, float: np.float64, bool: np.bool_, complex: np.complex128}
_NUMPY_NUMBERS = frozenset(np.dtype(code).type for code in "?bBhHiIlLqQefdFD")
_KEY_TYPES = frozenset({str, int, bytes, bool, float, type(None), np.str_})
_shape_of = operator.attrgetter("shape")
_dtype_of = operator.attrgetter("dtype")
_get_instance_class = operator.attrgetter("cls")


def settle(column: Column, *, plain: bool = False) -> Column:
    """The column with no `Values` left in it.

    `plain` also turns what a consumer should get as an array or a mapping, such as a torch
    tensor, into one. Between two functions those stay what they are. An instance of a tensor or
    array subclass keeps its class and attributes either way.
    """
    if isinstance(column, Struct):
        children = [settle(child, plain=plain) for child in column.children]
        return Struct(column.container, children, len(column))
    if isinstance(column, Values) or (plain and column.has_objects):
        return columnize(column.to_list(), plain=plain)
    return column


def columnize(values: list[Any], *, plain: bool = False) -> Column:
    types = set(map(type, values))
    if len(types) != 1:
        return _by(type, values, plain) if values else Nones(0)
    cls = types.pop()
    if cls in _NUMBERS:
        try:
            return Dense(np.fromiter(values, _NUMBERS[cls], len(values)), form="python")
        except OverflowError:
            return Text.of([b"%x" % value for value in values], "int")
    if cls is str or cls is np.str_:
        return Text.of(values, "str")
    if cls is bytes or cls is np.bytes_:
        return Text.of(values, "bytes")
    if cls is np.ndarray or cls is np.memmap:
        return _arrays(values, plain)
    if cls in _NUMPY_NUMBERS:  # Joining their buffers takes a fifth of the time of `np.array`.
        return Dense(np.frombuffer(bytearray().join(values), cls))
    if issubclass(cls, np.generic):
        if cls in (np.void, np.datetime64, np.timedelta64) and not _alike(_dtype_of, values):
            return _by(_dtype_of, values, plain)
        if not values[0].dtype.hasobject:
            return Dense(np.array(values, values[0].dtype))
    if values[0] is None:
        return Nones(len(values))
    if cls is list:
        offsets = offsets_of(np.fromiter(map(len, values), np.int64, len(values)))
        items = list(itertools.chain.from_iterable(values))
        return Lists(columnize(items, plain=plain), offsets[:-1], offsets[1:])
    if plain and is_base_tensor(values[0]) and all(map(is_dense_on_cpu, values)):
        return _arrays([convert_to_numpy(value) for value in values], plain)
    if plain and all(map(is_subclass_array, values)):
        return _build_instances(list(map(decompose_instance, values)))
    if cls is InstanceParts:
        return _build_instances(values)
    if plain and cls in (bytearray, memoryview):
        return Text.of([bytes(value) for value in values], "bytes")
    return _containers(cls, values, plain)


def _alike(trait: Callable[[Any], Hashable], values: list[Any]) -> bool:
    return len(set(map(trait, values))) == 1


def _by(trait: Callable[[Any], Hashable], values: list[Any], plain: bool) -> Column:
    """A column for each group of values that share the trait."""
    tag_of: dict[Hashable, int] = {}
    tags = [tag_of.setdefault(found, len(tag_of)) for found in map(trait, values)]
    groups: list[list[Any]] = [[] for _ in tag_of]
    for tag, value in zip(tags, values, strict=True):
        groups[tag].append(value)
    return Mixed([columnize(group, plain=plain) for group in groups], np.array(tags))


def _arrays(values: list[Any], plain: bool) -> Column:
    if not _alike(_dtype_of, values):
        return _by(_dtype_of, values, plain)
    first = values[0]
    if plain and first.dtype.kind == "T":
        return _arrays([value.astype(object) for value in values], plain)
    objects = first.dtype == object
    if first.dtype.hasobject and not objects:
        return Objects(values)
    shapes = list(map(_shape_of, values))
    if not objects and len(set(shapes)) == 1:
        if not first.ndim:
            return Dense(np.array(values, first.dtype), form="array")
        if first.nbytes >= LARGE_ROW_BYTES:
            return Dense(values)
        rows = np.empty((len(values), *first.shape), first.dtype)
        np.concatenate(values, out=rows.reshape(len(values) * len(first), *first.shape[1:]))
        return Dense(rows)
    if not _alike(len, shapes):
        return _by(np.ndim, values, plain)
    items = np.concatenate(values, axis=None, dtype=first.dtype)
    flat = columnize(items.tolist(), plain=plain) if objects else Dense(items)
    return Arrays.of(flat, np.array(shapes, np.int64).reshape(len(values), first.ndim), objects)


def _build_instances(rows: list[InstanceParts]) -> Column:
    if not _alike(_get_instance_class, rows):
        return _by(_get_instance_class, rows, plain=False)
    cls = rows[0].cls
    return Instances(
        ClassReference(get_class_name(cls), known_class=cls),
        data=columnize([row.data for row in rows], plain=True),
        # Attributes keep their exact types, which `plain` would convert.
        attributes=columnize([row.attributes for row in rows]),
    )


def _containers(cls: type, values: list[Any], plain: bool) -> Column:
    container = container_of(values[0], tensors=True)
    # A class of the user's own may hold more than its items, which only a pickle keeps.
    exact = cls in (tuple, dict, OrderedDict) or hasattr(cls, "_fields")
    if container is None or not (plain or exact or container.is_tensor):
        return Objects(values)
    if container.is_tensor:
        rows: list[Any] = [container.children(value) for value in values]
    elif issubclass(cls, Mapping):
        if not _alike(tuple, values):
            return _by(tuple, values, plain)
        if not all(map(_is_plain_key, container.keys)):
            return Objects(values)
        rows = [value.values() for value in values]
    elif _alike(len, values):
        rows = values
    else:
        return _by(len, values, plain)
    children = [columnize(list(child), plain=plain) for child in zip(*rows, strict=True)]
    return Struct(container, children, len(values))


def _is_plain_key(key: Any) -> bool:
    if type(key) is tuple:
        return all(map(_is_plain_key, key))
    return type(key) in _KEY_TYPES or isinstance(key, np.integer)
