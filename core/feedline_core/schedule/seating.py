"""A job's seats, kept so that an event costs the same however many ranks there are."""

import heapq
from collections.abc import Iterator, Mapping
from typing import Any

from feedline_core.schedule.messages import Tell
from feedline_core.schedule.seats import Seat, Serving


class Seating(Mapping[int, Seat]):
    """By reader."""

    def __init__(self) -> None:
        self.front = 0  # The highest floor.
        self.reached = 0  # The highest position that has been handed out.
        self._seats: dict[int, Seat] = {}
        self._due: dict[int, None] = {}  # Those that have heard something.
        # Heaps of a position and a reader. An entry is corrected when it comes to the top.
        self._floors: list[tuple[int, int]] = []
        self._waiting: list[tuple[int, int]] = []
        self._waits_at: dict[int, int] = {}

    def __getitem__(self, reader: int) -> Seat:
        return self._seats[reader]

    def __iter__(self) -> Iterator[int]:
        return iter(self._seats)

    def __len__(self) -> int:
        return len(self._seats)

    def add(self, reader: int, seat: Seat) -> None:
        self._seats[reader], self._due[reader] = seat, None
        heapq.heappush(self._floors, (seat.floor, reader))

    def remove(self, reader: int) -> Seat | None:
        self._due.pop(reader, None)
        self._waits_at.pop(reader, None)
        seat = self._seats.pop(reader, None)
        self._floors = sorted((each.floor, id_) for id_, each in self._seats.items())
        self.front = self._floors[-1][0] if self._floors else 0
        return seat

    def hear(self, reader: int, message: Any) -> None:
        if seat := self._seats.get(reader):  # It may not know yet that it has been evicted.
            seat.hear(message)
            self._due[reader] = None

    @property
    def last(self) -> tuple[int, int]:
        """The lowest floor, and whose it is."""
        while True:
            floor, reader = self._floors[0]
            if floor == self._seats[reader].floor:
                return floor, reader
            heapq.heapreplace(self._floors, (self._seats[reader].floor, reader))

    def answers(self, job: Serving) -> Iterator[Tell]:
        """Each has said what it needs when it asked. After that, the hindmost is asked first,
        and while it has to wait, so do the others."""
        due, self._due = self._due, {}
        for reader in due:
            yield from self._answer(reader, job)
        while self._waiting:
            position, reader = self._waiting[0]
            if self._waits_at.get(reader) != position:
                heapq.heappop(self._waiting)
                continue
            if reader not in due:
                yield from self._answer(reader, job)
            if self._waits_at.get(reader) == position:
                return

    def _answer(self, reader: int, job: Serving) -> Iterator[Tell]:
        seat = self._seats[reader]
        for answer in seat.answers(job):
            yield Tell(reader, answer)
        self.front, self.reached = max(self.front, seat.floor), max(self.reached, seat.position)
        if (position := seat.waits_at) is None:
            self._waits_at.pop(reader, None)
        elif self._waits_at.get(reader) != position:
            self._waits_at[reader] = position
            heapq.heappush(self._waiting, (position, reader))
