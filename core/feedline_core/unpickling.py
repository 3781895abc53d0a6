"""Loads pickles that an earlier release may have stored in a dispatcher's state."""

import io
import pickle
from collections.abc import Callable, Iterable
from typing import Any

# A pickle names classes and functions by import path. When one of Feedline's is moved or renamed,
# add `"old.module:name": "new.module:name"` here. A class that is pickled by its `__dict__` also
# needs a `__setstate__` once an attribute is renamed.
MOVED_PATHS: dict[str, str] = {}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        stored_path = f"{module}:{name}"
        module, _, name = MOVED_PATHS.get(stored_path, stored_path).partition(":")
        return super().find_class(module, name)


def load_pickle(
    data: bytes | memoryview,
    *,
    buffers: Iterable[memoryview] = (),
    load_reference: Callable[[Any], Any] | None = None,
) -> Any:
    """Unpickles `data`.

    Args:
        data: The pickle.
        buffers: Its out-of-band buffers.
        load_reference: Returns the object for a persistent id in the pickle.
    """
    unpickler = _Unpickler(io.BytesIO(data), buffers=buffers)
    if load_reference:
        unpickler.persistent_load = load_reference  # type: ignore[method-assign]
    return unpickler.load()
