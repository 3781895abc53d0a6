"""Finds the serialized records in a column, whatever made it."""

from typing import Any

import numpy as np

from feedline_core.arrays import Ints
from feedline_core.blocks.columns import Column
from feedline_core.blocks.infer import settle
from feedline_core.blocks.segments import Arrays, Lists, Text
from feedline_core.errors import DataError
from feedline_core.example.elements import Elements
from feedline_core.nest import container_of

WANTED = "parse_example takes a serialized record (bytes), or a vector of them"


def find_records(column: Column) -> tuple[list[tuple[Ints, Elements]], dict[int, DataError]]:
    """Groups of rows that can be parsed together, and apart from them the rows with no records."""
    column = settle(column, plain=True)
    if (elements := _as_elements(column)) is not None:
        return [(np.arange(len(column)), elements)], {}
    singles: dict[int, list[bytes]] = {}
    batches: dict[int, list[bytes]] = {}
    errors = {}
    for row, value in enumerate(column.to_list()):
        plain = value.tolist() if isinstance(value, np.ndarray) else value
        items = plain if isinstance(plain, list) else [plain]
        if all(isinstance(item, bytes) for item in items):
            (batches if items is plain else singles)[row] = items
        else:
            errors[row] = DataError(f"{WANTED}; got {_describe(value)}.")
    groups = [_group(rows, rows is batches) for rows in (singles, batches) if rows]
    return groups, errors


def _as_elements(column: Column) -> Elements | None:
    if isinstance(column, Text) and column.form == "bytes":
        return Elements(column, np.ones(len(column), np.int64), batched=False)
    if isinstance(column, Lists) or (isinstance(column, Arrays) and column.shapes.shape[1] == 1):
        flat = column.flat
        if isinstance(flat, Text) and flat.form == "bytes":
            records = column.packed()
            assert isinstance(records, Text)
            return Elements(records, column.lengths, batched=True)
    return None


def _group(rows: dict[int, list[bytes]], batched: bool) -> tuple[Ints, Elements]:
    records = Text.of([record for items in rows.values() for record in items], "bytes")
    sizes = np.array([len(items) for items in rows.values()])
    return np.array(list(rows)), Elements(records, sizes, batched)


def _describe(value: Any) -> str:
    if isinstance(value, np.ndarray):
        first = value.flat[0] if value.size else None
        return f"an array of {type(first).__name__} with shape {value.shape}"
    if container := container_of(value):
        return f"{container}. Pick the records out of it with a map"
    return f"a value of type {type(value).__name__}"
