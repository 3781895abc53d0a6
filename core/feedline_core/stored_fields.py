"""The names under which an op's fields are stored in graphs and checkpoints.

Each field declares `metadata={"key": ...}`. The key is part of the stored formats and never
changes; the Python identifier may. A field that was added after a release also declares
`"absent"`: the value that a graph stored without it implies.
"""

import dataclasses
from typing import Any

from feedline_core.graph import Blob, Op

_fields_by_class: dict[type[Op], dict[str, dataclasses.Field[Any]]] = {}


def get_stored_fields(op_class: type[Op]) -> dict[str, dataclasses.Field[Any]]:
    """Returns the fields of `op_class` by their stored keys, in declaration order."""
    if op_class not in _fields_by_class:
        fields = dataclasses.fields(op_class)  # type: ignore[arg-type]
        _fields_by_class[op_class] = {field.metadata["key"]: field for field in fields}
    return _fields_by_class[op_class]


def get_stored_values(op: Op, *, compared_only: bool = False) -> dict[str, Any]:
    """Returns the op's values by their stored keys.

    With `compared_only`, it omits the fields that do not take part in comparisons.
    """
    return {
        key: getattr(op, field.name)
        for key, field in get_stored_fields(type(op)).items()
        if field.compare or not compared_only
    }


def list_blobs(op: Op) -> list[Blob[Any]]:
    """Returns the op's blobs, in declaration order."""
    return [value for value in get_stored_values(op).values() if isinstance(value, Blob)]


def build_op(op_class: type[Op], stored_values: dict[str, Any]) -> Op:
    """Builds an op from values by their stored keys. Raises `KeyError` for an unknown key."""
    fields = get_stored_fields(op_class)
    arguments = {
        field.name: field.metadata["absent"]
        for field in fields.values()
        if "absent" in field.metadata
    }
    arguments |= {fields[key].name: value for key, value in stored_values.items()}
    return op_class(**arguments)
