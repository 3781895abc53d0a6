"""Calls a user's function on each element of a block. No other code runs per element."""

import collections
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from sys import getrefcount
from types import BuiltinMethodType, MethodWrapperType
from typing import Any, Self

import numpy as np

from feedline_core import beacon
from feedline_core.arrays import Keys
from feedline_core.blocks import origins as origins_
from feedline_core.blocks.failure import Failure
from feedline_core.errors import InvalidArgumentError, InvalidTypeError
from feedline_core.graph import Blob, Node
from feedline_core.notes import warn
from feedline_core.ops.kinds import Site
from feedline_core.ownership import IMMUTABLE, OWN_FLAGS, own
from feedline_core.randomness.generators import KeyedGenerator
from feedline_core.randomness.held import HeldGenerators
from feedline_core.randomness.keys import as_keys, fold, key_of
from feedline_core.randomness.opencv import seed_opencv
from feedline_core.randomness.watch import PrivateStates, Watch, watch_for
from feedline_core.signals import reraise_if_from_signal_handler
from feedline_core.specs import check_spec, conform
from feedline_core.stream_version import VersionedOp
from feedline_core.threads import ThreadPool

# What a user's code may raise without ending the process that runs it.
USER_ERRORS = (Exception, SystemExit)

_SEQUENCE_TYPES = (list, tuple, np.ndarray)

Outcome = tuple[list[Any], dict[int, BaseException]]


def tag_of(fn: Any) -> str:
    """The function's name. A lambda has none, so the names that it uses stand in."""
    fn = getattr(fn, "func", fn) if isinstance(fn, functools.partial) else fn
    name = str(getattr(fn, "__name__", None) or type(fn).__name__)
    return " ".join([name, *sorted(fn.__code__.co_names)]) if name == "<lambda>" else name


@dataclass(frozen=True)
class Calling(VersionedOp):
    """An op with a user's function."""

    function: Blob[Function] = field(metadata={"key": "function"})
    tag: str = field(compare=False, metadata={"key": "tag"})
    # The node's key under stream version 1, which derives it from `tag`. The planner sets it.
    name_based_key: int = field(
        default=0, compare=False, kw_only=True, metadata={"key": "name_based_key"}
    )

    @classmethod
    def of(
        cls, fn: Any, init_args: Sequence[Any] = (), output_spec: Any = None, **attrs: Any
    ) -> Self:
        if output_spec is not None:
            check_spec(output_spec, "output_spec")
        return cls(Blob(Function(fn, init_args, output_spec)), tag_of(fn), **attrs)

    def apply_stream_version(self, node: Node, version: int) -> Node:
        node = super().apply_stream_version(node, version)
        return replace(node, key=self.name_based_key or node.key) if version == 1 else node

    @property
    def label(self) -> str:
        return f"{self.name}({self.tag.partition(' ')[0]})"

    @property
    def function_tag(self) -> str:
        return self.tag

    def spec(self, *inputs: Callable[[], Any]) -> Any:
        declared = self.function.value.output_spec
        return NotImplemented if declared is None else declared


def find_generators_for_pass(site: Site, *roots: Any) -> HeldGenerators:
    """Returns what to seed for code that runs once, such as a serial op's or a constructor."""
    is_version_1 = isinstance(site.op, VersionedOp) and site.op.stream_version == 1
    return HeldGenerators(() if is_version_1 else roots)


