"""Ops that draw elements from a user's iterable: generators, `flat_map` and `interleave`."""

import functools
import inspect
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from feedline_core import beacon
from feedline_core.blocks.block import Block
from feedline_core.blocks.failure import Failure
from feedline_core.errors import DataError
from feedline_core.graph import Blob, Pipeline, node_of
from feedline_core.notes import warn
from feedline_core.ops.function import (
    USER_ERRORS,
    Calling,
    Function,
    element_keys,
    find_generators_for_pass,
)
from feedline_core.ops.kinds import Expanding, Expansion, Serial, Site, Step, Stepper, Turn
from feedline_core.ops.lanes import BlockLane, Lane, Sink, drain
from feedline_core.ops.mapping import in_pool
from feedline_core.ops.nested import nested_blocks
from feedline_core.ownership import IMMUTABLE, own
from feedline_core.randomness.held import HeldGenerators
from feedline_core.randomness.keys import key_of
from feedline_core.randomness.opencv import iterate_keys, seed_opencv
from feedline_core.randomness.watch import PrivateStates, Seeder
from feedline_core.signals import reraise_if_from_signal_handler
from feedline_core.stream_version import apply_stream_version
from feedline_core.threads import ThreadPool

_MAX_ERRORS_IN_A_ROW = 1000


class IteratorLane(Lane):
    """A lane over a Python iterator. An exception is an output; a generator ends with it."""

    def __init__(
        self,
        iterator: Iterator[Any],
        keep: Callable[[Any], Any],
        site: Site,
        *,
        opencv_key: int | None,
    ) -> None:
        """With an `opencv_key`, OpenCV's generator is seeded before each output."""
        self._iterator = iterator
        self._outputs = iterator
        if opencv_key is not None:
            seeds = map(seed_opencv, iterate_keys(opencv_key))
            self._outputs = map(lambda _, output: output, seeds, iterator, strict=False)
        self._keep = keep
        self._site = site
        self._errors_in_a_row = 0
        self.generator_states: dict[str, Any] = {}  # While it is parked.

    def fill(self, sink: Sink) -> bool:
        while not sink.full:
            before = len(sink)
            try:
                return self._draw(sink)
            except USER_ERRORS as error:
                reraise_if_from_signal_handler(error)
                self._errors_in_a_row = 1 if len(sink) > before else self._errors_in_a_row + 1
                if self._errors_in_a_row > _MAX_ERRORS_IN_A_ROW:
                    origin = f"{_MAX_ERRORS_IN_A_ROW} elements in a row, so it is given up"
                    raise Failure.of_user(error, self._site.op.label, origin).to_error() from error
                sink.add_failure(functools.partial(self._site.user_failure, error))
        return False

    def _draw(self, sink: Sink) -> bool:
        values, keep, clock, deadline = sink.values, self._keep, time.perf_counter, sink.deadline
        as_is = IMMUTABLE if keep is own else ()
        stop_at = len(values) + sink.limit - len(sink)
        for value in self._outputs:
            values.append(value if type(value) in as_is else keep(value))
            if len(values) >= stop_at or clock() >= deadline:
                self._errors_in_a_row = 0
                return False
        return True

    def close(self) -> None:
        try:
            getattr(self._iterator, "close", lambda: None)()
        except USER_ERRORS as error:  # Nobody is waiting for an element any more.
            reraise_if_from_signal_handler(error)
            warn(f"{self._site.op.label} failed while cleaning up:\n{traceback.format_exc()}")


@dataclass(frozen=True)
class Generate(Calling, Serial):
    name = "from_generator"

    args: Blob[tuple[Any, ...]] = field(metadata={"key": "args"})

    def start(self, site: Site, pass_id: int) -> Stepper:
        function, args = self.function.value, own(self.args.value)

        def elements() -> Iterator[Any]:
            made = function.fn(*args)
            if inspect.isgenerator(made) and inspect.getgeneratorstate(made) == inspect.GEN_CLOSED:
                raise DataError(
                    "It returned a generator that is already used up. Make a new one in each call."
                )
            yield from made

        held = find_generators_for_pass(site, function.fn, args)
        return _Drawing(elements(), function.keep, site, pass_id=pass_id, held=held)


