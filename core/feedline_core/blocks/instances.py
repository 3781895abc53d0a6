"""A column of array subclass instances, and of the enums and tensors in their attributes.

Such a column is a class, a column of data and a column of attributes. The class reaches a trainer
by name, and is resolved only among the loaded subclasses of a few base classes.
"""

import enum
import pickle
import sys
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from feedline_core.arrays import Ints
from feedline_core.blocks.columns import Column, concat
from feedline_core.decoding import decoding
from feedline_core.errors import SerializationError
from feedline_core.nest import find_loaded_classes, get_class_name
from feedline_core.pickling import dumps
from feedline_core.subclasses import (
    build_instance,
    get_attributes,
    get_numpy_array,
    is_array_subclass,
    is_subclass_array,
)
from feedline_core.torch_tensors import is_base_tensor, is_dense_on_cpu, is_tensor_class

_TORCH_SIZE = "torch:Size"
_TORCH_CLASSES = {"torch:Tensor": "Tensor", _TORCH_SIZE: "Size"}


@dataclass(frozen=True)
class ClassReference:
    """A class, by name. Between workers it also has a pickle, which is loaded on first use."""

    name: str
    known_class: type | None = field(default=None, compare=False)
    pickled_class: bytes | None = field(default=None, compare=False)

    @cached_property
    def resolved_class(self) -> Any:
        """The class. Raises `SerializationError` if it has no pickle and is not loaded."""
        if self.known_class is not None:
            return self.known_class
        if self.pickled_class is not None:
            return pickle.loads(self.pickled_class)
        return _resolve_class(self.name)

    def get_pickle(self) -> bytes | None:
        """Returns a pickle of the class, or `None` if only its name can be sent."""
        if self.known_class is None:
            return self.pickled_class
        try:
            return dumps(self.known_class)
        except Exception:
            return None


def _resolve_class(name: str) -> Any:
    torch = sys.modules.get("torch")
    if torch and name in _TORCH_CLASSES:
        return getattr(torch, _TORCH_CLASSES[name])
    base_classes = (np.ndarray, enum.Enum, *([torch.Tensor] if torch else []))
    for cls in find_loaded_classes(name, base_classes):
        if issubclass(cls, enum.Enum) or is_array_subclass(cls):
            return cls
    module_name, _, class_name = name.partition(":")
    raise SerializationError(
        f"An element holds a {module_name}.{class_name}, but this process has loaded no tensor, "
        f"array or enum class of that name. Import or define {class_name} before iterating, or "
        "convert the value in a map, with x.as_subclass(torch.Tensor) or np.asarray(x)."
    )


@dataclass(slots=True)
class InstanceParts:
    """One row of an `Instances` column."""

    cls: type
    data: Any
    attributes: dict[str, Any]


def decompose_instance(instance: Any) -> InstanceParts:
    """Returns the parts of an array subclass instance. They share its memory."""
    attributes = decompose_attribute(get_attributes(instance))
    return InstanceParts(type(instance), get_numpy_array(instance), attributes)


def decompose_attribute(value: Any) -> Any:
    """Returns `value` with `InstanceParts` for each enum member, tensor and `torch.Size` in it."""
    cls = type(value)
    if cls is dict:
        return {key: decompose_attribute(item) for key, item in value.items()}
    if cls is list or cls is tuple:
        return cls(map(decompose_attribute, value))
    if isinstance(value, enum.Enum):
        # A combination of flags is no named member.
        return InstanceParts(cls, value.value if isinstance(value, enum.Flag) else value.name, {})
    if isinstance(value, tuple) and hasattr(cls, "_fields"):
        return tuple.__new__(cls, map(decompose_attribute, value))
    if isinstance(value, tuple) and get_class_name(cls) == _TORCH_SIZE:
        return InstanceParts(cls, list(value), {})
    if is_subclass_array(value) or (is_base_tensor(value) and is_dense_on_cpu(value)):
        return decompose_instance(value)
    return value


def _compose_instance(cls: Any, data: Any, attributes: dict[str, Any]) -> Any:
    if issubclass(cls, np.ndarray) or is_tensor_class(cls):
        return build_instance(cls, data, attributes)
    if issubclass(cls, enum.Enum) and not issubclass(cls, enum.Flag):
        return cls.__members__[data]
    return cls(data)


class Instances(Column):
    """Instances of one class. Row `i` is built from `data[i]` and the dict `attributes[i]`."""

    def __init__(self, class_reference: ClassReference, data: Column, attributes: Column) -> None:
        self.class_reference = class_reference
        self.data = data
        self.attributes = attributes

    def __len__(self) -> int:
        return len(self.data)

    def take(self, rows: Ints) -> Instances:
        return Instances(self.class_reference, self.data.take(rows), self.attributes.take(rows))

    def to_list(self) -> list[Any]:
        cls = self.class_reference.resolved_class
        rows = zip(self.data.to_list(), self.attributes.to_list(), strict=True)
        with decoding(f"An instance of {self.class_reference.name}"):
            return [_compose_instance(cls, data, attributes) for data, attributes in rows]

    @property
    def nbytes(self) -> int:
        return self.data.nbytes + self.attributes.nbytes

    @property
    def layout(self) -> Hashable:
        return self.class_reference

    @classmethod
    def merge(cls, columns: Sequence[Self]) -> Instances:
        data = concat([column.data for column in columns])
        attributes = concat([column.attributes for column in columns])
        return Instances(columns[0].class_reference, data, attributes)

    @property
    def has_objects(self) -> bool:
        return self.data.has_objects or self.attributes.has_objects
