"""cloudpickle, with functions that keep their file's name, so that tracebacks can point into it."""

import annotationlib
import contextlib
import importlib
import io
import marshal
import os
import types
from collections.abc import Iterator
from typing import Any

import cloudpickle

from feedline_core.randomness.generators import get_global_generators, is_generator
from feedline_core.subclasses import needs_instance_reduction, reduce_instance

_WITHOUT_REFERENCES = 2  # Later marshal formats vary with reference counts.


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if needs_instance_reduction(type(value)):
            return reduce_instance(value)
        if isinstance(value, types.CodeType):
            bare = marshal.dumps(value.replace(co_consts=()), _WITHOUT_REFERENCES)
            return _code, (bare, *map(_marshalled, value.co_consts))
        if is_generator(value):
            # A copy of a global one, as `from random import random` holds, would be another.
            for name, generator in get_global_generators().items():
                if value is generator:
                    return _get_global_generator, (name,)
        if value is os.environ:  # A copy would hold every variable.
            return getattr, (os, "environ")
        if _answers_any_attribute(type(value)) and type(value) not in self.dispatch_table:
            return _reduce_with_plain_state(value)
        if isinstance(value, annotationlib.ForwardRef):  # It holds all of its module's globals.
            return annotationlib.ForwardRef, (value.__forward_arg__,)
        if isinstance(value, types.FunctionType) and value.__annotate__:
            with _readable_annotations(value):
                return super().reducer_override(value)
        return super().reducer_override(value)


def _answers_any_attribute(cls: type) -> bool:
    """Unpickling asks an empty instance for `__setstate__`, which such a class tends to fail at."""
    return hasattr(cls, "__getattr__") and not (
        issubclass(cls, type | types.ModuleType) or hasattr(cls, "__setstate__")
    )


def _reduce_with_plain_state(value: Any) -> Any:
    reduced = value.__reduce_ex__(5)
    if isinstance(reduced, str) or len(reduced) != 5 or not isinstance(reduced[2], dict):
        return reduced
    return *reduced, _update_attributes


def _update_attributes(value: Any, attributes: dict[str, Any]) -> None:
    if attributes is value:  # A dict whose items are its attributes.
        object.__setattr__(value, "__dict__", value)
    else:
        object.__getattribute__(value, "__dict__").update(attributes)


def _get_global_generator(name: str) -> Any:
    importlib.import_module(name)
    return get_global_generators()[name]


def _marshalled(constant: Any) -> bytes | list[Any]:
    try:
        return marshal.dumps(constant, _WITHOUT_REFERENCES)
    except ValueError:  # That format has no slices.
        return [constant]


def _code(bare: bytes, *constants: bytes | list[Any]) -> types.CodeType:
    opened = (marshal.loads(each) if isinstance(each, bytes) else each[0] for each in constants)
    code: types.CodeType = marshal.loads(bare)
    return code.replace(co_consts=tuple(opened))


@contextlib.contextmanager
def _readable_annotations(function: types.FunctionType) -> Iterator[None]:
    """cloudpickle reads them, but they may name what only a type checker imports."""
    try:
        annotationlib.get_annotations(function)
    except Exception:
        annotate = function.__annotate__
        as_text = annotationlib.get_annotations(function, format=annotationlib.Format.STRING)
    else:
        yield
        return
    function.__annotations__ = as_text
    try:
        yield
    finally:
        function.__annotate__ = annotate


def dumps(value: Any) -> bytes:
    out = io.BytesIO()
    Pickler(out).dump(value)
    return out.getvalue()
