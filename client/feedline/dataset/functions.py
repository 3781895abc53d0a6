"""Ops that treat each element by itself."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from feedline.arguments import seed_of, tf_keywords, tunable, whole
from feedline.dataset.base import Base
from feedline_core.example.features import Feature
from feedline_core.graph import AUTOTUNE
from feedline_core.ops.filtering import Filter, IgnoreErrors, IgnoreSomeErrors
from feedline_core.ops.iterables import FlatMap, Interleave
from feedline_core.ops.mapping import Map, RandomMap
from feedline_core.ops.parsing import ParseExample

Function = Callable[..., Any]

_CYCLE_LENGTH = 16


class Functions(Base):
    @tf_keywords(map_func="fn", synchronous=None, use_unbounded_threadpool=None, name=None)
    def map(
        self, fn: Function, num_parallel_calls: int | None = None,
        deterministic: bool | None = None, *, output_spec: Any = None,
        init_args: Sequence[Any] = (),
    ) -> Self:  # fmt: skip
        """Calls `fn` on each element. A class is built once in each process, from `init_args`.

        `num_parallel_calls` adds threads, for a function that waits on I/O.
        """
        threads = _threads(num_parallel_calls)
        return self._then(Map.of(fn, init_args, output_spec, threads=threads))

    def random_map(
        self, fn: Function, seed: int | None = None, *, num_parallel_calls: int | None = None,
        output_spec: Any = None, init_args: Sequence[Any] = (),
    ) -> Self:  # fmt: skip
        """Calls `fn(*element, rng=generator)`, with a stream of its own for each element."""
        threads = _threads(num_parallel_calls)
        op = RandomMap.of(fn, init_args, output_spec, threads=threads, seed=seed_of(seed))
        return self._then(op)

    def filter(self, predicate: Function, name: str | None = None) -> Self:
        return self._then(Filter.of(predicate))

    def flat_map(
        self, map_func: Function, name: str | None = None, *, output_spec: Any = None
    ) -> Self:
        """The elements of the dataset, or the iterable, that `map_func` returns for each input."""
        return self._then(FlatMap.of(map_func, (), output_spec))

    def interleave(
        self, map_func: Function, cycle_length: int | None = None, block_length: int | None = None,
        num_parallel_calls: int | None = None, deterministic: bool | None = None,
        name: str | None = None, *, output_spec: Any = None,
    ) -> Self:  # fmt: skip
        """Like `flat_map`, taking `block_length` elements in turn from `cycle_length` inputs."""
        _threads(num_parallel_calls)  # Only checked: inputs run on all executors anyway.
        cycle = tunable(cycle_length, "cycle_length", _CYCLE_LENGTH)
        block = 1 if block_length is None else whole(block_length, "block_length", 1)
        op = Interleave.of(map_func, (), output_spec, cycle_length=cycle, block_length=block)
        return self._then(op)

    def parse_example(self, features: Mapping[str, Feature]) -> Self:
        """Parses `tf.Example` records, single or batched. Batching first is faster."""
        return self._then(ParseExample.of(features))._checked()

    @tf_keywords(log_warning=None, name=None)
    def ignore_errors(self, max_errors: int | None = None) -> Self:
        """Skips the elements that are errors, up to `max_errors` in a pass. Skips are logged."""
        if max_errors is None or isinstance(max_errors, bool):  # tf.data has log_warning there.
            return self._then(IgnoreErrors())
        return self._then(IgnoreSomeErrors(whole(max_errors, "max_errors", 0)))


def _threads(num_parallel_calls: int | None) -> int:
    """`AUTOTUNE` adds none by itself, as executors already fill the cores."""
    return (
        0
        if num_parallel_calls is None
        else tunable(num_parallel_calls, "num_parallel_calls", AUTOTUNE)
    )
