"""Threads for functions that wait on I/O."""

import contextvars
import os
import secrets
import weakref
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from feedline_core.errors import InvalidArgumentError

_by_identity: weakref.WeakValueDictionary[str, ThreadPool] = weakref.WeakValueDictionary()


class ThreadPool:
    """At most `num_threads` threads in each process, shared by all the maps that are given it."""

    def __init__(self, num_threads: int, display_name: str = "feedline-map") -> None:
        if not hasattr(num_threads, "__index__") or num_threads < 1:
            raise InvalidArgumentError(f"A ThreadPool needs 1 thread or more; got {num_threads!r}.")
        self.num_threads = int(num_threads)
        self._name = display_name
        self._identity = secrets.token_hex(8)
        self._threads: dict[int, ThreadPoolExecutor] = {}  # A fork has none of its parent's.

    def submit[T](self, work: Callable[[], T]) -> Future[T]:
        if os.getpid() not in self._threads:
            self._threads.setdefault(os.getpid(), ThreadPoolExecutor(self.num_threads, self._name))
        # The context holds settings such as those of `numpy.seterr`.
        return self._threads[os.getpid()].submit(contextvars.copy_context().run, work)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (self._identity, self.num_threads, self._name)


def _restored(identity: str, num_threads: int, name: str) -> ThreadPool:
    return _by_identity.setdefault(identity, ThreadPool(num_threads, name))
