"""Batches of array subclass instances. The rows must agree in class and in every attribute."""

import reprlib
from collections.abc import Callable
from typing import Any

import numpy as np

from feedline_core.blocks.columns import Column, Struct
from feedline_core.blocks.infer import columnize
from feedline_core.blocks.instances import InstanceParts, Instances, decompose_attribute
from feedline_core.errors import DataError
from feedline_core.subclasses import is_subclass_array

CONVERSION_REMEDY = (
    "Batch with a collate_fn, or convert it in a map, with x.as_subclass(torch.Tensor) or "
    "np.asarray(x)."
)


def find_instances(values: list[Any], path: str) -> Instances | None:
    """Returns the rows of one batch as `Instances`, or `None` if none is of an array subclass.

    Raises:
        DataError: The rows differ in class.
    """
    first = next(filter(is_subclass_array, values), None)
    if first is None:
        return None
    for value in values:
        if type(value) is not type(first):
            raise DataError(
                f"{path} has the class {type(first).__name__} in one element and "
                f"{type(value).__name__} in another, but a batch has one. {CONVERSION_REMEDY}"
            )
    column = columnize(values, plain=True)
    return column if isinstance(column, Instances) else None


def join_instances(column: Instances, path: str, join_data: Callable[[Column], Column]) -> Column:
    """Joins all rows into one batch that has their class and attributes.

    Args:
        column: The rows.
        path: Their location in the element, for error messages.
        join_data: Joins a column of arrays into a column of one batch.

    Returns:
        A column of one row.

    Raises:
        DataError: An attribute differs between rows, or the batch cannot have the class.
    """
    cls = column.class_reference.resolved_class
    _check_attributes_agree(column, path)
    data = join_data(column.data)
    if isinstance(data, Struct) or issubclass(cls, np.matrix):
        reason = "a RaggedTensor" if isinstance(data, Struct) else "an array of rank 3"
        raise DataError(
            f"{path} has the class {cls.__name__}, which {reason} cannot keep. {CONVERSION_REMEDY}"
        )
    return Instances(column.class_reference, data, column.attributes.take(np.arange(1)))


def _check_attributes_agree(column: Instances, path: str) -> None:
    first, *others = column.attributes.take(np.arange(len(column))).to_list()
    first_parts = decompose_attribute(first)
    for other in others:
        other_parts = decompose_attribute(other)
        for name in first | other:
            if name in first and name in other and _are_equal(first_parts[name], other_parts[name]):
                continue
            first_text, other_text = (
                reprlib.repr(row[name]) if name in row else "not set" for row in (first, other)
            )
            raise DataError(
                f"{path}.{name} is {first_text} in one element and {other_text} in another, but a "
                f"batch of {column.class_reference.resolved_class.__name__} has one value for "
                f"each attribute. {CONVERSION_REMEDY}"
            )


def _are_equal(left: Any, right: Any) -> bool:
    if isinstance(left, InstanceParts) and isinstance(right, InstanceParts):
        left_state, right_state = (left.data, left.attributes), (right.data, right.attributes)
        return left.cls is right.cls and _are_equal(left_state, right_state)
    # A torch.Size equals the tuple of its items.
    if isinstance(left, InstanceParts) or isinstance(right, InstanceParts):
        parts, other = (left, right) if isinstance(left, InstanceParts) else (right, left)
        return issubclass(parts.cls, tuple) and _are_equal(parts.data, other)
    if isinstance(left, dict) and isinstance(right, dict):
        have_same_keys = left.keys() == right.keys()
        return have_same_keys and all(_are_equal(left[key], right[key]) for key in left)
    if isinstance(left, list | tuple) and isinstance(right, list | tuple):
        return len(left) == len(right) and all(map(_are_equal, left, right, strict=True))
    if isinstance(left, np.ndarray) or isinstance(right, np.ndarray):
        return np.array_equal(left, right, equal_nan=np.asarray(left).dtype.kind in "fc")
    try:
        return bool(left == right or (left != left and right != right))  # NaN equals NaN.
    except Exception:  # A user's `__eq__` may return an array.
        return False
