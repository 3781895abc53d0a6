"""Finds the variables of the user's modules that a pipeline's code can reach.

Workers import the user's modules, which defines their functions and classes. Everything else in
them is a variable, and is reached if:

- it is a global that a reached function names;
- it is an attribute of a reached module or class, and any reached code uses that name;
- it is a default argument or a closure cell of a reached function; or
- its module or class may be read by computed names, as with `getattr`, or is passed on.

A reached variable is pickled, which reaches the code within it in turn.
"""

import abc
import enum
import functools
import re
import sys
import types
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib.machinery import ModuleSpec
from pickle import SHORT_BINBYTES, SHORT_BINUNICODE
from typing import Any

from feedline.shipping.modules import find_sources
from feedline.shipping.pickling import (
    Pickled,
    get_module_being_imported,
    is_wrapper,
)
from feedline_core.bytecode import get_closure_values, list_imports, summarize_code
from feedline_core.cached_functions import CachedFunction, get_cached_results
from feedline_core.user_modules import is_user_module
from feedline_wire.trainer_state import Path, get_step

ANNOTATIONS_NAME = "__annotate_func__"  # The function that computes a class's annotations.
CONSTRUCTOR_NAMES = ("__init__", "__post_init__", "__new__")
READS_ATTRIBUTES_BY_NAME = frozenset(
    {"getattr", "hasattr", "vars", "dir", "__dict__", "attrgetter", "getmembers"}
)
_READS_GLOBALS_BY_NAME = frozenset({"globals", "eval", "exec"})
_IMPORTS_BY_NAME = frozenset({"import_module", "__import__", "modules", "resolve_name", "locate"})
# The attributes in which each kind of descriptor holds its functions.
_DESCRIPTOR_STEPS = {
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget", "fset", "fdel"),
    functools.cached_property: ("func",),
}
_WORD = re.compile(r"\w+")


