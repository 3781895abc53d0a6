"""Gives code that draws from generators one stream, at no cost to code that does not.

Seeding them costs microseconds an element. So a function is seeded, and watched, for its first few
calls; after that only the generators that it used are seeded. The others are compared around each
block, and a block that drew from one of them is done again.
"""

import threading
import time
import types
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from feedline_core.randomness.generators import find_changed, get_states, set_states
from feedline_core.randomness.held import HeldGenerators
from feedline_core.randomness.opencv import isolate_opencv

_PROBATION_CALLS = 32
_SERIAL_BLOCKS_GROWTH = 8


class UnseededDraw(BaseException):
    """Work drew from a generator that was not seeded. Done again, it will find it seeded."""


class _ThreadRole(threading.local):
    # A thread that runs beside the trainer must leave the global generators alone.
    in_background = False
    draws_seen = False


this_thread = _ThreadRole()


class Watch:
    """What is known of one piece of code's use of generators."""

    def __init__(self) -> None:
        self.used: set[str] = set()
        self.probation = _PROBATION_CALLS
        self.threaded_draw_count = 0  # Of the blocks that drew while their calls ran in threads.
        self._serial_block_count = 0  # Of those that are yet to run without threads.

    @contextmanager
    def seeding(self, held: HeldGenerators) -> Iterator[Seeder | None]:
        """Gives a seeder to call before each element, unless none is needed."""
        with _guard_block(held) as block:
            is_needed = block.states and (self.probation or self.used)
            seeder = Seeder(self, held, block.states) if is_needed else None
            yield seeder
            if seeder:
                seeder.check()
        unseeded_names = block.changed_names - (seeder.names if seeder else set())
        self.used |= unseeded_names
        this_thread.draws_seen |= bool(self.used)
        if unseeded_names or block.has_new_generators:
            raise UnseededDraw

    def admit_threads(self) -> bool:
        """Called for each block. Returns whether its calls may run in threads."""
        if not self._serial_block_count:
            return True
        self._serial_block_count -= 1
        return False

    @contextmanager
    def forbid_draws(self, held: HeldGenerators) -> Iterator[None]:
        """For calls in threads, which share generators, so that none can be seeded.

        A block that drew is done again without threads. So are more blocks after each such one,
        which leaves the threads to a function that draws rarely, as for a retry's delay.
        """
        with _guard_block(held) as block:
            yield
        if block.changed_names & block.states.keys():
            self._serial_block_count = _SERIAL_BLOCKS_GROWTH**self.threaded_draw_count
            self.threaded_draw_count += 1
        if block.changed_names or block.has_new_generators:
            raise UnseededDraw


class _BlockRecord:
    def __init__(self) -> None:
        self.states: dict[str, Any] = {}  # From before the block.
        self.changed_names: set[str] = set()
        self.has_new_generators = False


@contextmanager
def _guard_block(held: HeldGenerators) -> Iterator[_BlockRecord]:
    """Records which generators a block changes, and puts their states back."""
    block = _BlockRecord()
    with isolate_opencv() if held.uses_opencv else nullcontext():
        if this_thread.in_background:
            yield block
            return
        start_time = time.perf_counter()
        block.states = get_states(held.get_all_handles())
        try:
            yield block
        finally:
            handles = held.get_all_handles()  # The block may have imported torch.
            block.changed_names = find_changed(handles, block.states)
            set_states({name: handles[name] for name in block.changed_names}, block.states)
    block_seconds = time.perf_counter() - start_time
    block.has_new_generators = held.find_new_generators(block_seconds=block_seconds)


class Seeder:
    def __init__(self, watch: Watch, held: HeldGenerators, before: dict[str, Any]) -> None:
        self._watch = watch
        self._handles = held.get_all_handles()
        self._before = before
        self._seeded: dict[str, Any] | None = None
        self._choose(set(before) if watch.probation else watch.used)

    def _choose(self, names: set[str]) -> None:
        self._handles = {name: each for name, each in self._handles.items() if name in names}
        self.names = set(self._handles)

    def __call__(self, key: int) -> None:
        if self._seeded is not None:
            self.check()
        for handle in self._handles.values():
            handle.seed(key)
        if self._watch.probation:
            self._seeded = self.get_states()

    def get_states(self) -> dict[str, Any]:
        return get_states(self._handles)

    def resume(self, states: dict[str, Any]) -> None:
        """Goes on with an element that an earlier block left unfinished."""
        set_states(self._handles, states)
        if self._watch.probation:
            self._seeded = self.get_states()

    def check(self) -> None:
        """Notes what the last element drew from, while the function is on probation."""
        if self._seeded is None:
            return
        watch = self._watch
        watch.used |= find_changed(self._handles, self._seeded)
        self._seeded = None
        watch.probation = max(watch.probation - 1, 0)
        if not watch.probation:
            unused_names = self.names - watch.used
            set_states(self._handles, {name: self._before[name] for name in unused_names})
            self._choose(watch.used)


_watches: weakref.WeakKeyDictionary[types.CodeType, Watch] = weakref.WeakKeyDictionary()


def watch_for(fn: Callable[..., Any]) -> Watch:
    """Closures of one piece of code share a watch: an interleave makes new ones for each input."""
    code = getattr(fn, "__code__", None) or getattr(type(fn).__call__, "__code__", None)
    if not isinstance(code, types.CodeType):
        return Watch()
    if code not in _watches:
        _watches[code] = Watch()
    return _watches[code]


class PrivateStates:
    """Generator states of its own for code that cannot be run twice, such as a Python generator.

    Each generator is seeded once, from `key`. Call the object to get a context for each step.
    """

    def __init__(self, key: int, held: HeldGenerators) -> None:
        self._key = key
        self._held = held
        self._states: dict[str, Any] = {}

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with isolate_opencv() if self._held.uses_opencv else nullcontext():
            if this_thread.in_background:
                yield
                return
            handles = self._held.get_all_handles()
            outer_states = get_states(handles)
            for name in handles.keys() - self._states:
                handles[name].seed(self._key)
            set_states(handles, self._states)
            before = get_states(handles)
            try:
                yield
            finally:
                self._states = get_states(self._held.get_all_handles())
                this_thread.draws_seen |= self._states != before
                set_states(handles, outer_states)
