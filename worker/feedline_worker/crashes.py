"""Finds the elements that crash executors."""

import signal
from collections import Counter

from feedline_core.beacon import Sighting

_REMEMBERED = 4096


class Crashes:
    """Those of one graph on one worker."""

    def __init__(self) -> None:
        self.condemned: dict[int, str] = {}  # By key, how it ends a process.
        self._deaths: Counter[int] = Counter()

    def record(self, sightings: list[Sighting | None], how: str, died_of: int) -> bool:
        """Returns whether an element is to blame, so that trying again here will get further."""
        suspect = sightings[1] or sightings[0]
        if not (suspect and suspect.skippable) or suspect.key in self.condemned:
            return False
        if len(self._deaths) > _REMEMBERED:
            self._deaths.clear()
            self.condemned.clear()
        self._deaths[suspect.key] += 1
        # Anything may send SIGKILL, so that takes more proof.
        if self._deaths[suspect.key] >= (3 if died_of == signal.SIGKILL else 2):
            self.condemned[suspect.key] = how
        return True
