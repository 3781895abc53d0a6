"""Lets a process fork while it uses gRPC, and lets the fork use gRPC too.

gRPC's own fork support restarts its threads in each fork, where they wake waiters that are gone:
a few forks in a hundred abort, even if they never call it. So that is turned off, and a fork that
needs gRPC loads a second copy of the library, whose state is new.
"""

import importlib.util
import os
import sys
import threading
from importlib.machinery import ExtensionFileLoader
from pathlib import Path

from feedline_core.errors import ServiceError
from feedline_wire.arena import anonymous_file

_LIBRARY = "grpc._cython.cygrpc"

os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")

_user: int | None = None  # The process whose state the library holds.
_locks: dict[int, threading.Lock] = {}


def claim_grpc() -> None:
    """To be called before a channel is opened."""
    global _user
    with _locks.setdefault(pid := os.getpid(), threading.Lock()):
        if _user not in (None, pid):
            try:
                _load_again()
            except (OSError, ImportError) as error:
                raise ServiceError(
                    f"This process is a fork of one that uses gRPC, and cannot load it afresh "
                    f'({error}). Start it with multiprocessing.get_context("spawn").'
                ) from error
        _user = pid


def _load_again() -> None:
    old = sys.modules[_LIBRARY]
    # It stays open: the loader knows libraries by their paths, and this one must not recur.
    path = f"/proc/self/fd/{anonymous_file('grpc')}"
    Path(path).write_bytes(Path(str(old.__file__)).read_bytes())
    spec = importlib.util.spec_from_loader(_LIBRARY, ExtensionFileLoader(_LIBRARY, path))
    assert spec and spec.loader
    new = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(new)
    sys.modules[_LIBRARY] = new
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "grpc":
            vars(module).update({key: new for key, value in vars(module).items() if value is old})
