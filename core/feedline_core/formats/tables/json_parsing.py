"""Parses JSON lines. The standard library defines the result; Arrow runs where it agrees."""

import json
import re
from typing import Any

import numpy as np

from feedline_core.blocks.segments import Text
from feedline_core.extras import require
from feedline_core.formats.tables.arrow import MAX_DEPTH, ArrowArray, numpy_of, pa
from feedline_core.formats.tables.rows import excerpt

arrow_json = require("pyarrow.json", "tables")

_STRINGS = re.compile(r'"(?:[^"\\]++|\\.)*+"?')
_DEPTH_CHANGES = np.zeros(256, np.int8)
_DEPTH_CHANGES[list(b"[{]}")] = 1, 1, -1, -1
_ADVICE = "JSON Lines has one whole object on each line."
_decode = json.JSONDecoder().decode


def parse_objects(lines: Text) -> tuple[list[dict[str, Any]], list[int], dict[int, str]]:
    """The objects, the lines that they are on, and what is wrong with other lines."""
    objects, places, faults = [], [], {}
    opens = np.flatnonzero(lines.data | 0x20 == ord("{"))  # That bit alone tells [ from {.
    counts = np.searchsorted(opens, lines.stops) - np.searchsorted(opens, lines.starts)
    for at, (line, count) in enumerate(zip(lines.to_list(), counts.tolist(), strict=True)):
        if count > MAX_DEPTH and _is_too_deep(line):
            faults[at] = f"it is nested more than {MAX_DEPTH} levels deep."
            continue
        try:
            value = _decode(line)
        except ValueError as error:
            if line.strip():
                reason = str(error).replace("line 1 ", "").partition(" (char")[0]
                faults[at] = f"it is not valid JSON ({reason}): {excerpt(line)}. {_ADVICE}"
            continue
        if type(value) is dict:
            objects.append(value)
            places.append(at)
        else:
            faults[at] = f"{excerpt(line)} is not an object. {_ADVICE}"
    return objects, places, faults


def _is_too_deep(line: str) -> bool:
    structure = np.frombuffer(_STRINGS.sub("", line).encode(), np.uint8)
    return bool(_DEPTH_CHANGES[structure].cumsum().max(initial=0) > MAX_DEPTH)


def parse_table(lines: Text, schema: Any) -> Any:
    """The lines as an Arrow table, or `None` unless that is sure to equal their objects."""
    filled = lines.lengths > 0
    data, starts, stops = lines.data, lines.starts[filled], lines.stops[filled]
    # Arrow ignores line ends. But no value holds "}{", so given this, no object spans lines.
    if not len(starts) or ((data[starts] != ord("{")) | (data[stops - 1] != ord("}"))).any():
        return None
    text = data[starts[0] : stops[-1]]
    try:
        table = arrow_json.read_json(
            pa.BufferReader(pa.py_buffer(text)),
            arrow_json.ReadOptions(use_threads=False, block_size=len(text) + 1),
            arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
        )
        table.validate(full=True)
    except pa.ArrowException:
        return None
    exact = all(_is_exact(chunk) for column in table.columns for chunk in column.chunks)
    return table if exact and len(table) == len(starts) else None


def _is_exact(array: ArrowArray) -> bool:
    """Arrow rounds large whole numbers, and has its own readings of -0 and Inf."""
    if pa.types.is_list(array.type):
        return _is_exact(array.flatten())
    if not pa.types.is_floating(array.type):
        return True
    values = numpy_of(array.drop_null())
    return bool((np.abs(values) < 2.0**53).all() and not np.signbit(values[values == 0]).any())
