"""Finds the numbers in an element, which are all that a framework can hold."""

from collections.abc import Callable
from typing import Any

import numpy as np

from feedline_core.arrays import Array
from feedline_core.blocks.stack import unmasked
from feedline_core.nest import container_of
from feedline_core.subclasses import get_numpy_array, is_subclass_array, replace_data

Mover = Callable[[Any], Any]

_SCALARS = (np.generic, int, float, complex)


def is_numeric(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biufc" or dtype.type.__module__ == "ml_dtypes"


def on_numbers(convert: Callable[[Array], Any], *, keep_tensor_classes: bool = False) -> Mover:
    """Converts each numeric array and scalar. In a list it converts only what is not a scalar.

    Args:
        convert: Converts one `numpy.ndarray`.
        keep_tensor_classes: Whether the result for an instance of a `torch.Tensor` subclass gets
            that instance's class and attributes. `convert` must then return a tensor.

    Returns:
        A function of an element.
    """

    # It runs for every batch, so the usual types come first and build no `Container`.
    def walk(value: Any) -> Any:
        cls = type(value)
        if cls is np.ndarray:
            return convert(value) if is_numeric(value.dtype) else value
        if cls is tuple:
            return tuple(map(walk, value))
        if cls is dict:
            return {key: walk(each) for key, each in value.items()}
        if cls is list:
            return [each if isinstance(each, _SCALARS) else walk(each) for each in value]
        if container := container_of(value):
            return container.build(map(walk, container.children(value)))
        if isinstance(value, (np.ndarray, *_SCALARS)):
            array = np.asarray(unmasked(value, "A leaf of the element"))
            return convert(array) if is_numeric(array.dtype) else value
        if is_subclass_array(value):
            converted = convert(get_numpy_array(value))
            return replace_data(value, converted) if keep_tensor_classes else converted
        return value

    return walk
