"""A long list of small values, such as file paths, in a form that executors share."""

import itertools
import pathlib
import pickle
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline_core.arrays import Array, Ints, offsets_of

_PACKED_FROM_ITEMS = 10_000
_STEP = 1 << 16
_PLAIN = {str, bytes, int, float, bool, type(None), pathlib.PosixPath}


def is_worth_packing(items: Any) -> bool:
    """Only immutable values qualify: nobody can tell those from their copies."""
    if type(items) is not list or len(items) < _PACKED_FROM_ITEMS:
        return False
    kinds = set(map(type, items))
    if kinds == {tuple}:
        kinds = set(map(type, itertools.chain.from_iterable(items)))
    return kinds <= _PLAIN


def pack_items(items: Sequence[Any]) -> tuple[Array, Ints]:
    """The arguments of `ItemGetter`: a pickle for each item, and where each starts."""
    data, sizes = bytearray(), np.empty(len(items), np.int64)
    for start in range(0, len(items), _STEP):
        pickles = list(map(pickle.dumps, items[start : start + _STEP]))
        sizes[start : start + _STEP] = list(map(len, pickles))
        data += b"".join(pickles)
    return np.frombuffer(data, np.uint8), offsets_of(sizes)


class ItemGetter:
    """Stands in for the list's `__getitem__`."""

    def __init__(self, data: Array, offsets: Ints) -> None:
        self._data, self._offsets = data, offsets
        self._rows = range(len(offsets) - 1)

    def __call__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return list(map(self, self._rows[index]))
        row = self._rows[index]
        return pickle.loads(self._data[self._offsets[row] : self._offsets[row + 1]].data)
