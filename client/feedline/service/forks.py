"""Keeps borrowed shared memory right when a trainer forks.

A fork would share those pages. So it gets them copy-on-write, and they stay borrowed until it
closes its end of a pipe.
"""

import contextlib
import os
import threading
import weakref

from feedline_core.memory import Memory
from feedline_wire.arena import Arena

_borrowed: weakref.WeakKeyDictionary[Memory, tuple[Arena, int]] = weakref.WeakKeyDictionary()
_forking = threading.local()


def protect(memory: Memory, arena: Arena, offset: int) -> None:
    _borrowed[memory] = arena, offset


def _before() -> None:
    _forking.held = None
    if memories := [ref() for ref in _borrowed.keyrefs()]:
        with contextlib.suppress(OSError):
            _forking.held = memories, *os.pipe()


def _after_in_parent() -> None:
    if _forking.held:
        (memories, ours, theirs), _forking.held = _forking.held, None
        os.close(theirs)
        threading.Thread(
            target=_hold_until_closed, args=(memories, ours), name="feedline-fork", daemon=True
        ).start()


def _hold_until_closed(memories: list[Memory], pipe: int) -> None:
    os.read(pipe, 1)
    os.close(pipe)


def _after_in_child() -> None:
    for memory, (arena, offset) in list(_borrowed.items()):
        memory.make_private(arena.fd, offset)
    _borrowed.clear()
    _forking.held = None


os.register_at_fork(
    before=_before, after_in_parent=_after_in_parent, after_in_child=_after_in_child
)
