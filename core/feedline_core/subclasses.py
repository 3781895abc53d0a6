"""Instances of `torch.Tensor` and `numpy.ndarray` subclasses, as their data and their attributes.

The libraries' own copies and pickles lose the class or the attributes of some subclasses. So an
instance is decomposed into a base-class array and a dict, and rebuilt without its constructor.
"""

import sys
import types
from collections.abc import Mapping
from typing import Any

import numpy as np

from feedline_core.torch_tensors import (
    convert_to_numpy,
    convert_to_torch,
    is_dense_on_cpu,
    is_tensor_class,
)

_PICKLE_METHODS = ("__reduce__", "__reduce_ex__", "__getstate__")
_LIBRARY_PACKAGES = ("builtins", "numpy", "torch")


def is_array_subclass(cls: type) -> bool:
    """Returns whether instances of `cls` consist of an array or a tensor, and attributes.

    That excludes the base classes, memory maps, masked arrays, and tensor subclasses that
    define `__torch_dispatch__`, which may have no storage.
    """
    if issubclass(cls, np.ndarray):
        return cls is not np.ndarray and not issubclass(cls, np.memmap | np.ma.MaskedArray)
    if not is_tensor_class(cls):
        return False
    base_class = sys.modules["torch"].Tensor
    dispatch = cls.__torch_dispatch__  # type: ignore[attr-defined]
    return cls is not base_class and dispatch is base_class.__torch_dispatch__


def is_subclass_array(value: Any) -> bool:
    """Returns whether `value` is an array subclass instance whose data NumPy can hold."""
    if not is_array_subclass(type(value)):
        return False
    return isinstance(value, np.ndarray) or is_dense_on_cpu(get_base_array(value))


def get_base_array(instance: Any) -> Any:
    """Returns a view of `instance` as a `numpy.ndarray` or a detached `torch.Tensor`."""
    if isinstance(instance, np.ndarray):
        return np.asarray(instance)
    with sys.modules["torch"]._C.DisableTorchFunctionSubclass():
        return instance.detach()


def get_numpy_array(instance: Any) -> Any:
    """Returns a view of `instance` as a `numpy.ndarray`."""
    data = get_base_array(instance)
    return data if isinstance(data, np.ndarray) else convert_to_numpy(data)


def get_attributes(instance: Any) -> dict[str, Any]:
    """Returns the `__dict__` and slots of `instance`, and `requires_grad` if a leaf has it set."""
    state: Any = object.__getstate__(instance)
    variables, slots = state if isinstance(state, tuple) else (state, {})
    attributes: dict[str, Any] = (variables or {}) | slots
    if not isinstance(instance, np.ndarray):
        with sys.modules["torch"]._C.DisableTorchFunctionSubclass():
            if instance.requires_grad and instance.is_leaf:
                attributes["requires_grad"] = True
    return attributes


def build_instance(cls: Any, data: Any, attributes: Mapping[str, Any]) -> Any:
    """Builds an instance of an array subclass, without calling its constructor.

    Args:
        cls: A subclass of `numpy.ndarray` or `torch.Tensor`.
        data: The array, or for a tensor class the array or tensor, whose memory is shared.
        attributes: A result of `get_attributes`.

    Returns:
        The instance.
    """
    attributes = dict(attributes)
    if issubclass(cls, np.ndarray):
        instance = np.asarray(data).view(type=cls)
    else:
        tensor = data if is_tensor_class(type(data)) else convert_to_torch(np.asarray(data))
        requires_grad = attributes.pop("requires_grad", False)
        instance = sys.modules["torch"].Tensor._make_subclass(cls, tensor, requires_grad)
    for name, value in attributes.items():
        slot = getattr(cls, name, None)
        if isinstance(slot, types.MemberDescriptorType):
            slot.__set__(instance, value)
        else:
            vars(instance)[name] = value
    return instance


def replace_data(instance: Any, data: Any) -> Any:
    """Returns `data` with the class and the attributes of `instance`."""
    return build_instance(type(instance), data, get_attributes(instance))


def needs_instance_reduction(cls: type) -> bool:
    """Returns whether the pickle that `cls` inherits would lose the class or its attributes.

    NumPy's loses the attributes of any subclass, and that of `nn.Parameter` loses a subclass.
    """
    if not is_array_subclass(cls):
        return False
    user_classes = [
        base for base in cls.__mro__ if base.__module__.partition(".")[0] not in _LIBRARY_PACKAGES
    ]
    if not user_classes or any(
        name in vars(base) for base in user_classes for name in _PICKLE_METHODS
    ):
        return False
    return issubclass(cls, np.ndarray) or issubclass(cls, sys.modules["torch"].nn.Parameter)


def reduce_instance(instance: Any) -> tuple[Any, ...]:
    """Returns a pickle reduction that keeps the class and the attributes of `instance`."""
    return build_instance, (type(instance), get_base_array(instance), get_attributes(instance))
