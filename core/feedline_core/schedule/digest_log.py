"""The running digests of a serial op's outputs, for the positions that may still be anchored."""

import numpy as np

from feedline_core.arrays import Ints
from feedline_core.schedule.order import overlapping


class DigestLog:
    """It outlasts a replay, during which later stages still name the op's outputs."""

    def __init__(self) -> None:
        self._starts: list[int] = []
        self._parts: list[Ints] = []
        self._stop = 0

    def extend(self, position: int, digests: Ints) -> None:
        """Adds those of the outputs from `position` on, unless it has had them."""
        if len(new_digests := digests[self._stop - position :]):
            self._starts.append(self._stop)
            self._parts.append(new_digests)
            self._stop += len(new_digests)

    def get(self, low: int, high: int, step: int) -> Ints:
        """Returns the digest of the outputs up to each `step`th position from `low` to `high`."""
        parts = overlapping(self._starts, low, high)
        first = self._starts[parts.start]
        return np.concatenate(self._parts[parts])[low - first : high + 1 - first : step]

    def trim(self, floor: int) -> None:
        part_count = overlapping(self._starts, floor, floor).start
        del self._starts[:part_count], self._parts[:part_count]
