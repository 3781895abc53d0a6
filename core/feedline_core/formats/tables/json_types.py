"""The types of JSON columns: `bool`, `int`, `float`, `str`, `dict`, `list[T]` and `object`."""

import itertools
import types
from typing import Any, get_args, get_origin

from feedline_core.formats.tables.arrow import pa

type JsonType = Any

_SCALARS = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.large_string()}


class Misfit(Exception):
    pass


def is_json_type(kind: Any) -> bool:
    if get_origin(kind) is list:
        return is_json_type(get_args(kind)[0])
    return kind in (*_SCALARS, dict, list, object)


def name_of(kind: JsonType) -> str:
    return str(kind) if get_origin(kind) else str(kind.__name__)


def type_of(values: list[Any]) -> JsonType:
    """The narrowest type that holds all the values exactly."""
    kinds = _kinds(values)
    if kinds == {list}:
        return types.GenericAlias(list, type_of(_items(values)))
    if kinds == {int, float}:
        return float if all(map(_float_holds, values)) else object
    return kinds.pop() if len(kinds) == 1 else object


def conformed(values: list[Any], kind: JsonType) -> list[Any]:
    """The values as this type: JSON does not tell 1 from 1.0. Raises `Misfit`."""
    if kind is object:
        return values
    kinds = _kinds(values)
    if get_args(kind) and kinds <= {list}:
        items = _items(values)
        if (changed := conformed(items, get_args(kind)[0])) is items:
            return values
        rest = iter(changed)
        return [value and list(itertools.islice(rest, len(value))) for value in values]
    if kinds <= {kind}:
        return values
    if kind in (int, float) and kinds <= {int, float}:
        try:
            changed = [None if value is None else kind(value) for value in values]
        except OverflowError, ValueError:
            raise Misfit from None
        # Lists compare by identity first, so a NaN equals itself here.
        if changed == values:
            return changed
    raise Misfit


def arrow_type(kind: JsonType) -> Any:
    """`None` if Arrow would change the values: it gives objects each other's keys."""
    if get_args(kind):
        item = arrow_type(get_args(kind)[0])
        return None if item is None else pa.list_(item)
    return _SCALARS.get(kind)


def _kinds(values: list[Any]) -> set[type]:
    return set(map(type, values)) - {types.NoneType}


def _items(lists: list[Any]) -> list[Any]:
    return list(itertools.chain.from_iterable(filter(None, lists)))


def _float_holds(value: Any) -> bool:
    return type(value) is not int or (value.bit_length() < 1024 and float(value) == value)
