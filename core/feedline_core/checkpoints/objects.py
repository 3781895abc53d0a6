"""Digests of the objects in a source, by which a resume notices that they are in another order.

Checkpoints hold these digests, so what they cover is part of their format. Of text, only what
follows the last slash counts, since the directory of a dataset's files may move.
"""

import pathlib
import re
import zlib
from collections.abc import Iterator, Sized
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from feedline_core.arrays import Ints
from feedline_core.blocks.digest import hash_values
from feedline_core.graph import Blob, Op
from feedline_core.object_search import get_attributes
from feedline_core.ops.sources import Items, Slices
from feedline_core.ownership import IMMUTABLE, is_torch_tensor

_SEQUENCE_TYPES = (list, tuple, range, np.ndarray)
_MEMO_NAME = re.compile("cache|memo(?!ry)", re.IGNORECASE)  # Reading fills such an attribute.
_SAMPLED_ITEMS = 1024
_SAMPLED_INDEX_ENTRIES = 256
_MAX_DEPTH = 4
_MAX_PARTS = 64

_digests: WeakKeyDictionary[Blob[Any], int] = WeakKeyDictionary()


def record_dataset_object(op: Items) -> None:
    """Takes the digest of a dataset object now, before reading it can change its attributes."""
    if type(_get_sequence(op)) not in _SEQUENCE_TYPES:
        get_objects_digest(op)


def get_objects_digest(op: Op) -> int | None:
    """Returns `None` for an op that holds no objects of the user's."""
    if isinstance(op, Items):
        if op.function not in _digests:
            _digests[op.function] = _compute_digest(_sample_sequence(_get_sequence(op), op.size))
        return _digests[op.function]
    if isinstance(op, Slices) and (column := op.data.value[0]).has_objects:
        return _compute_digest(column.take(spread_indices(op.size, _SAMPLED_ITEMS)).to_list())
    return None


def spread_indices(size: int, max_count: int) -> Ints:
    """Returns evenly spaced indices below `size`, the first and the last among them."""
    return np.linspace(0, size - 1, min(size, max(max_count, 2)), dtype=np.int64)


def _get_sequence(op: Items) -> Any:
    return getattr(op.function.value.fn, "__self__", None)


def _compute_digest(items: list[Any]) -> int:
    hashes = hash_values([_strip_directories(item, _MAX_DEPTH) for item in items])
    return zlib.crc32(np.array(hashes, "<u4").data)


def _sample_sequence(sequence: Any, size: int) -> list[Any]:
    if type(sequence) not in _SEQUENCE_TYPES:
        return list(_iterate_index_entries(sequence, _MAX_DEPTH))
    if isinstance(sequence, np.ndarray) and not sequence.dtype.hasobject:
        return []  # The source's summary covers plain data.
    return [sequence[index] for index in spread_indices(size, _SAMPLED_ITEMS).tolist()]


def _iterate_index_entries(dataset: Any, depth: int) -> Iterator[Any]:
    """Yields from a dataset's lists that have an entry for each item, such as paths or indices."""
    try:
        size = len(dataset)
    except Exception:
        return
    indices = spread_indices(size, _SAMPLED_INDEX_ENTRIES)
    for name, value in sorted(get_attributes(dataset).items()):
        if _MEMO_NAME.search(name):
            continue
        if is_torch_tensor(value) and value.ndim == 1 and not value.is_floating_point():
            value = value.numpy(force=True)
        elif name == "_indices" and hasattr(type(value), "column"):  # A Hugging Face dataset's.
            value = value.column(0).to_numpy()
        cls = type(value)
        is_index_array = cls is np.ndarray and value.ndim == 1 and value.dtype.kind != "f"
        if cls in (list, tuple) and value and _is_dataset(value[0]):
            parts = value[:_MAX_PARTS] if depth else ()
            yield from (each for part in parts for each in _iterate_index_entries(part, depth - 1))
        elif (cls in (list, tuple) or is_index_array) and len(value) == size:
            yield from (value[index] for index in indices.tolist())
        elif cls.__name__ == "DataFrame" and hasattr(cls, "iloc") and len(value) == size:
            yield from value.iloc[indices].to_numpy(object).tolist()
        elif depth and _is_dataset(value):
            yield from _iterate_index_entries(value, depth - 1)


def _is_dataset(value: Any) -> bool:
    cls = type(value)
    is_container = issubclass(cls, (*_SEQUENCE_TYPES, dict, str, bytes)) or hasattr(cls, "shape")
    return issubclass(cls, Sized) and hasattr(cls, "__getitem__") and not is_container


def _strip_directories(value: Any, depth: int) -> Any:
    if isinstance(value, str | pathlib.PurePath):
        return str(value).rpartition("/")[2]
    if type(value) in IMMUTABLE or hasattr(type(value), "shape"):
        return value
    if not depth:
        return None
    if isinstance(value, dict | list | tuple):
        parts = list(value.values() if isinstance(value, dict) else value)[:_MAX_PARTS]
    else:
        parts = [part for _, part in sorted(get_attributes(value).items())]
    return [_strip_directories(part, depth - 1) for part in parts] if parts else value
