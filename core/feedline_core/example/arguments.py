"""Checks the arguments of features. The caller adds the feature's name to each error."""

import math
import operator
from typing import Any

import numpy as np

from feedline_core.arrays import Array, object_array
from feedline_core.errors import InvalidArgumentError, InvalidTypeError
from feedline_core.example.slots import BYTES, FLOATS, KINDS, Kind

# A protobuf message is smaller than 2 GiB, and a value takes at least a byte.
_MAX_VALUES = 2**31 - 1


def dtype_of(dtype: Any) -> np.dtype[Any] | None:
    try:
        return None if dtype is None else np.dtype(dtype)
    except TypeError, ValueError:
        return None


def kind_of(dtype: Any) -> Kind:
    found = dtype_of(dtype)
    for kind in KINDS:
        if found is not None and found == kind.dtype:
            return kind
    raise InvalidTypeError(
        f"dtype must be np.int64, np.float32 or bytes, which are all that an Example holds; got "
        f"{dtype!r}. Convert the result in a map."
    )


def key_of(key: Any, argument: str) -> str:
    if not isinstance(key, str) or not key:
        raise InvalidTypeError(f"{argument} must be a str that is not empty; got {key!r}.")
    return key


def sizes_of(sizes: Any, argument: str, least: int = 0, advice: str = "") -> tuple[int, ...]:
    """Some whole numbers, or one, as a tuple."""
    try:
        found = tuple(map(operator.index, sizes if np.iterable(sizes) else [sizes]))
    except TypeError:
        found = None
    if found is None or any(not least <= size < 2**63 for size in found):
        raise InvalidArgumentError(
            f"{argument} must hold whole numbers of at least {least}; got {sizes!r}.{advice}"
        )
    return found


def shape_of(shape: Any, argument: str, advice: str = "") -> tuple[int, ...]:
    found = sizes_of(shape, argument, 1, advice)
    if math.prod(found) > _MAX_VALUES:
        raise InvalidArgumentError(f"{argument} {found} has more values than an Example can hold.")
    return found


def default_of(value: Any, kind: Kind, shape: tuple[int, ...]) -> Array:
    """The value as a vector. As in TensorFlow, it is reshaped but never broadcast."""
    vector = _strings(value) if kind == BYTES else _numbers(value, kind)
    if vector is None:
        raise InvalidTypeError(f"default_value {value!r} cannot be read as {kind.name}.")
    if vector.size != math.prod(shape):
        raise InvalidArgumentError(
            f"default_value must have {math.prod(shape)} values, to fill shape {shape}; "
            f"got {vector.size}."
        )
    return vector


def _strings(value: Any) -> Array | None:
    items = np.array(value, object).ravel().tolist()
    if not all(isinstance(item, bytes | str) for item in items):
        return None
    return object_array([item.encode() if isinstance(item, str) else item for item in items])


def _numbers(value: Any, kind: Kind) -> Array | None:
    try:
        given = np.ravel(value)
    except ValueError:  # Lists of several lengths.
        return None
    if given.dtype.kind not in "biuf":
        return None
    with np.errstate(invalid="ignore", over="ignore"):
        vector = given.astype(kind.dtype)
    if kind == FLOATS:
        return vector
    # TensorFlow takes an array of whole floats, such as `np.zeros(3)`, but no Python float.
    convertible = given.dtype.kind != "f" or isinstance(value, np.ndarray)
    return vector if convertible and np.array_equal(vector, given) else None