class Reach:
    """What some pickles can reach.

    Args:
        roots: The pickles.
        pickle_variable: Pickles the value of the variable at a path.
        py_modules: Packages that count as the user's, although they may be installed.
    """

    def __init__(
        self,
        roots: Iterable[Pickled],
        pickle_variable: Callable[[Path, Any], Pickled],
        py_modules: Mapping[str, ModuleSpec],
    ) -> None:
        self.variables: dict[Path, Any] = {}
        self.functions: dict[Path, types.FunctionType] = {}  # Those that importing defines.
        self.classes: dict[Path, type] = {}  # Likewise.
        self.cached_functions: list[Path] = []
        self.codes: dict[int, types.CodeType] = {}  # All of the user's, by id.
        self.pickles: dict[Pickled, None] = {}
        self.module_names: set[str] = set()
        self._pickle_variable = pickle_variable
        self._py_modules = py_modules
        self._names: set[str] = set()
        self._passed_names: set[str] = set()
        self._visited: dict[int, Any] = {}
        self._owners: dict[Path, Any] = {}  # The modules and classes.
        self._whole_owners: set[Path] = set()  # Those that may be read by computed names.
        for pickled in roots:
            self._add_pickle(pickled)
        while self._add_named_attributes():
            pass
        del self._pickle_variable  # Its owner refers to this object, and holds large pickles.

    def is_mentioned(self, text: str) -> bool:
        """Whether `text` is a word of a string in the code, or a string among the values."""
        encoded = text.encode(errors="surrogatepass")
        size = min(len(encoded), 255).to_bytes()
        spellings = [code + size + encoded for code in (SHORT_BINUNICODE, SHORT_BINBYTES)]
        is_pickled = any(each in pickled.data for pickled in self.pickles for each in spellings)
        return is_pickled or text in self._names

    def uses_any_name(self, names: frozenset[str]) -> bool:
        return not self._names.isdisjoint(names)

    def _is_shipped(self, module_name: Any) -> bool:
        return is_imported_on_workers(module_name, self._py_modules)

    def _visit(self, value: Any) -> bool:
        """Returns whether this is the first visit."""
        is_new = id(value) not in self._visited
        self._visited[id(value)] = value
        return is_new

    def _add_pickle(self, pickled: Pickled) -> None:
        if pickled in self.pickles:
            return
        self.pickles[pickled] = None
        named_values = [
            value for function in pickled.copied_functions for value in self._add_code(function)
        ]
        named_ids = set(map(id, named_values))
        for definition in pickled.definitions:
            if isinstance(definition, types.ModuleType):
                # A module that is held as a value may go anywhere.
                self._add_module(definition.__name__, is_whole=id(definition) not in named_ids)
            elif self._is_shipped(module_name := getattr(definition, "__module__", None)):
                qualified_name = getattr(definition, "__qualname__", "")
                self._add_definition((module_name, *qualified_name.split(".")), definition)
        for path, value in pickled.references.items():
            self._add_pickle(self._pickle_variable(path, value))

    def _add_code(self, function: types.FunctionType) -> list[Any]:
        """Adds what a function's code names and imports. Returns the values that it names."""
        summary = summarize_code(function.__code__)
        values = {name: function.__globals__.get(name) for name in summary.global_names}
        for index, value in get_closure_values(function).items():
            values[function.__code__.co_freevars[index]] = value
        is_whole = self._add_names(function.__code__, function.__globals__.get("__package__"))
        for name, value in values.items():
            if isinstance(value, types.ModuleType):
                self._add_module(value.__name__, is_whole=is_whole or name in summary.passed_names)
        if not _READS_GLOBALS_BY_NAME.isdisjoint(summary.global_names):
            self._add_module(function.__globals__.get("__name__"), is_whole=True)
        return list(values.values())

    def _add_names(self, code: types.CodeType, package_name: str | None) -> bool:
        """Returns whether the code may read the modules that it names by computed names."""
        summary = summarize_code(code)
        self.codes[id(code)] = code
        self._names.update(summary.names)
        self._passed_names.update(summary.passed_names)
        self._names.update(word for text in summary.strings for word in _WORD.findall(text))
        is_whole = not READS_ATTRIBUTES_BY_NAME.isdisjoint(summary.names)
        for name in list_imports(code, package_name):
            is_passed = name.rpartition(".")[2] in summary.passed_names
            self._add_imported_module(name, is_whole=is_whole or is_passed)
        return is_whole

    def _add_imported_module(self, name: str, *, is_whole: bool) -> None:
        if parent_name := name.rpartition(".")[0]:
            self._add_imported_module(parent_name, is_whole=False)
        if name in sys.modules:
            self._add_module(name, is_whole=is_whole)
        elif name not in self.module_names:
            # Only workers will import it, and it may read other modules' variables as they do.
            sources = find_sources(name.partition(".")[0], self._py_modules)
            if name in sources:
                self.module_names.add(name)
                _, directories, source = sources[name]
                self._add_names(_compile(source), parent_name if directories is None else name)

    def _add_module(self, name: Any, *, is_whole: bool = False) -> None:
        if self._is_shipped(name):
            self.module_names.add(name)
            self._owners[name,] = sys.modules[name]
            if is_whole:
                self._whole_owners.add((name,))

    def _add_named_attributes(self) -> bool:
        """One round over the modules and classes. Returns whether it found anything new."""
        before = self._count_findings()
        if self.uses_any_name(_IMPORTS_BY_NAME):
            self._add_dynamic_imports()
        for path, cls in list(self.classes.items()):
            self._add_methods(path, cls)
            if "__subclasses__" in self._names:
                self._add_related_classes(type.__subclasses__(cls))
        for path, owner in list(self._owners.items()):
            is_whole = path in self._whole_owners
            for name, value in list(vars(owner).items()):
                is_named = name in self._names or (is_whole and not name.startswith("_"))
                if is_named and not name.startswith("__") and not _is_made_by_class(owner, value):
                    self._add_variable((*path, name), value, is_whole=is_whole)
        return self._count_findings() != before

    def _count_findings(self) -> tuple[int, ...]:
        findings = self._names, self._passed_names, self._owners, self._whole_owners, self.pickles
        return tuple(map(len, findings))

    def _add_dynamic_imports(self) -> None:
        for name in filter(self._is_shipped, list(sys.modules)):
            last_name = name.rpartition(".")[2]
            is_named = name in self._py_modules or self.is_mentioned(name)
            if is_named or self.is_mentioned(last_name):
                self._add_module(name, is_whole=True)

    def _add_variable(self, path: Path, value: Any, *, is_whole: bool = False) -> None:
        if isinstance(value, types.ModuleType):
            self._add_module(value.__name__, is_whole=is_whole or path[-1] in self._passed_names)
            if value.__name__.rpartition(".")[2] != path[-1] and not is_whole:
                self.variables[path] = value  # An alias, which the trainer may have changed.
                self.pickles[self._pickle_variable(path, value)] = None
        elif _is_defined_at(path, value):
            self._add_definition(path, value)
        elif path not in self.variables:
            self.variables[path] = value
            self._add_pickle(self._pickle_variable(path, value))

    def _add_definition(self, path: Path, value: Any) -> None:
        if not self._visit(value):
            return
        self.module_names.add(path[0])
        cls = type(value)
        if issubclass(cls, type):
            self._add_class(path, value)
        elif cls is types.FunctionType:
            self._add_function(path, value)
        elif cls is CachedFunction:
            self.cached_functions.append(path)
            if len(path) == 2 and get_cached_results(value):  # A global, whose pickle has those.
                self.variables[path] = value
                self._add_pickle(self._pickle_variable(path, value))
        for step in _DESCRIPTOR_STEPS.get(cls, ("__wrapped__",) if is_wrapper(value) else ()):
            if callable(function := get_step(value, step)):
                self._add_definition((*path, step), function)

    def _add_class(self, path: Path, cls: type) -> None:
        self._owners[path] = self.classes[path] = cls
        # A library's base class may read any attribute, but a metaclass keeps its own there too.
        if type(cls) in (type, abc.ABCMeta):
            self._whole_owners.add(path)
        if isinstance(cls, enum.EnumType):
            members: Mapping[str, Any] = cls.__members__
            self._owners |= {(*path, name): member for name, member in members.items()}
        self._add_related_classes([*cls.__bases__, type(cls)])

    def _add_related_classes(self, classes: Iterable[type]) -> None:
        for cls in classes:
            if self._is_shipped(cls.__module__):
                self._add_definition((cls.__module__, *cls.__qualname__.split(".")), cls)

    def _add_methods(self, path: Path, cls: type) -> None:
        for name, value in list(vars(cls).items()):
            functions = list(_iterate_functions(value))
            if not functions or name == ANNOTATIONS_NAME or not self._may_call_method(cls, name):
                continue
            # A library generates special methods, and others such as a named tuple's `_replace`.
            is_special = name.startswith("__") or (name.startswith("_") and issubclass(cls, tuple))
            is_generated = is_special and not _is_defined_at((*path, name), value)
            if not is_generated or any(map(_is_user_function, functions)):
                self._add_variable((*path, name), value)

    def _may_call_method(self, cls: type, name: str) -> bool:
        """A library that is given an instance may call any method."""
        return True

    def _add_function(self, path: Path, function: types.FunctionType) -> None:
        self.functions[path] = function
        module_name = function.__globals__.get("__name__")
        is_users = self._is_shipped(module_name)
        for index, value in get_closure_values(function).items():
            if isinstance(value, types.FunctionType) or is_wrapper(value):
                self._add_definition((*path, index), value)  # What a decorator has wrapped.
            elif is_users:
                self._add_variable((*path, index), value)
        for value in _get_registered_functions(function):
            self._add_globals(value)
        if not is_users:
            return
        self._add_globals(function)
        self._owners[path] = function
        for name in ("__defaults__", "__kwdefaults__"):
            if defaults := getattr(function, name):
                self._add_variable((*path, name), defaults)

    def _add_globals(self, function: types.FunctionType) -> None:
        module_name = function.__globals__.get("__name__")
        if self._is_shipped(module_name):
            self._add_code(function)
            for name in summarize_code(function.__code__).global_names:
                if name in function.__globals__ and not name.startswith("__"):
                    self._add_variable((module_name, name), function.__globals__[name])


