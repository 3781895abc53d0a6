"""Searches the objects that code can reach, without running it.

The search follows containers, attributes, closures, classes and the globals that a function names.
It is depth first. Except within a set, its order is the same for an object graph and for its
unpickled copy. Of a long container it samples the first items.
"""

import collections
import contextlib
import functools
import gc
import itertools
import sys
import threading
import types
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from feedline_core.bytecode import get_closure_values, list_imports, summarize_code
from feedline_core.cached_functions import CachedFunction
from feedline_core.graph import Pipeline
from feedline_core.ownership import IMMUTABLE
from feedline_core.user_modules import is_user_module

# The rest of a longer container is searched only if these first items lead to a match.
_SAMPLED_ITEM_COUNT = 256
_MAX_DEPTH = 40
_CONTAINER_TYPES = (dict, list, tuple, set, frozenset, collections.deque)
# Their objects refer to state of the whole process, which is not the function's.
_OPAQUE_PACKAGES = frozenset({"logging", "threading", "concurrent", "asyncio", "tempfile"})


@dataclass(frozen=True)
class PendingImport:
    """Stands for a module that a function imports when it is called, and that is not loaded."""

    name: str


class ObjectSearch:
    """One search. It does not look inside a match, and does not enter a `Dataset`.

    Args:
        is_match: Called with each object that is not a scalar, and with its owner.
        is_code_searched: Whether to follow the globals and the class attributes of a module's code.
        max_objects: The search stops after this many objects, and is then not `is_complete`.
        max_depth: The number of references that it follows from a root.
    """

    def __init__(
        self,
        is_match: Callable[[Any, Any], bool],
        *,
        is_code_searched: Callable[[str], bool] = is_user_module,
        max_objects: int = sys.maxsize,
        max_depth: int = _MAX_DEPTH,
    ) -> None:
        self.is_complete = True
        self._is_match = is_match
        self._is_code_searched = functools.cache(is_code_searched)
        self._max_objects = max_objects
        self._max_depth = max_depth
        self._visited: dict[int, Any] = {}  # It holds each object, so that no id is used again.
        self._matches: list[Any] = []

    def run(self, roots: Iterable[Any]) -> list[Any]:
        """Returns the matches in the order in which they were found."""
        self._visit_all(roots, owner=None, depth=0)
        return self._matches

    def _visit_all(self, values: Iterable[Any], *, owner: Any, depth: int) -> None:
        for value in [value for value in values if type(value) not in IMMUTABLE]:
            if id(value) in self._visited:
                continue
            if depth > self._max_depth or len(self._visited) >= self._max_objects:
                self.is_complete = False
                return
            self._visited[id(value)] = value
            if self._is_match(value, owner):
                self._matches.append(value)
            else:
                self._visit_referents(value, depth=depth + 1)

    def _visit_referents(self, value: Any, *, depth: int) -> None:
        cls = type(value)
        if issubclass(cls, _CONTAINER_TYPES):
            match_count = len(self._matches)
            items = _iterate_items(value)
            self._visit_all(itertools.islice(items, _SAMPLED_ITEM_COUNT), owner=value, depth=depth)
            if len(self._matches) > match_count:
                self._visit_all(items, owner=value, depth=depth)
        if cls not in _CONTAINER_TYPES:
            self._visit_all(self._iterate_referents(value), owner=value, depth=depth)

    def _iterate_referents(self, value: Any) -> Iterator[Any]:
        cls = type(value)
        if cls is types.FunctionType:
            yield from self._iterate_function_referents(value)
        elif issubclass(cls, type):
            if self._is_code_searched(str(value.__module__)):
                yield from _get_sorted_values(vars(value))
                yield from value.__bases__
        elif cls is types.MethodType:
            yield from (value.__self__, value.__func__)
        elif cls in (types.BuiltinMethodType, types.MethodWrapperType):
            yield value.__self__
        elif cls is CachedFunction:
            yield value.__wrapped__
            yield gc.get_referents(value)  # Only these show the cached results.
        elif issubclass(cls, threading.local):
            yield from _get_sorted_values(vars(value))
        elif not _is_opaque(cls):
            yield from _get_sorted_values(get_attributes(value))
            yield cls

    def _iterate_function_referents(self, function: types.FunctionType) -> Iterator[Any]:
        values = [*get_closure_values(function).values(), *_get_sorted_values(vars(function))]
        if not self._is_code_searched(str(function.__globals__.get("__name__"))):
            return iter(values)
        summary = summarize_code(function.__code__)
        values += map(function.__globals__.get, summary.global_names)
        values += _iterate_imported_modules(function)
        modules = set()
        for value in values:  # It grows, so that `package.module.name` is followed.
            if type(value) is types.ModuleType and value not in modules:
                modules.add(value)
                is_searched = self._is_code_searched(value.__name__)
                is_whole = is_searched and "getattr" in summary.names
                names = sorted(vars(value)) if is_whole else summary.names
                attributes = [vars(value).get(name) for name in names if not name.startswith("__")]
                values += (each for each in attributes if is_searched or _is_module(each))
        return iter([*values, function.__defaults__, function.__kwdefaults__])


def get_attributes(value: Any) -> dict[str, Any]:
    """Returns an instance's attributes, slots included, without calling its `__getattr__`."""
    attributes: dict[str, Any] = {}
    with contextlib.suppress(AttributeError, TypeError):
        attributes.update(object.__getattribute__(value, "__dict__"))
    for cls in type(value).__mro__:
        if "__slots__" in vars(cls) or cls in _TYPES_WITH_MEMBERS:
            for name, member in vars(cls).items():
                if type(member) is types.MemberDescriptorType:
                    with contextlib.suppress(AttributeError):
                        attributes[name] = member.__get__(value)
    return attributes


_TYPES_WITH_MEMBERS = (
    functools.partial,
    property,
    classmethod,
    staticmethod,
    collections.defaultdict,
)


def _iterate_items(container: Any) -> Iterator[Any]:
    """It goes through the built-in type, so that no method of a subclass runs."""
    if issubclass(type(container), dict):
        return iter(dict.values(container))
    base: Any = next(base for base in _CONTAINER_TYPES if issubclass(type(container), base))
    return base.__iter__(container)  # type: ignore[no-any-return]


def _iterate_imported_modules(function: types.FunctionType) -> Iterator[Any]:
    for name in list_imports(function.__code__, function.__globals__.get("__package__")):
        package_name = name.partition(".")[0]
        yield sys.modules.get(package_name) or PendingImport(package_name)
        yield sys.modules.get(name)


def _get_sorted_values(attributes: Any) -> list[Any]:
    return [attributes[name] for name in sorted(attributes, key=str)]


def _is_module(value: Any) -> bool:
    return type(value) is types.ModuleType


def _is_opaque(cls: type) -> bool:
    package_name = str(cls.__module__).partition(".")[0]
    return package_name in _OPAQUE_PACKAGES or issubclass(cls, types.ModuleType | Pipeline)
