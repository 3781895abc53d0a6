"""A blob's bytes: the count and the sizes of its parts, then the parts, each aligned.

The first part is a pickle, and the others are its large buffers. An executor maps those rather
than reading them, so that a host holds each once.
"""

import hashlib
import pickletools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline_core.arrays import Array
from feedline_core.blocks.codec import aligned
from feedline_core.unpickling import load_pickle

# By module name: its file, its folders if it is a package, its source.
Sources = dict[str, tuple[str | None, list[str] | None, bytes]]


class Shipped(NamedTuple):
    """What a package's blob holds."""

    sources: Sources
    # Only in a dispatcher's state of format 1: pickles, by module, any classes, and variable.
    changed: dict[tuple[str, ...], bytes]
    argv: list[str] | None  # If the package reads the command line.


class PackedBlob:
    """It refers to the buffers that it was made from, and copies none."""

    def __init__(self, parts: Sequence[Any]) -> None:
        sizes = np.array([len(parts), *map(len, parts)], "<u8").tobytes()
        padded = ((part, bytes(aligned(len(part)) - len(part))) for part in (sizes, *parts))
        self.pieces = [piece for pair in padded for piece in pair]
        self.size = sum(map(len, self.pieces))
        digest = hashlib.sha256()
        for piece in self.pieces:
            digest.update(piece)
        self.digest = digest.hexdigest()


def open_blob(data: Array, load_reference: Callable[[Any], Any] | None = None) -> Any:
    """Unpickles a blob. `load_reference` gives the module variables that it refers to."""
    pickled, *buffers = _split_parts(data)
    return load_pickle(pickled, buffers=buffers, load_reference=load_reference)


def holds_bytecode(data: Array) -> bool:
    """Whether a blob has a function by value, which only the same minor version can load."""
    operations = pickletools.genops(bytes(_split_parts(data)[0]))
    return any(argument == "_make_function" for _, argument, _ in operations)


def _split_parts(data: Array) -> list[memoryview]:
    count = int(data[:8].view("<u8")[0])
    start, parts = aligned(8 + 8 * count), []
    for size in data[8 : 8 + 8 * count].view("<u8").tolist():
        parts.append(data[start : start + size].data)
        start += aligned(size)
    return parts
