"""Checks of arguments, so that a mistake is reported at the call that made it."""

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any, cast

from feedline_core.errors import InvalidArgumentError, InvalidTypeError
from feedline_core.graph import AUTOTUNE, Node, Pipeline, node_of

_INT64_MAX = (1 << 63) - 1


def whole(value: Any, name: str, least: int = -_INT64_MAX - 1) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise InvalidTypeError(f"{name} must be a whole number; got {value!r}.") from None
    if number < least:
        raise InvalidArgumentError(f"{name} must be at least {least}; got {number}.")
    if number > _INT64_MAX:
        raise InvalidArgumentError(f"{name} must fit in 64 bits; got {number}.")
    return number


def wholes(values: Any, name: str, least: int = -_INT64_MAX - 1) -> tuple[int, ...]:
    if not isinstance(values, Iterable):
        raise InvalidTypeError(f"{name} must be a list of whole numbers; got {values!r}.")
    return tuple(whole(value, f"Each of {name}", least) for value in values)


def tunable(value: Any, name: str, default: int, least: int = 1) -> int:
    """A whole number, or `default` for `None` and `AUTOTUNE`."""
    return default if value is None or whole(value, name) == AUTOTUNE else whole(value, name, least)


def seed_of(value: Any) -> int | None:
    if value is not None and not hasattr(value, "__index__"):
        raise InvalidTypeError(f"seed must be a whole number; got {value!r}.")
    return None if value is None else operator.index(value)


def dataset_node(value: Any, name: str) -> Node:
    if not isinstance(value, Pipeline):
        raise InvalidTypeError(f"{name} must be a Dataset; got {type(value).__name__}.")
    return node_of(value)


def dataset_nodes(datasets: Any) -> list[Node]:
    if not isinstance(datasets, list | tuple):
        raise InvalidTypeError(f"datasets must be a list; got {type(datasets).__name__}.")
    if not datasets:
        raise InvalidArgumentError("datasets must hold at least one dataset.")
    return [dataset_node(each, f"datasets[{at}]") for at, each in enumerate(datasets)]


def instance[T](value: Any, cls: type[T], name: str) -> T:
    if not isinstance(value, cls):
        raise InvalidTypeError(f"{name} must be a {cls.__name__}; got {value!r}.")
    return value


def tf_keywords[Method: Callable[..., Any]](**ours: str | None) -> Callable[[Method], Method]:
    """Accepts tf.data's names for keywords. One that stands for `None` has no effect here."""

    def decorate(method: Method) -> Method:
        @functools.wraps(method)
        def renaming(*args: Any, **keywords: Any) -> Any:
            renamed = {ours.get(name, name): value for name, value in keywords.items()}
            return method(*args, **{name: value for name, value in renamed.items() if name})

        return cast(Method, renaming)

    return decorate
