"""Nests: tuples, namedtuples and mappings of leaves. A list is a leaf."""

import collections
import functools
import shelve
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from feedline_core.errors import InvalidArgumentError
from feedline_core.tensors import RaggedTensor, SparseTensor

_TENSORS: dict[str, Any] = {"sparse": SparseTensor, "ragged": RaggedTensor}


@dataclass(frozen=True)
class Container:
    """One level of a nest, without its contents. It crosses processes by name, not by pickle."""

    kind: str
    keys: tuple[Any, ...]
    type_name: str = ""
    known_type: Any = field(default=None, compare=False)

    @property
    def is_tensor(self) -> bool:
        return self.kind in _TENSORS

    @property
    def is_mapping(self) -> bool:
        return self.kind in ("dict", "mapping")

    def children(self, value: Any) -> Sequence[Any]:
        if self.is_tensor:
            return [getattr(value, key) for key in self.keys]
        return [value[key] for key in self.keys] if self.is_mapping else value

    def build(self, children: Iterable[Any]) -> Any:
        return self.build_each([tuple(children)])[0]

    def build_each(self, rows: Iterable[tuple[Any, ...]]) -> list[Any]:
        if self.kind == "tuple":
            return list(rows)
        if self.is_tensor:
            return [_TENSORS[self.kind](*row) for row in rows]
        if self.kind == "namedtuple":
            cls = self.known_type or _namedtuple_named(self.type_name, self.keys)
            return [tuple.__new__(cls, row) for row in rows]
        keys = self.keys
        dicts = [dict(zip(keys, row)) for row in rows]  # noqa: B905 - `strict` doubles the cost
        if self.kind == "dict":
            return dicts
        try:
            cls = self.known_type or _loaded_mapping_named(self.type_name)
            return [cls(items) for items in dicts]
        except TypeError:  # Not every mapping is made from a dict: defaultdict, for one.
            return dicts

    def matches(self, other: Container | None) -> bool:
        """Whether both hold the same things. The order of a mapping's keys does not count."""
        if other is not None and self.is_mapping and other.is_mapping:
            return set(self.keys) == set(other.keys)
        return self == other

    def step(self, key: Any) -> str:
        return f".{key}" if self.kind == "namedtuple" or self.is_tensor else f"[{key!r}]"

    def __str__(self) -> str:
        if self.kind == "tuple":
            return f"a tuple of {len(self.keys)}"
        if self.is_tensor:
            return f"a {self.kind} tensor"
        return f"a {self.kind} of {list(self.keys)}"


def container_of(value: Any, *, tensors: bool = False) -> Container | None:
    """The value's top level, or `None` for a leaf. `tensors` opens sparse and ragged ones too."""
    cls = type(value)
    if cls is dict:
        return Container("dict", tuple(value))
    if isinstance(value, tuple):
        if hasattr(cls, "_fields"):
            return Container("namedtuple", cls._fields, get_class_name(cls), cls)
        return Container("tuple", tuple(range(len(value))))
    if isinstance(value, Mapping):
        return Container("mapping", tuple(value), get_class_name(cls), cls)
    if tensors and cls is SparseTensor:
        return Container("sparse", ("indices", "values", "dense_shape"))
    if tensors and cls is RaggedTensor:
        return Container("ragged", ("values", "row_splits"))
    return None


def leaves(nest: Any, path: str = "element") -> Iterator[tuple[str, Any]]:
    """Each leaf, with its place."""
    container = container_of(nest)
    if container is None:
        yield path, nest
        return
    for key, child in zip(container.keys, container.children(nest), strict=True):
        yield from leaves(child, path + container.step(key))


def map_leaves(fn: Callable[..., Any], nest: Any, *others: Any, path: str = "element") -> Any:
    """A nest like the first, of `fn(path, leaf, *what the others hold there)`."""
    container = container_of(nest)
    if container is None:
        return fn(path, nest, *others)
    for other in others:
        if not container.matches(found := container_of(other)):
            raise InvalidArgumentError(
                f"{path} should be {container}, but is {found or type(other).__name__}."
            )
    columns = [container.children(each) for each in (nest, *others)]
    return container.build(
        map_leaves(fn, *children, path=path + container.step(key))
        for key, *children in zip(container.keys, *columns, strict=True)
    )


def get_class_name(cls: type) -> str:
    """Returns the name under which `cls` crosses processes."""
    # cloudpickle keeps a class's name but not its qualified name.
    return f"{cls.__module__}:{cls.__name__}"


def find_loaded_classes(name: str, base_classes: tuple[type, ...]) -> Iterator[type]:
    """Yields the loaded subclasses of `base_classes` that have `name`. It imports nothing.

    The one at its module's top level is first. The others follow from the newest, because a
    notebook defines its classes repeatedly.
    """
    module, _, short_name = name.partition(":")
    top_level: Any = vars(sys.modules[module]).get(short_name) if module in sys.modules else None
    is_subclass = isinstance(top_level, type) and issubclass(top_level, base_classes)
    if is_subclass and get_class_name(top_level) == name:
        yield top_level
    candidates: list[type] = list(base_classes)
    for cls in candidates:
        candidates.extend(type.__subclasses__(cls))
    yield from (cls for cls in reversed(candidates) if get_class_name(cls) == name)


def _namedtuple_named(name: str, fields: tuple[str, ...]) -> type:
    for cls in find_loaded_classes(name, (tuple,)):
        if getattr(cls, "_fields", None) == fields:
            return cls
    return _stand_in(name.partition(":")[2], fields)


@functools.cache
def _stand_in(name: str, fields: tuple[str, ...]) -> type:
    return collections.namedtuple(name, fields, rename=True)


def _loaded_mapping_named(name: str) -> Any:
    module, _, short_name = name.partition(":")
    cls: Any = vars(sys.modules[module]).get(short_name) if module in sys.modules else None
    is_mapping = isinstance(cls, type) and issubclass(cls, Mapping)
    # A shelf would unpickle its values.
    return cls if is_mapping and not issubclass(cls, shelve.Shelf) else dict