def is_imported_on_workers(module_name: Any, py_modules: Mapping[str, ModuleSpec]) -> bool:
    """Whether this is a loaded module of the user's whose definitions are pickled by name."""
    if module_name == "__main__" or sys.modules.get(module_name) is None:
        return False
    is_users = module_name.partition(".")[0] in py_modules or is_user_module(module_name)
    # `multiprocessing` gives `__main__` a second name.
    is_main = sys.modules[module_name] is sys.modules.get("__main__")
    return is_users and not is_main and not get_module_being_imported(module_name)


@functools.lru_cache(256)
def _compile(source: bytes) -> types.CodeType:
    with warnings.catch_warnings(action="ignore"):
        try:
            return compile(source, "<module>", "exec", dont_inherit=True)
        except SyntaxError, ValueError:  # Importing it will say so.
            return compile("", "<module>", "exec")


def _iterate_functions(value: Any) -> Iterator[Any]:
    """Yields `value` if it is a function, or the functions within it if it is a descriptor."""
    if type(value) in _DESCRIPTOR_STEPS:
        steps = _DESCRIPTOR_STEPS[type(value)]
        yield from filter(callable, (get_step(value, step) for step in steps))
    elif isinstance(value, types.FunctionType) or is_wrapper(value):
        yield value


def _is_defined_at(path: Path, value: Any) -> bool:
    """Whether importing the module defines `value` there, by the name that it gives itself."""
    definitions = [value] if isinstance(value, type) else list(_iterate_functions(value))
    expected_name = path[0], ".".join(map(str, path[1:]))
    return any(
        (getattr(each, "__module__", None), getattr(each, "__qualname__", None)) == expected_name
        for each in definitions
    )


def _is_made_by_class(owner: Any, value: Any) -> bool:
    """An enum's member, or a descriptor such as a slot or a named tuple's field."""
    if not isinstance(owner, type):
        return False
    is_member = isinstance(value, owner) and "_member_map_" in vars(owner)
    return is_member or hasattr(type(value), "__get__")


def _is_user_function(function: Any) -> bool:
    code = getattr(function, "__code__", None)
    is_generated = code is not None and code.co_filename == "<string>"
    return is_user_module(getattr(function, "__module__", None)) and not is_generated


def _get_registered_functions(function: types.FunctionType) -> list[types.FunctionType]:
    """Returns the implementations of a `functools.singledispatch` function."""
    registry = vars(function).get("registry")
    values = registry.values() if isinstance(registry, types.MappingProxyType) else ()
    return [value for value in values if isinstance(value, types.FunctionType)]
