"""Finds the parts of a variable that cannot leave their process, such as locks and open files."""

import argparse
import threading
import types
from collections.abc import Callable, Iterator
from typing import Any

from feedline_core.object_search import get_attributes
from feedline_core.user_modules import is_user_module
from feedline_wire.trainer_state import Handle, HandleKind, Step, get_type_name

_LOCK_TYPES = (type(threading.Lock()), type(threading.RLock()))
_PER_PROCESS_PACKAGES = frozenset(
    {"_thread", "threading", "queue", "_queue", "concurrent", "asyncio", "multiprocessing"}
    | {"_io", "socket", "ssl", "sqlite3", "mmap", "subprocess", "tempfile", "logging", "loguru"}
)


def find_handles(value: Any, can_pickle: Callable[[Any], bool]) -> Iterator[tuple[Handle, Any]]:
    """Yields each outermost part of `value`, which cannot be pickled, that has to stay behind.

    It looks into containers and into the user's own objects. A library's object stays whole.
    """
    yield from _find_handles(value, can_pickle, steps=(), owners=())


def _find_handles(
    value: Any, can_pickle: Callable[[Any], bool], steps: tuple[Step, ...], owners: tuple[Any, ...]
) -> Iterator[tuple[Handle, Any]]:
    owners = (*owners, value)
    parts = [
        (step, part)
        for step, part in _iterate_parts(value)
        if not any(part is owner for owner in owners) and not can_pickle(part)
    ]
    for step, part in parts:
        yield from _find_handles(part, can_pickle, (*steps, step), owners)
    if not parts and not _refers_back(value, owners):
        yield Handle(steps, tuple(map(get_type_name, owners)), _get_kind(value)), value


def _iterate_parts(value: Any) -> Iterator[tuple[Step, Any]]:
    if isinstance(value, dict):
        yield from (((key,), item) for key, item in dict.items(value))
    elif isinstance(value, list):
        yield from (((index,), item) for index, item in enumerate(value))
    is_namespace = isinstance(value, types.SimpleNamespace | argparse.Namespace)
    if is_namespace or (is_user_module(type(value).__module__) and not isinstance(value, type)):
        yield from get_attributes(value).items()


def _refers_back(value: Any, owners: tuple[Any, ...]) -> bool:
    """Whether it fails only through an owner, as a bound method or a child with a parent does."""
    parts = [part for _, part in _iterate_parts(value)]
    if isinstance(value, types.MethodType):
        parts.append(value.__self__)
    return any(part is owner for part in parts for owner in owners[:-1])


def _get_kind(value: Any) -> HandleKind:
    if isinstance(value, _LOCK_TYPES):
        return HandleKind.LOCK
    package_names = {cls.__module__.partition(".")[0] for cls in type(value).__mro__}
    is_per_process = not package_names.isdisjoint(_PER_PROCESS_PACKAGES)
    return HandleKind.PER_PROCESS if is_per_process else HandleKind.REQUIRED
