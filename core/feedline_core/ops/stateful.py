"""Serial ops that carry state from each element to the next."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from feedline_core.arrays import Keys
from feedline_core.blocks import origins as origins_
from feedline_core.blocks.block import Block
from feedline_core.blocks.columns import Column, Dense, Values
from feedline_core.blocks.failure import Failure
from feedline_core.errors import DataError, InvalidArgumentError
from feedline_core.graph import Blob
from feedline_core.nest import container_of, map_leaves
from feedline_core.ops.function import (
    USER_ERRORS,
    Calling,
    Function,
    call_rows,
    find_generators_for_pass,
)
from feedline_core.ops.kinds import Serial, Site, Step, Stepper, block_of
from feedline_core.ops.mapping import judged
from feedline_core.ownership import IMMUTABLE, own
from feedline_core.randomness.keys import key_of
from feedline_core.randomness.opencv import iterate_keys, seed_opencv
from feedline_core.randomness.watch import PrivateStates
from feedline_core.signals import reraise_if_from_signal_handler
from feedline_core.stream_version import VersionedOp


@dataclass(frozen=True)
class Scan(Calling, Serial):
    name = "scan"

    initial: Blob[Any] = field(metadata={"key": "initial"})

    def length(self, *inputs: int) -> int:
        return inputs[0]

    def start(self, site: Site, pass_id: int) -> Stepper:
        return _Scanning(self.function.value, own(self.initial.value), site, pass_id)


class _Scanning(Stepper):
    def __init__(self, function: Function, state: Any, site: Site, pass_id: int) -> None:
        self._fn, self._keep = function.built(site)[0], function.keep
        self._state = state
        self._nest = map_leaves(lambda *_: None, state)
        self._site = site
        key, held = key_of(site.key, pass_id), find_generators_for_pass(site, self._fn)
        self._generator_states = PrivateStates(key, held)
        self._opencv_keys = iterate_keys(key) if held.uses_opencv else None

    def step(self, inputs: Block, deadline: float) -> Step:
        with self._generator_states():
            rows = [(element,) for element in inputs.values.to_list()]
            values, errors = call_rows(self._advance, rows, self._keep)
        results = block_of(Values(values), inputs.good_origins, errors, self._site)
        return Step(inputs.with_results(results.values, results.failures), len(inputs))

    def _advance(self, element: Any) -> Any:
        if self._opencv_keys:
            seed_opencv(next(self._opencv_keys))
        result = self._fn(self._state, element)
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise DataError("scan's function must return a pair: (new state, output).")
        if self._nest is not None or type(result[0]) not in IMMUTABLE:
            check_structure(result[0], self._nest)
        self._state = result[0]
        return result[1]


def check_structure(state: Any, initial: Any) -> None:
    def is_leaf(path: str, _: Any, leaf: Any) -> None:
        if container := container_of(leaf):
            raise InvalidArgumentError(f"{path} should be a single value, but is {container}.")

    try:
        map_leaves(is_leaf, initial, state, path="state")
    except InvalidArgumentError as error:
        raise DataError(f"The state must keep the initial state's structure: {error}") from None


@dataclass(frozen=True)
class TakeWhile(Serial, Stepper):
    """Its inputs are `(verdict, element)`. It has no state, so it is its own stepper."""

    name = "take_while"

    def spec(self, *inputs: Callable[[], Any]) -> Any:
        return inputs[0]()[1]

    def start(self, site: Site, pass_id: int) -> Stepper:
        return self

    def step(self, inputs: Block, deadline: float) -> Step:
        verdicts, block = judged(inputs)
        refused = block.good_rows[verdicts == 0]
        return Step(
            block.slice(0, refused[0] if len(refused) else len(block)), len(block), len(refused) > 0
        )


@dataclass(frozen=True)
class Unique(Serial):
    name = "unique"

    def start(self, site: Site, pass_id: int) -> Stepper:
        return _Deduplicating(site)


class _Deduplicating(Stepper):
    def __init__(self, site: Site) -> None:
        self._site = site
        self._seen: set[Any] = set()

    def step(self, inputs: Block, deadline: float) -> Step:
        block, seen = inputs.settled(plain=True), self._seen
        origins, repeats, failures = block.good_origins, [], {}
        for at, value in enumerate(scalars_of(block.values)):
            if type(value) not in (int, str, bytes):
                error = DataError(f"It takes whole numbers or text, not {type(value).__name__}.")
                failures[at] = self._site.failure(error, origins[:, at])
            elif value in seen:
                repeats.append(at)
            else:
                seen.add(value)
        kept = np.delete(np.arange(len(block)), block.good_rows[repeats])
        return Step(block.failing(failures).take(kept), len(block))


def scalars_of(column: Column) -> list[Any]:
    """The values, with Python's scalars for NumPy's."""
    if isinstance(column, Dense) and len(column.shape) == 1:
        return column.array().tolist()  # type: ignore[no-any-return]
    values = column.take(np.arange(len(column))).to_list()
    return [value.item() if getattr(value, "ndim", None) == 0 else value for value in values]


@dataclass(frozen=True)
class GroupByKey(VersionedOp, Serial):
    """Its inputs are `(key, element)`. It gives `(key, list of elements)` as each window fills."""

    name = "group_by_window"

    size: int | Blob[Function] = field(metadata={"key": "size"})

    def spec(self, *inputs: Callable[[], Any]) -> Any:
        return NotImplemented

    def start(self, site: Site, pass_id: int) -> Stepper:
        return _Grouping(self.size, site, pass_id)


@dataclass
class _Window:
    size: int
    origin: Keys
    elements: list[Any]


class _Grouping(Stepper):
    def __init__(self, size: int | Blob[Function], site: Site, pass_id: int) -> None:
        self._size = size
        self._site = site
        self._open: dict[int, _Window] = {}
        held = find_generators_for_pass(site, None if isinstance(size, int) else size.value.fn)
        self._generator_states = PrivateStates(key_of("window sizes", pass_id), held)

    def step(self, inputs: Block, deadline: float) -> Step:
        keys, block = judged(inputs)
        pairs = zip(keys.tolist(), block.values.take(np.arange(len(keys))).to_list(), strict=True)
        outputs: list[tuple[Keys, Any]] = []
        with self._generator_states():
            for row in range(len(block)):
                if row in block.failures:
                    outputs.append((block.origins[:, row], block.failures[row]))
                    continue
                key, element = next(pairs)
                window = self._open.get(key) or self._begin(key, block.origins[:, row].copy())
                if isinstance(window, Failure):
                    outputs.append((block.origins[:, row], window))
                    continue
                window.elements.append(element)
                if len(window.elements) == window.size:
                    outputs.append((window.origin, (key, self._open.pop(key).elements)))
        return Step(_block_of(outputs), len(block))

    def _begin(self, key: int, origin: Keys) -> _Window | Failure:
        try:
            size = (
                self._size
                if isinstance(self._size, int)
                else operator.index(self._size.value.fn(np.int64(key)))
            )
            if size < 1:
                raise DataError(f"window_size_func must return 1 or more; got {size}.")
        except USER_ERRORS as error:
            reraise_if_from_signal_handler(error)
            return self._site.user_failure(error, origin)
        return self._open.setdefault(key, _Window(size, origin, []))

    def flush(self) -> Step:
        rest = [
            (window.origin, (key, window.elements)) for key, window in sorted(self._open.items())
        ]
        return Step(_block_of(rest), 0, finished=True)


def _block_of(outputs: list[tuple[Keys, Any]]) -> Block:
    origins = np.stack([origin for origin, _ in outputs], axis=1) if outputs else origins_.none(0)
    failures = {row: each for row, (_, each) in enumerate(outputs) if isinstance(each, Failure)}
    values = [each for row, (_, each) in enumerate(outputs) if row not in failures]
    return Block(Values(values), origins, failures)
