"""Finds the part of a value that cannot be pickled, for an error message."""

import functools
import types
from collections.abc import Callable, Iterator
from typing import Any

from feedline_core.bytecode import summarize_code
from feedline_core.ops.function import Function


def find_unpicklable_part(value: Any, can_pickle: Callable[[Any], bool]) -> tuple[str, Any]:
    """Returns how the user's code names the innermost such part, and that part."""
    location, seen = "", {id(value)}
    while True:
        parts = (part for part in _iterate_parts(value, location) if id(part[1]) not in seen)
        found = next((part for part in parts if not can_pickle(part[1])), None)
        if found is None:
            return location, value
        location, value = found
        seen.add(id(value))


def _iterate_parts(value: Any, location: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Function):
        yield from (("fn", value.fn), ("init_args", value.init_args))
    elif isinstance(value, types.FunctionType):
        code = value.__code__
        for name, cell in zip(code.co_freevars, value.__closure__ or (), strict=True):
            yield f"the variable {name}", cell.cell_contents
        for name in sorted(value.__globals__.keys() & summarize_code(code).global_names):
            yield f"the variable {name}", value.__globals__[name]
        defaults = zip(
            code.co_varnames[: code.co_argcount][::-1],
            (value.__defaults__ or ())[::-1],
            strict=False,
        )
        for name, default in (*defaults, *(value.__kwdefaults__ or {}).items()):
            yield f"the default of {name}", default
    elif isinstance(value, types.MethodType | types.BuiltinMethodType):
        yield "self", value.__self__
    elif isinstance(value, functools.partial):
        yield from ((location, value.func), ("the partial's args", value.args))
        yield from ((f"the argument {name}", item) for name, item in value.keywords.items())
    elif isinstance(value, dict | list | tuple):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        yield from ((f"{location}[{key!r}]", item) for key, item in items)
    elif hasattr(value, "__dict__"):
        yield from ((f"{location}.{name}", item) for name, item in vars(value).items())
        if not isinstance(value, type):
            yield location, type(value)
