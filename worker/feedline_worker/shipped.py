"""Imports the modules that a trainer sent. They stay in memory: nothing is written to disk."""

import functools
import importlib.abc
import importlib.util
import linecache
import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from importlib.machinery import ModuleSpec
from types import CodeType, ModuleType
from typing import Any

from feedline_wire.blobs import Shipped

# The modules that any importer of this process has run, even in part.
_executed_names: set[str] = set()


class ShippedModules(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """One dataset's copy of some packages. Only while it is active can they be imported.

    A module keeps the trainer's `__file__`, so that tracebacks and data beside it work.

    Args:
        packages: By top-level name.
        wrap_import: Gives the context in which the module of a name is run.
    """

    def __init__(
        self,
        packages: Mapping[str, Shipped],
        wrap_import: Callable[[str], AbstractContextManager[Any]],
    ) -> None:
        # A module may register itself with a library, which refuses a second registration.
        self.has_failed_reimport = False
        self._packages = packages
        self._wrap_import = wrap_import
        self._sources = {
            name: source for each in packages.values() for name, source in each.sources.items()
        }
        self._executed_names: set[str] = set()
        self._modules: dict[str, ModuleType] = {}  # Those that are not in `sys.modules` now.

    def activate(self) -> None:
        sys.meta_path.insert(0, self)
        self._swap_modules()

    def deactivate(self) -> None:
        sys.meta_path.remove(self)
        self._swap_modules()

    def _swap_modules(self) -> None:
        """The worker may have a package of the same name, which other datasets use."""
        if not self._packages:
            return
        prefixes = tuple(self._packages)
        names = [name for name in list(sys.modules) if name.startswith(prefixes)]
        removed = {
            name: sys.modules.pop(name)
            for name in names
            if name.partition(".")[0] in self._packages
        }
        sys.modules.update(self._modules)
        self._modules = removed

    def find_spec(self, fullname: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if fullname not in self._sources:
            return None
        file, directories, _ = self._sources[fullname]
        spec = ModuleSpec(fullname, self, origin=file)
        spec.submodule_search_locations = directories
        spec.has_location = file is not None
        return spec

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        file, _, source = self._sources[name]
        if not file:
            return
        text = importlib.util.decode_source(source)
        linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
        is_reimport = name in _executed_names and name not in self._executed_names
        _executed_names.add(name)
        self._executed_names.add(name)
        with self._wrap_import(name):
            try:
                exec(_compile(source, file), vars(module))
            except BaseException as error:
                self.has_failed_reimport |= is_reimport and not isinstance(error, ImportError)
                raise


@functools.lru_cache(1024)
def _compile(source: bytes, file: str) -> CodeType:
    return compile(source, file, "exec", dont_inherit=True)