class Function:
    """A user's callable. A class whose instances are callable is built once in each process."""

    def __init__(self, fn: Any, init_args: Sequence[Any] = (), output_spec: Any = None) -> None:
        if not callable(fn):
            raise InvalidTypeError(f"Expected a function, but got {type(fn).__name__}: {fn!r}.")
        self.is_class = isinstance(fn, type) and any("__call__" in vars(c) for c in fn.__mro__)
        if init_args and not self.is_class:
            raise InvalidArgumentError(
                "init_args is for a class with a __call__ method. To pass arguments to a "
                "function, use functools.partial."
            )
        self.fn = fn
        self.init_args = tuple(init_args)
        self.output_spec = output_spec
        self._built: tuple[Callable[..., Any], Watch] | None = None
        self._held: HeldGenerators | None = None
        self._compute_signature: Callable[[Function], str] | None = None
        self._built_signature = ""
        self._has_warned = False
        self._pool: ThreadPool | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Function, (self.fn, self.init_args, self.output_spec)

    @property
    def keep(self) -> Callable[[Any], Any]:
        """Turns a result into an element."""
        spec = self.output_spec
        return own if spec is None else lambda result: conform(own(result), spec)

    def begin_epoch(self, compute_signature: Callable[[Function], str]) -> None:
        """Takes on the trainer's changes since the last epoch, as executors do with a new copy.

        A class is built again if `compute_signature` differs from when it was last built.
        """
        self._held = None
        self._compute_signature = compute_signature
        if self.is_class and self._built and compute_signature(self) != self._built_signature:
            self._built = None

    def built(self, site: Site) -> tuple[Callable[..., Any], Watch]:
        if self._built is None:
            fn = self._instance(site) if self.is_class else self.fn
            self._built = fn, watch_for(fn)
        return self._built

    def get_held_generators(self, site: Site) -> HeldGenerators:
        if self._held is None:
            fn = self.built(site)[0]
            # Indexing a plain sequence runs none of its items' code.
            is_plain = isinstance(fn, BuiltinMethodType | MethodWrapperType) and (
                type(fn.__self__) in _SEQUENCE_TYPES
            )
            self._held = HeldGenerators(() if is_plain else (fn,))
        return self._held

    def _instance(self, site: Site) -> Any:
        held = find_generators_for_pass(site, self.fn, self.init_args)
        try:
            with PrivateStates(key_of("init"), held)():
                if held.uses_opencv:
                    seed_opencv(key_of("init"))
                instance = self.fn(*self.init_args)
        except USER_ERRORS as error:
            reraise_if_from_signal_handler(error)
            # This ends the stream: as an element's error, every element could be skipped.
            raise Failure.of_user(error, site.op.label, "its constructor").to_error() from error
        if self._compute_signature:
            self._built_signature = self._compute_signature(self)
        return instance

    def call_each(
        self, rows: list[Any], origins: Keys, site: Site, *,
        threads: int = 0, pool: ThreadPool | None = None, rng: bool = False,
        keep: Callable[[Any], Any] | None = None,
    ) -> Outcome:  # fmt: skip
        """`keep(fn(row))` for each row that raises nothing, and by row the errors of the others."""
        fn, watch = self.built(site)
        held = self.get_held_generators(site)
        keep = keep or self.keep
        careful = beacon.is_careful()
        uses_opencv = held.uses_opencv
        if threads > 1 and not careful:
            if watch.admit_threads():
                with watch.forbid_draws(held):
                    return self._in_threads(fn, rows, origins, site, threads, pool, rng, keep)
            self._warn_of_threaded_draws(site)

        with watch.seeding(held) as seeder, beacon.showing(site, origins, skippable=True) as marker:
            if not (seeder or rng or careful or uses_opencv):
                return call_rows(fn, rows, keep, marker)
            keys = iter(element_keys(origins, site))
            generator = KeyedGenerator(site.key) if rng else None

            def prepared(*args: Any) -> Any:
                key = next(keys)
                if careful:
                    beacon.check_not_condemned(key)
                if seeder:
                    seeder(key)
                if uses_opencv:
                    seed_opencv(key)
                return fn(*args, rng=generator.at(key)) if generator else fn(*args)

            return call_rows(prepared, rows, keep, marker)

    def _warn_of_threaded_draws(self, site: Site) -> None:
        if not self._has_warned:
            self._has_warned = True
            warn(
                f"{site.op.label} draws from a generator that its num_parallel_calls threads would "
                "share, so it runs without them while it does. Use random_map and its rng."
            )

    def _in_threads(
        self, fn: Callable[..., Any], rows: list[Any], origins: Keys, site: Site,
        threads: int, shared: ThreadPool | None, rng: bool, keep: Callable[[Any], Any],
    ) -> Outcome:  # fmt: skip
        keys, remaining = element_keys(origins, site), iter(range(len(rows)))
        outcomes: list[Outcome] = [([], {})] * len(rows)
        uses_opencv = self.get_held_generators(site).uses_opencv

        def work() -> None:
            generator = KeyedGenerator(site.key) if rng else None
            for at in remaining:
                if uses_opencv:
                    seed_opencv(keys[at])
                call = functools.partial(fn, rng=generator.at(keys[at])) if generator else fn
                outcomes[at] = call_rows(call, [rows[at]], keep)
                del call  # A generator that is still referred to cannot be used again.

        pool = self._pool = self._pool or ThreadPool(threads)
        try:
            for future in [(shared or pool).submit(work) for _ in range(min(threads, len(rows)))]:
                future.result()
        finally:
            collections.deque(remaining, 0)  # After Ctrl-C, the threads take no more.
        errors = {at: failed[0] for at, (_, failed) in enumerate(outcomes) if failed}
        return [value for values, _ in outcomes for value in values], errors


def element_keys(origins: Keys, site: Site) -> list[int]:
    return fold(origins[origins_.KEY], as_keys(site.key)).tolist()  # type: ignore[no-any-return]


def call_rows(
    fn: Callable[..., Any], rows: list[Any], keep: Callable[[Any], Any], marker: Any = None
) -> Outcome:
    results: list[Any] = []
    errors: dict[int, BaseException] = {}
    remaining = enumerate(rows)
    marker = marker or [0]
    as_is = IMMUTABLE if keep is own else (bool,) if keep is bool else ()
    array = np.ndarray if keep is own else None
    result: Any = object()
    alone = getrefcount(result)
    while True:
        try:
            for marker[0], row in remaining:  # The beacon's row.
                result = fn(*row) if type(row) is tuple else fn(row)
                # An array that nobody else can reach needs no copy.
                if type(result) in as_is or (
                    type(result) is array
                    and getrefcount(result) == alone
                    and result.flags.num == OWN_FLAGS[result.ndim > 1]
                    and not result.dtype.hasobject
                ):
                    results.append(result)
                else:
                    results.append(keep(result))
            return results, errors
        except USER_ERRORS as error:
            reraise_if_from_signal_handler(error)
            errors[len(results) + len(errors)] = error
