"""Arrow's arrays as columns. What a value becomes never depends on the rows beside it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline_core.arrays import Array, offsets_of
from feedline_core.blocks.columns import Column, Dense, Mixed, Nones, Struct
from feedline_core.blocks.segments import Arrays, Lists, Text
from feedline_core.extras import require
from feedline_core.nest import Container

pa = require("pyarrow", "tables")
pc = require("pyarrow.compute", "tables")

type ArrowArray = Any

# Blocks are walked by recursion, and so is their header on the wire.
MAX_DEPTH = 64
# Python's own numbers batch back to these.
_PYTHON_DTYPES = tuple(map(np.dtype, (np.int64, np.float64, np.bool_)))


def rows_of(names: Sequence[str], columns: Sequence[Column], length: int) -> Column:
    return Struct(Container("dict", tuple(names)), columns, length)


def either(mask: Array, chosen: Column, others: Column) -> Column:
    """The rows of `chosen` where the mask is set, and those of `others` between them."""
    if not len(chosen) or not len(others):
        return chosen if len(chosen) else others
    return Mixed([others, chosen], mask.astype(np.int64))


def numpy_of(array: ArrowArray) -> Array:
    """Read-only, if it is Arrow's own memory."""
    return array.to_numpy(zero_copy_only=False)  # type: ignore[no-any-return]


def columns_of(table: Any) -> list[ArrowArray]:
    return [
        each.chunk(0) if each.num_chunks == 1 else each.combine_chunks() for each in table.columns
    ]


def bytes_of(text: ArrowArray) -> Text:
    """The strings of an array as bytes, with no copy. A null has none."""
    text = text.cast(pa.large_binary())
    _, offsets, data = text.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(text) + 1, text.offset * 8)
    return Text.within(data or b"", bounds[:-1], bounds[1:], "bytes")


def column_of(array: ArrowArray, *, arrays: bool = False) -> Column:
    """With `arrays`, a list of numbers that holds no null is an array."""
    kind, types = array.type, pa.types
    if isinstance(kind, pa.BaseExtensionType):
        return column_of(array.storage, arrays=arrays)
    if types.is_dictionary(kind):
        return column_of(array.dictionary_decode(), arrays=arrays)
    if array.null_count == len(array):
        return Nones(len(array))
    if array.null_count:
        present = column_of(array.drop_null(), arrays=arrays)
        return either(numpy_of(array.is_null()), Nones(array.null_count), present)
    if types.is_struct(kind):
        children = [column_of(child, arrays=arrays) for child in array.flatten()]
        return rows_of([field.name for field in kind], children, len(array))
    if types.is_map(kind):
        pairs = pa.list_(pa.struct([("key", kind.key_type), ("value", kind.item_type)]))
        return _lists(array.cast(pairs), arrays)
    if types.is_nested(kind):
        return _lists(array, arrays)
    if types.is_time(kind):
        ticks = numpy_of(array.view(f"int{kind.bit_width}"))
        return Dense(ticks.astype(f"timedelta64[{kind.unit}]"))
    if types.is_primitive(kind):
        values = numpy_of(array).copy()  # A batch of them has to be writable.
        return Dense(values, form="python" if values.dtype in _PYTHON_DTYPES else "numpy")
    if types.is_decimal(kind):
        return column_of(array.cast(pa.large_string()))
    text = bytes_of(array)
    if kind in (pa.string(), pa.large_string(), pa.string_view()):
        text.form = "str"
    return text


def _lists(array: ArrowArray, arrays: bool) -> Column:
    items = array.flatten()
    lengths = numpy_of(pc.list_value_length(array)).astype(np.int64)
    offsets = offsets_of(lengths)
    if not arrays or not (pa.types.is_integer(items.type) or pa.types.is_floating(items.type)):
        return Lists(column_of(items, arrays=arrays), offsets[:-1], offsets[1:])
    if not items.null_count:
        return Arrays.of(Dense(numpy_of(items).copy()), lengths[:, None])
    with_nulls = np.diff(offsets_of(numpy_of(items.is_null()))[offsets]) > 0
    lists = _lists(array.filter(with_nulls), False)
    return either(with_nulls, lists, _lists(array.filter(~with_nulls), True))
