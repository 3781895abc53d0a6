"""Finds the user's own modules, and reads their sources. Installed packages are not sent."""

import importlib.util
import logging
import os
import pkgutil
import re
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from feedline_core.errors import InvalidArgumentError
from feedline_core.user_modules import FEEDLINE_PACKAGES, is_user_package
from feedline_wire.blobs import Sources

_ON_EVERY_WORKER = sys.stdlib_module_names | FEEDLINE_PACKAGES | {"__main__"}
_IMPORT = re.compile(rb"^[ \t]*(?:from[ \t]+(\w+)|import[ \t]+([\w., \t]+))", re.MULTILINE)

log = logging.getLogger("feedline")


@dataclass(frozen=True)
class _Bundle:
    specs: dict[str, ModuleSpec | None]  # Of the modules that were loaded when it was read.
    sources: Sources
    imports: set[str]


_bundles: dict[str, _Bundle] = {}


def find_packages(
    imports: Mapping[str, bool], forced: Mapping[str, ModuleSpec]
) -> dict[str, Sources | None]:
    """By top-level name, the sources to send, or `None` for what workers must have installed."""
    packages: dict[str, Sources | None] = {}
    todo = list({**imports, **forced})
    seen = set(todo)
    for name in todo:
        if bundle := _find_bundle(name, forced):
            packages[name] = bundle.sources
            todo += bundle.imports - seen
            seen |= bundle.imports
        elif not imports.get(name, True) and name not in _ON_EVERY_WORKER and _spec_of(name):
            packages[name] = None
    return packages


def find_sources(package_name: str, forced: Mapping[str, ModuleSpec]) -> Sources:
    """Returns the sources of a top-level package, or none if it is not sent."""
    bundle = _find_bundle(package_name, forced)
    return bundle.sources if bundle else {}


def _find_bundle(name: str, forced: Mapping[str, ModuleSpec]) -> _Bundle | None:
    if name in forced:
        return _bundle(forced[name])
    spec = None if name in _ON_EVERY_WORKER else _spec_of(name)
    return _bundle(spec) if spec and is_user_package(spec) else None


def resolve(py_modules: Any) -> dict[str, ModuleSpec]:
    """Each is a module, its name, or the path of a file or of a package's folder."""
    single = isinstance(py_modules, str | os.PathLike | ModuleType)
    specs = map(_resolve_one, [py_modules] if single else py_modules or ())
    return {spec.name: spec for spec in specs}


def _resolve_one(entry: Any) -> ModuleSpec:
    name = entry.__name__ if isinstance(entry, ModuleType) else os.fspath(entry)
    spec = _spec_of(name.partition(".")[0]) if re.fullmatch(r"[\w.]+(?<!\.py)", name) else None
    path = Path(name).expanduser().absolute()
    if spec is None and path.is_dir() and not (path / "__init__.py").exists():
        spec = ModuleSpec(path.name, None)
        spec.submodule_search_locations = [str(path)]
    elif spec is None and path.exists():
        spec = importlib.util.spec_from_file_location(
            path.stem, path / "__init__.py" if path.is_dir() else path
        )
    if spec is None or not _bundle(spec):
        raise InvalidArgumentError(
            f"py_modules has {entry!r}, which is no module, file or folder of pure Python."
        )
    return spec


def _spec_of(name: str) -> ModuleSpec | None:
    try:
        return importlib.util.find_spec(name)
    except ImportError, ValueError:
        return None


def _bundle(top: ModuleSpec) -> _Bundle | None:
    """`None` if the package has compiled parts, which cannot be sent."""
    loaded = {
        name: getattr(module, "__spec__", None)
        for name, module in list(sys.modules.items())
        if name.startswith(top.name) and name.partition(".")[0] == top.name
    }
    before = _bundles.get(top.name)
    # A file that was edited after its import is not the code that this process runs.
    unchanged = {n for n, spec in loaded.items() if before and before.specs.get(n, n) is spec}
    if before and loaded and len(unchanged) == len(loaded):
        return before
    sources: Sources = {}
    for spec in {
        each.name: each for each in (*_walk(top), *filter(None, loaded.values()))
    }.values():
        folders = (
            None
            if spec.submodule_search_locations is None
            else list(spec.submodule_search_locations)
        )
        file = spec.origin if spec.has_location else None
        if file and not file.endswith(".py"):
            return None
        if before and spec.name in unchanged and spec.name in before.sources:
            sources[spec.name] = before.sources[spec.name]
        elif file is None or os.path.isfile(file):
            sources[spec.name] = file, folders, Path(file).read_bytes() if file else b""
            if spec.name in loaded and _was_edited(spec):
                log.warning(
                    "%s was edited after this process imported it. Workers run the new code. "
                    "Reload the module, or restart, to run the same here.",
                    file,
                )
    imports = set(_imports_of(source for _, _, source in sources.values()))
    _bundles[top.name] = _Bundle(loaded, dict(sorted(sources.items())), imports)
    return _bundles[top.name]


def _was_edited(spec: ModuleSpec) -> bool:
    """Importing would have left bytecode that is newer than the source."""
    if sys.dont_write_bytecode or not (spec.origin and spec.cached):
        return False
    try:
        is_stale = os.path.getmtime(spec.cached) < os.path.getmtime(spec.origin) <= time.time()
    except OSError:
        return False
    return is_stale and os.access(os.path.dirname(spec.cached), os.W_OK)


def _walk(spec: ModuleSpec) -> Iterator[ModuleSpec]:
    """The module and all beneath it, imported or not. Folders of data are not entered."""
    yield spec
    for info in pkgutil.iter_modules(spec.submodule_search_locations or [], f"{spec.name}."):
        if child := info.module_finder.find_spec(info.name, None):
            yield from _walk(child)


def _imports_of(sources: Iterable[bytes]) -> Iterator[str]:
    for source in sources:
        for package, several in _IMPORT.findall(source):
            for name in re.findall(rb"(?:^|,)\s*(\w+)", package or several):
                yield name.decode()
