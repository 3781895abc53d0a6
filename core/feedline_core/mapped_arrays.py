"""Opens a memory-mapped array that travelled as its path."""

import os
import platform
from typing import Any

import numpy as np

from feedline_core.arrays import Array
from feedline_core.errors import StorageError


def open_mapped(
    path: str, size: int, version: int, shape: tuple[int, ...], dtype: Any, offset: int,
    strides: tuple[int, ...],
) -> Array:  # fmt: skip
    """`version` is unused here: it gives a rewritten file another pickle."""
    if not os.path.isfile(path) or os.path.getsize(path) != size:
        raise StorageError(
            f"The pipeline maps {path}, but worker {platform.node()} sees no such file of {size} "
            "bytes. Put it on storage that the workers share, or load it with numpy.array()."
        )
    return np.ndarray(shape, dtype, np.memmap(path, np.uint8, "r"), offset, strides)
