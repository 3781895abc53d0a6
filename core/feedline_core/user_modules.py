"""Tells the user's own modules from the standard library and from installed packages."""

import functools
import os
import re
import site
import sys
import sysconfig
from importlib.machinery import ModuleSpec
from pathlib import Path

FEEDLINE_PACKAGES = frozenset(
    {"feedline", "feedline_core", "feedline_wire", "feedline_server", "feedline_worker"}
)


def is_user_module(name: object) -> bool:
    """Whether `name` is `__main__`, or a loaded module that no installer has put in place."""
    if name == "__main__":
        return True
    if not isinstance(name, str):
        return False
    package_name = name.partition(".")[0]
    if package_name in FEEDLINE_PACKAGES or package_name in sys.stdlib_module_names:
        return False
    if package_name not in sys.modules:  # Its functions were pickled by value.
        return True
    spec = getattr(sys.modules[package_name], "__spec__", None)
    return isinstance(spec, ModuleSpec) and is_user_package(spec)


def is_user_package(spec: ModuleSpec) -> bool:
    """Whether any file or directory of a top-level module lies outside the installed packages."""
    paths = [spec.origin] if spec.has_location else spec.submodule_search_locations or []
    return not all(_is_installed(str(path)) for path in paths)


@functools.cache
def _is_installed(path_text: str) -> bool:
    if os.path.realpath(path_text).startswith(_get_installation_roots()):
        return True
    path = Path(path_text)
    top_path = path.parent if path.stem == "__init__" else path
    return top_path.name in _list_recorded_names(top_path.parent)


@functools.cache
def _get_installation_roots() -> tuple[str, ...]:
    paths = sysconfig.get_paths()
    roots = [*site.getsitepackages(), site.getusersitepackages(), paths["stdlib"], paths["platlib"]]
    return tuple(os.path.join(os.path.realpath(root), "") for root in roots)


@functools.cache
def _list_recorded_names(directory: Path) -> frozenset[str]:
    """What an installer has recorded there, as after `pip install --target`, or under Nix."""
    records = (path.read_bytes() for path in directory.glob("*.dist-info/RECORD"))
    return frozenset(
        os.fsdecode(name) for record in records for name in re.findall(rb"(?m)^[^/,]+", record)
    )
