"""Ops that carry state from each element to the next. Each runs on one executor."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from feedline.arguments import whole
from feedline.dataset.base import Base
from feedline.specs import UNSPECIFIED, stated_spec
from feedline_core.blocks.failure import Failure
from feedline_core.blocks.infer import columnize
from feedline_core.errors import InvalidArgumentError, InvalidTypeError
from feedline_core.graph import Blob, Node
from feedline_core.ops.function import Function, tag_of
from feedline_core.ops.iterables import FlatMap
from feedline_core.ops.mapping import Judge
from feedline_core.ops.sources import Slices
from feedline_core.ops.stateful import GroupByKey, Scan, TakeWhile, Unique, check_structure
from feedline_core.ownership import own
from feedline_core.specs import TensorSpec


class Stateful(Base):
    def scan(
        self, initial_state: Any, scan_func: Callable[[Any, Any], Any], name: str | None = None,
        *, output_spec: Any = None,
    ) -> Self:  # fmt: skip
        """`scan_func(state, element)` returns `(new state, output)`."""
        initial = Blob(own(initial_state), constant=True)
        return self._then(Scan.of(scan_func, (), output_spec, initial=initial))

    def reduce(
        self, initial_state: Any, reduce_func: Callable[[Any, Any], Any], name: str | None = None
    ) -> Any:
        """Reads an epoch, calling `reduce_func(state, element)` here. Returns the last state."""
        fn, state = Function(reduce_func).fn, own(initial_state)
        with iter(self) as elements:
            for at, element in enumerate(elements):
                try:
                    state = fn(state, element)
                except Exception as error:
                    failure = Failure.of_user(error, f"reduce({tag_of(fn)})", f"element {at}")
                    raise failure.to_error() from error
                check_structure(state, initial_state)
        return state

    def take_while(self, predicate: Callable[..., Any], name: str | None = None) -> Self:
        return self._then(Judge.of(predicate, title="take_while", verdict="truth"))._then(
            TakeWhile()
        )

    def unique(self, name: str | None = None) -> Self:
        """The first of each distinct whole number or text."""
        spec = stated_spec(self._node)
        suits = type(spec) is TensorSpec and spec.dtype.kind in "iuSUO" and spec.allows_shape(())
        if spec is not UNSPECIFIED and not suits:
            raise InvalidTypeError(f"unique takes whole numbers or text, not {spec}.")
        return self._then(Unique())

    def group_by_window(
        self, key_func: Callable[..., Any], reduce_func: Callable[[Any, Any], Any],
        window_size: int | None = None, window_size_func: Callable[[Any], int] | None = None,
        name: str | None = None,
    ) -> Self:  # fmt: skip
        """Gathers elements by a whole-number key, and flattens `reduce_func(key, window)`."""
        if (window_size is None) == (window_size_func is None):
            raise InvalidArgumentError(
                "group_by_window needs one of window_size and window_size_func."
            )
        size = (
            Blob(Function(window_size_func))
            if window_size is None
            else whole(window_size, "window_size", 1)
        )
        keyed = self._then(Judge.of(key_func, title="group_by_window", verdict="number"))
        reducing = _Reducing(Function(reduce_func).fn, type(self))
        return keyed._then(GroupByKey(size))._then(
            FlatMap(Blob(Function(reducing)), tag_of(reduce_func))
        )


@dataclass(frozen=True)
class _Reducing:
    reduce_func: Callable[[Any, Any], Any]
    dataset_class: type[Base]

    def __call__(self, key: int, elements: list[Any]) -> Any:
        window = self.dataset_class(Node(Slices.within(columnize(elements))))
        return self.reduce_func(np.int64(key), window)