@dataclass(frozen=True)
class FromFunctions(Calling, Serial):
    """Its function is `next`."""

    name = "from_functions"

    init: Blob[Function] = field(metadata={"key": "init"})
    finalize: Blob[Function] = field(metadata={"key": "finalize"})

    def start(self, site: Site, pass_id: int) -> Stepper:
        functions = self.init.value.fn, self.function.value.fn, self.finalize.value.fn
        held = find_generators_for_pass(site, *functions)
        keep = self.function.value.keep
        return _Drawing(_Functions(*functions), keep, site, pass_id=pass_id, held=held)


@dataclass
class _Functions:
    init: Callable[[], Any]
    next: Callable[[Any], Any]
    finalize: Callable[[Any], Any]
    state: list[Any] | None = None  # Empty once it has been finalized, or if `init` raised.

    def __iter__(self) -> _Functions:
        return self

    def __next__(self) -> Any:
        if self.state is None:
            self.state = []
            self.state.append(self.init())
        if not self.state:
            raise StopIteration
        return self.next(self.state[0])

    def close(self) -> None:
        if self.state:
            self.finalize(self.state.pop())


class _Drawing(Stepper):
    def __init__(
        self,
        iterator: Iterator[Any],
        keep: Callable[[Any], Any],
        site: Site,
        *,
        pass_id: int,
        held: HeldGenerators,
    ) -> None:
        key = key_of(site.key, pass_id)
        self._lane = IteratorLane(
            iterator, keep, site, opencv_key=key if held.uses_opencv else None
        )
        self._generator_states = PrivateStates(key, held)

    def step(self, inputs: Block, deadline: float) -> Step:
        sink = Sink(0, len(inputs))
        sink.deadline = deadline
        with self._generator_states():
            ended = self._lane.fill(sink)
        return Step(sink.block(inputs.origins[:, : len(sink)]), len(sink), ended)

    def close(self) -> None:
        self._lane.close()


@dataclass(frozen=True)
class Interleave(Calling, Expanding):
    name = "interleave"
    skips = True

    cycle_length: int = field(default=1, metadata={"key": "cycle_length"})
    block_length: int = field(default=1, metadata={"key": "block_length"})
    pool: Blob[ThreadPool] | None = field(default=None, metadata={"key": "pool"})

    @property
    def independent(self) -> bool:
        return True

    @property
    def cycle(self) -> tuple[int, int]:
        return self.cycle_length, self.block_length

    def widened(self, cycle_length: int) -> Expanding:
        return replace(self, cycle_length=max(self.cycle_length, cycle_length))

    def expand(self, inputs: Block, turn: Turn, site: Site) -> Expansion:
        fn, watch = self.function.value.built(site)
        held = self.function.value.get_held_generators(site)
        keep = self.function.value.keep
        rows, origins = inputs.values.to_list(), inputs.good_origins
        keys, careful = element_keys(origins, site), beacon.is_careful()

        def open_lane(at: int, seeder: Seeder | None) -> Lane | list[Any] | Failure:
            if seeder:
                seeder(keys[at])
            opencv_key = keys[at] if held.uses_opencv else None
            if opencv_key is not None:
                seed_opencv(opencv_key)
            row = rows[at]
            try:
                if careful:
                    beacon.check_not_condemned(keys[at])
                result = fn(*row) if type(row) is tuple else fn(row)
                if type(result) is list and keep is own:
                    return own(result)  # type: ignore[no-any-return]
                if not isinstance(result, Pipeline):
                    return IteratorLane(iter(result), keep, site, opencv_key=opencv_key)
            except USER_ERRORS as error:
                reraise_if_from_signal_handler(error)
                return site.user_failure(error, origins[:, at])
            graph = in_pool(node_of(result), self.pool) if self.pool else node_of(result)
            graph = apply_stream_version(graph, self.stream_version)
            given = 0 if at or 0 in inputs.failures else turn.offset
            return BlockLane(nested_blocks(graph, keys[at], given, turn, site), site, given)

        with watch.seeding(held) as seeder:
            if seeder and isinstance(turn.parked, IteratorLane):
                seeder.resume(turn.parked.generator_states)
            expansion = drain(inputs, turn, lambda at: open_lane(at, seeder), site)
            if seeder and isinstance(expansion.parked, IteratorLane):
                expansion.parked.generator_states = seeder.get_states()
        return expansion


@dataclass(frozen=True)
class FlatMap(Interleave):
    name = "flat_map"
