"""The beacon: memory in which an executor shows which element it is working on.

Its supervisor can read that when the executor has crashed, or hangs with the GIL held. An element
that has crashed it repeatedly is condemned: the call raises in its place.
"""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline_core.arrays import Array, Keys
from feedline_core.blocks import origins as origins_
from feedline_core.ops.kinds import Site
from feedline_core.randomness.keys import as_keys, fold

ROW, SKIPPABLE, _ROWS, _SITE, _KEY, _CALLS = range(6)
_HEAD = 8
_MOST_ROWS = 1 << 22
_WORDS = _HEAD + 5 * _MOST_ROWS
# One part is for the plan's own ops, and one for those of nested datasets. The file is sparse.
BEACON_BYTES = 2 * 8 * _WORDS


class ExecutorCrash(Exception):
    """Stands in for a call that ends its process."""


@dataclass(frozen=True)
class Sighting:
    site: int
    origin: Keys
    key: int  # As `element_keys` gives it.
    skippable: bool


class Beacon:
    def __init__(self, memory: Array) -> None:
        self._parts = memory.view(np.uint64).reshape(2, _WORDS)
        self.sites: list[Site] = []
        self.condemned: Mapping[int, str] = {}  # By key, how the process ended.
        self.careful = False  # Run no threads, so that one element at a time is under way.

    @contextmanager
    def showing(self, site: Site, origins: Keys, skippable: bool) -> Iterator[Any]:
        part, rows = self._parts[int(site.sites is not self.sites)], origins.shape[1]
        if part[_ROWS] or rows > _MOST_ROWS:
            yield [0, 0]
            return
        part[_HEAD : _HEAD + 5 * rows] = origins.ravel()
        part[[ROW, SKIPPABLE, _SITE, _KEY]] = as_keys(0, skippable, site.id, site.key)
        part[_CALLS] += np.uint64(1)
        part[_ROWS] = rows
        try:
            yield part[:2].data
        finally:
            part[_ROWS] = 0

    @property
    def progress(self) -> bytes:
        return self._parts[:, :_HEAD].tobytes()

    def sightings(self) -> list[Sighting | None]:
        """In the plan, and in a nested dataset."""
        return list(map(_sighting, self._parts))


def _sighting(part: Keys) -> Sighting | None:
    row, skippable, rows, site, key = part[:_CALLS].tolist()
    if not row < rows <= _MOST_ROWS:
        return None
    origin = part[_HEAD + row : _HEAD + 5 * rows : rows].copy()
    key = int(fold(origin[[origins_.KEY]], as_keys(key))[0])
    return Sighting(site, origin, key, bool(skippable))


class _ThisThread(threading.local):
    beacon: Beacon | None = None


this_thread = _ThisThread()


@contextmanager
def showing(site: Site, origins: Keys, *, skippable: bool) -> Iterator[Any]:
    """Gives the place to write each `ROW` in, before working on it."""
    if this_thread.beacon is None:
        yield [0, 0]
        return
    with this_thread.beacon.showing(site, origins, skippable) as marker:
        yield marker


def is_careful() -> bool:
    return this_thread.beacon is not None and this_thread.beacon.careful


def check_not_condemned(key: int) -> None:
    if this_thread.beacon and (how := this_thread.beacon.condemned.get(key)):
        raise ExecutorCrash(f"The process {how} each time that it worked on this element.")
