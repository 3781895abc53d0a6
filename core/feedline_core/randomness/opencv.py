"""Seeds OpenCV's global generator.

Each thread has its own, and its state can be neither read nor set. So it is seeded before every
call of a function that names OpenCV, in whichever thread makes the call.
"""

import contextlib
import importlib
import sys
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from feedline_core.object_search import PendingImport

_SEED_MASK = (1 << 31) - 1
_KEY_STEP = 0x9E3779B97F4A7C15


def is_opencv(value: Any) -> bool:
    """Whether `value` is the `cv2` module, or one of its functions."""
    if type(value) is PendingImport:
        return value.name == "cv2"
    module = sys.modules.get("cv2")
    if module and type(value) is types.BuiltinFunctionType:
        return vars(module).get(value.__name__) is value
    return value is module


def seed_opencv(key: int) -> None:
    if module := sys.modules.get("cv2"):
        module.setRNGSeed((key >> 32) & _SEED_MASK)


@contextlib.contextmanager
def isolate_opencv() -> Iterator[None]:
    """Afterwards, this thread's draws depend on its earlier state, and on no seed set meanwhile."""
    try:
        module = importlib.import_module("cv2")
    except ImportError:  # The function raises this itself, or does without.
        yield
        return
    next_seed = int(module.randu(np.zeros(1, np.int32), 0, _SEED_MASK).item())
    try:
        yield
    finally:
        module.setRNGSeed(next_seed)


def iterate_keys(key: int) -> Iterator[int]:
    """Yields a key for each call of code that has only one `key` for many elements."""
    while True:
        key = (key * _KEY_STEP + 1) % (1 << 64)
        yield key
