"""Copies that cut a value loose from whoever else may hold it.

A function may return a buffer that it reuses, or an item of a list that the user keeps. Elements
wait in blocks, and whoever gets one may change it, so each is copied as it enters the engine.
"""

import copy
from typing import Any

import numpy as np

from feedline_core.subclasses import (
    build_instance,
    get_attributes,
    get_base_array,
    is_array_subclass,
)
from feedline_core.tensors import RaggedTensor, SparseTensor
from feedline_core.torch_tensors import is_tensor_class

IMMUTABLE = frozenset({int, float, complex, bool, str, bytes, type(None)}) | (
    frozenset(np.sctypeDict.values()) - {np.void, np.object_}
)
# Those of a copy, with one dimension and with more: writable, in C's order, and not a view.
OWN_FLAGS = np.empty(2).flags.num, np.empty((2, 2)).flags.num


def own(value: Any) -> Any:
    cls = type(value)
    if cls in IMMUTABLE:
        return value
    if cls is np.ndarray and not value.dtype.hasobject:
        return value.copy()
    if cls is tuple:
        return tuple([item if type(item) in IMMUTABLE else own(item) for item in value])
    if cls is dict:
        if IMMUTABLE.issuperset(map(type, value.values())):
            return value.copy()
        return {key: item if type(item) in IMMUTABLE else own(item) for key, item in value.items()}
    if cls is list:
        if IMMUTABLE.issuperset(map(type, value)):
            return value.copy()
        return [own(item) for item in value]
    if isinstance(value, tuple) and hasattr(cls, "_fields"):
        return tuple.__new__(cls, map(own, value))
    if cls is SparseTensor or cls is RaggedTensor:
        twin = object.__new__(cls)
        vars(twin).update(own(vars(value)))
        return twin
    if is_array_subclass(cls):
        return build_instance(cls, own(get_base_array(value)), own(get_attributes(value)))
    if is_tensor_class(cls):
        return value.detach().clone()  # A deep copy of a row would take its whole storage.
    try:
        return copy.deepcopy(value)
    except Exception:  # An open file, say. Within one stage it may still pass.
        return value


def is_torch_tensor(value: Any) -> bool:
    return is_tensor_class(type(value))
