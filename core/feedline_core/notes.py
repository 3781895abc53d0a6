"""What ops have to say besides their elements. It travels with their work, to the trainer."""

import logging
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

MAX_WARNINGS = 100
_UNSUMMED_COSTS = 64

# The tallies that the service keeps of itself.
CROWDED = "crowded"  # The seconds that tasks waited for executors which had other pipelines' work.
TRANSIT = "transit"  # The seconds that tasks, their inputs and their blocks were on their way.
EXECUTORS = "executors"  # How many the cluster had, as each block arrived.


@dataclass
class Tally:
    """A measure of `count` elements, which adds up to `total`."""

    name: str
    count: int = 0
    total: float = 0.0

    @property
    def mean(self) -> float:
        return self.total / self.count if self.count else 0.0


@dataclass(frozen=True)
class Cost:
    """What the op at a site has given, and its own time for that, without its inputs'."""

    site: int
    rows: int = 0
    nbytes: int = 0
    seconds: float = 0.0

    def __add__(self, other: Cost) -> Cost:
        return Cost(
            self.site, self.rows + other.rows, self.nbytes + other.nbytes,
            self.seconds + other.seconds,
        )  # fmt: skip


@dataclass
class Notes:
    warnings: list[str] = field(default_factory=list)
    tallies: list[Tally] = field(default_factory=list)
    costs: list[Cost] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.warnings or self.tallies or self.costs)

    def add(self, other: Notes | None) -> None:
        if not other:
            return
        self.warnings += other.warnings[: MAX_WARNINGS - len(self.warnings)]
        for tally in other.tallies:
            self.count(tally.name, tally.total, tally.count)
        self.costs += other.costs
        if len(self.costs) > max(_UNSUMMED_COSTS, 4 * len(other.costs)):
            self.costs = summed(self.costs)

    def count(self, name: str, total: float, count: int = 1) -> None:
        tally = self.tally(name)
        tally.count += count
        tally.total += total

    def tally(self, name: str) -> Tally:
        found = next((each for each in self.tallies if each.name == name), None)
        if found is None:
            self.tallies.append(found := Tally(name))
        return found

    def take(self) -> Notes | None:
        if not self:
            return None
        taken = Notes(self.warnings, self.tallies, self.costs)
        self.warnings, self.tallies, self.costs = [], [], []
        return taken


def summed(costs: Iterable[Cost]) -> list[Cost]:
    by_site: dict[int, Cost] = {}
    for cost in costs:
        by_site[cost.site] = by_site[cost.site] + cost if cost.site in by_site else cost
    return list(by_site.values())


def shifted(costs: Iterable[Cost], sites: int) -> list[Cost]:
    """For a plan in which the same ops stand this many sites further on."""
    return [replace(cost, site=cost.site + sites) for cost in costs]


class _Listening(threading.local):
    notes: Notes | None = None


_this_thread = _Listening()


@contextmanager
def collecting() -> Iterator[Notes]:
    """Gathers what this thread reports, however deep within nested datasets."""
    outer, _this_thread.notes = _this_thread.notes, Notes()
    try:
        yield _this_thread.notes
    finally:
        _this_thread.notes = outer


def is_collecting() -> bool:
    """Whether this thread is inside a task or a read, where any other dataset is a nested one."""
    return _this_thread.notes is not None


def report(notes: Notes | None) -> None:
    if _this_thread.notes is not None:
        _this_thread.notes.add(notes)


def warn(message: str) -> None:
    """Reaches the trainer if that is still reading, and else this process's log."""
    if _this_thread.notes is None:
        logging.getLogger("feedline").warning("%s", message)
    report(Notes([message]))
