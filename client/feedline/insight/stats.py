"""What `it.stats()` gives: figures for each op, and what holds the pipeline back."""

import threading
from dataclasses import dataclass, field, replace
from typing import Any

from feedline_core.notes import Notes, Tally


@dataclass(frozen=True)
class OpStats:
    name: str
    place: str  # "workers", "one executor" or "trainer".
    is_serial: bool
    elements: int
    nbytes: int
    seconds: float  # Its own, without its inputs', added up over all executors.

    @property
    def rate(self) -> float:
        """The elements that one executor gives in a second of this op alone."""
        return self.elements / self.seconds if self.seconds else 0.0


@dataclass(frozen=True, repr=False)
class Stats:
    """Printed, it is a table. Work counts as it is done, so read-ahead is included."""

    tags: dict[str, Tally] = field(default_factory=dict)
    skipped: int = 0
    ops: list[OpStats] = field(default_factory=list)
    seconds: float = 0.0  # Since the work on the first element began.
    waited: float = 0.0  # Of those, how many the trainer spent in `next`.
    bottleneck: str | None = None  # An op's name, "network" or "trainer".
    more_workers_help: bool = False
    advice: str = "Nothing has been read yet."

    def __repr__(self) -> str:
        lines = self._table() if self.ops else []
        lines += [
            f"{tag}: {each.count:,} elements, {each.total:,.6g} in all, {each.mean:,.6g} each"
            for tag, each in self.tags.items()
        ]
        if self.skipped:
            lines.append(f"ignore_errors skipped {self.skipped:,} elements.")
        if self.seconds:
            share = self.waited / self.seconds
            lines.append(f"The trainer waited for {share:.0%} of {self.seconds:,.2f} s.")
        if self.bottleneck:
            lines.append(f"Bottleneck: {self.bottleneck}.")
        return "\n".join([*lines, self.advice])

    def _table(self) -> list[str]:
        work = sum(op.seconds for op in self.ops) or 1
        rows = [("Op", "Runs on", "Elements", "Bytes", "Seconds", "Share", "Elements/s")]
        rows += [
            (
                op.name, op.place, f"{op.elements:,}", f"{op.nbytes:,}", f"{op.seconds:,.3f}",
                f"{op.seconds / work:.0%}", f"{op.rate:,.0f}",
            )
            for op in self.ops
        ]  # fmt: skip
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        layout = "  ".join(f"{{:{'<>'[at > 1]}{width}}}" for at, width in enumerate(widths))
        return [*(layout.format(*row) for row in rows), ""]


class StatsAggregator:
    """Adds up the tags of all iterators of the datasets that it is given to."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._tallies = Notes()

    def get_summary(self) -> dict[str, Tally]:
        """By tag: the `count` of elements, and the `total` and `mean` of their seconds or bytes."""
        with self._lock:
            return {tally.name: replace(tally) for tally in self._tallies.tallies}

    def add(self, tally: Tally) -> None:
        with self._lock:
            self._tallies.add(Notes([], [tally]))

    def __reduce__(self) -> tuple[Any, ...]:
        return StatsAggregator, ()

    def __repr__(self) -> str:
        return f"StatsAggregator({list(self.get_summary().values())})"
