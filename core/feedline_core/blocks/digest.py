"""Hashes of elements, the same in any process and however a stream is cut into blocks.

Checkpoints hold these, so how a value is hashed is part of their format.
"""

import pathlib
import types
import zlib
from collections.abc import Callable
from typing import Any

import msgpack
import numpy as np

from feedline_core.arrays import Array, Ints, Keys
from feedline_core.blocks.block import Block
from feedline_core.blocks.columns import Column, Dense, Mixed, Struct
from feedline_core.blocks.infer import settle
from feedline_core.blocks.segments import Text
from feedline_core.graph import Pipeline
from feedline_core.nest import container_of
from feedline_core.ownership import is_torch_tensor
from feedline_core.randomness.generators import is_generator
from feedline_core.randomness.keys import fold
from feedline_core.subclasses import get_numpy_array, is_subclass_array

_WORD_MASK = (1 << 64) - 1
_DIGEST_MASK = np.uint64((1 << 48) - 1)  # Any JSON reader keeps such a number exact.
_MIN_FOLDED_BYTES = 16 << 10
_FOLDED_WORD_COUNT = 251  # A prime, so that reordering an image's rows changes the sums.
_OPAQUE_TYPES = (type, types.FunctionType, types.ModuleType, Pipeline)


def hash_rows(block: Block) -> Ints:
    """Returns a hash for each row. Of an error, only the type counts."""
    hashes = np.empty(len(block), np.uint64)
    hashes[block.good_rows] = _hash_column(settle(block.values, plain=True))
    for row, failure in block.failures.items():
        hashes[row] = zlib.crc32(failure.type_name.encode())
    return hashes.view(np.int64)


def accumulate_digests(row_hashes: Ints, *, position: int, digest: int) -> Ints:
    """Returns the stream's digest after each of these rows.

    Args:
        row_hashes: From `hash_rows`.
        position: That of the first row.
        digest: That of all rows before it.
    """
    terms = fold(row_hashes.view(np.uint64), np.arange(position, position + len(row_hashes)))
    digests: Ints = ((np.cumsum(terms) + np.uint64(digest)) & _DIGEST_MASK).view(np.int64)
    return digests


def _hash_column(column: Column) -> Keys:
    if isinstance(column, Mixed):
        return np.concatenate(list(map(_hash_column, column.children)))[column.places]
    if isinstance(column, Struct):
        # A sum, as the order of a mapping's keys may come from a set.
        hashes = np.zeros(len(column), np.uint64)
        for key, child in zip(column.container.keys, column.children, strict=True):
            hashes += fold(_hash_column(child), np.array([zlib.crc32(str(key).encode())]))
        return hashes
    if isinstance(column, Dense) and len(column.shape) == 1 and _fits_in_word(column.dtype):
        return column.array().view(f"u{column.dtype.itemsize}").astype(np.uint64)
    values = column.to_list()
    if isinstance(column, Text) and column.form == "int":  # Some would be `Dense` by themselves.
        words = (value & _WORD_MASK for value in values)
        return np.fromiter(words, np.uint64, len(values))
    return np.array(hash_values(values), np.uint64)


def _fits_in_word(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biuf" and dtype.itemsize <= 8


def hash_values(values: list[Any]) -> list[int]:
    """Returns a hash of each value. An object counts by the state that it would be pickled with."""
    pack = msgpack.Packer(default=_describe, unicode_errors="surrogatepass").pack
    try:
        return list(map(zlib.crc32, map(pack, values)))
    except Exception:  # One of them refers to itself, or cannot be pickled.
        if len(values) == 1:
            return [0]
        return [hash_values([value])[0] for value in values]


def describe_array(value: Any, compute_checksum: Callable[[Any], int]) -> Any:
    """Returns what msgpack hashes for an array or a NumPy scalar, or `None` for another value."""
    if is_subclass_array(value):
        value = get_numpy_array(value)
    if isinstance(value, np.generic):
        return value.tobytes()
    if isinstance(value, np.ndarray):
        if value.dtype.hasobject:
            return value.ravel().tolist()
        return value.shape, compute_checksum(np.ascontiguousarray(value).view(np.uint8).ravel())
    return None


def _compute_folded_checksum(data: Array) -> int:
    """Adds up rows of words before the CRC, which is several times faster for a large array."""
    if len(data) < _MIN_FOLDED_BYTES:
        return zlib.crc32(data.data)
    row_bytes = 8 * _FOLDED_WORD_COUNT
    folded_bytes = len(data) // row_bytes * row_bytes
    sums = data[:folded_bytes].view("<u8").reshape(-1, _FOLDED_WORD_COUNT).sum(axis=0)
    return zlib.crc32(data[folded_bytes:].data, zlib.crc32(sums.data))


def _describe(value: Any) -> Any:
    if (description := describe_array(value, _compute_folded_checksum)) is not None:
        return description
    if isinstance(value, int):
        return format(value, "x")
    if container := container_of(value, tensors=True):
        return list(container.children(value))
    if isinstance(value, set | frozenset):
        return sorted(hash_values(list(value)))
    if isinstance(value, pathlib.PurePath):
        return str(value)
    if is_torch_tensor(value):
        return [value.detach().to_dense().cpu().double().numpy()]
    if isinstance(value, _OPAQUE_TYPES) or is_generator(value):
        return None
    reduced = value.__reduce_ex__(4)
    if isinstance(reduced, str):
        return reduced
    _, arguments, *rest = reduced
    return [arguments, *rest[:1], *(list(items or ()) for items in rest[1:3])]
