"""Recognizes torch tensors without importing torch, and converts them to and from NumPy."""

import sys
from typing import Any

import numpy as np

from feedline_core.arrays import Array
from feedline_core.errors import DataError
from feedline_core.extras import require


def is_tensor_class(cls: type) -> bool:
    """Returns whether `cls` is `torch.Tensor` or a subclass of it."""
    return issubclass(cls, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_base_tensor(value: Any) -> bool:
    """Returns whether the class of `value` is exactly `torch.Tensor`."""
    return type(value) is getattr(sys.modules.get("torch"), "Tensor", None)


def is_dense_on_cpu(tensor: Any) -> bool:
    """Returns whether `convert_to_numpy` supports the device and the layout of `tensor`."""
    return bool(tensor.device.type == "cpu" and str(tensor.layout) == "torch.strided")


def convert_to_numpy(tensor: Any) -> Any:
    """Returns an array that shares the memory of a dense CPU tensor."""
    if str(tensor.dtype) != "torch.bfloat16":
        return tensor.numpy(force=True)
    bits = tensor.detach().view(sys.modules["torch"].int16).numpy()
    return bits.view(require("ml_dtypes", "bfloat16").bfloat16)


def convert_to_torch(array: Array) -> Any:
    """Returns a tensor that shares the memory of `array` if it can. Torch must be imported."""
    torch = sys.modules["torch"]
    try:
        return torch.from_numpy(array)
    except TypeError:
        # NumPy has no bfloat16 or float8 of its own, so their bits cross as integers.
        dtype = getattr(torch, array.dtype.name, None)
        if not isinstance(dtype, torch.dtype):
            raise DataError(f"Torch has no dtype for {array.dtype}. Cast it in a map.") from None
        return convert_to_torch(array.view(f"i{array.itemsize}")).view(dtype)
    except ValueError:  # Torch has no negative strides and no other byte order.
        return torch.from_numpy(np.array(array, array.dtype.newbyteorder("="), order="C"))
