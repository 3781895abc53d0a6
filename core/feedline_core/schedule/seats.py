"""A job's seats: each hands one reader, or the holders of one cursor, ranges of the root."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, Protocol

from feedline_core.notes import Notes
from feedline_core.ops.kinds import Site
from feedline_core.schedule.ledger import Broken, Pending
from feedline_core.schedule.messages import Ask, Claim, Ended, Fetched, Granted, Located, Relocate
from feedline_core.schedule.pool import Pool
from feedline_core.schedule.scope import Scope
from feedline_core.schedule.sizing import Sizer, tapered

# A holder fetches this much around a small element, so that its next claims need no fetch.
_FETCHED_BYTES = 256 << 10


class Serving(Protocol):
    graph: str
    pool: Pool
    root: Scope

    def sizer(self, site: Site) -> Sizer: ...

    def take_notes(self) -> Notes | None: ...


class Seat(ABC):
    def __init__(self, site: Site, position: int) -> None:
        self.site = site
        self.position = position  # The first that has not been handed out.
        self.floor = position
        self.ended = False

    @abstractmethod
    def hear(self, message: Any) -> None: ...

    @abstractmethod
    def answers(self, job: Serving) -> Iterator[Located | Ended | Granted]: ...

    @property
    @abstractmethod
    def waits_at(self) -> int | None:
        """The lowest position that it has been asked for, and has not answered."""

    def _locate(
        self, root: Scope, start: int, size: int, *, whole: bool = False
    ) -> Located | Ended | None:
        """Up to `size` positions, or all of them with `whole`. `None` if it has to wait."""
        try:
            stop = start + size if whole else root.reach(start, start + size)
            if stop <= start:
                return Ended(start)
            root.count(stop)
            return Located(start, stop, root.inputs_for(start, stop, self.site))
        except Pending as pending:
            pending.demand()
            return None
        except Broken as broken:
            return Ended(start, broken.failure)


class ReaderSeat(Seat):
    def __init__(self, site: Site, position: int, traced: bool = True) -> None:
        super().__init__(site, position)
        self._traced = traced
        self._asked = 0
        self._size = 1
        self._relocations: list[Relocate] = []

    def hear(self, message: Ask | Relocate) -> None:
        if isinstance(message, Relocate):
            self._relocations.append(message)
        else:
            self._asked += message.blocks
            self._size, self.floor = message.size, message.floor

    def answers(self, job: Serving) -> Iterator[Located | Ended]:
        relocations, self._relocations = self._relocations, []
        for again in relocations:
            if answer := self._locate(job.root, again.start, again.stop - again.start, whole=True):
                yield self._with_trail(answer, job.root)
            else:
                self._relocations.append(again)
        while self._asked and not self.ended:
            if not (answer := self._locate(job.root, self.position, self._next_size(job))):
                return
            yield replace(self._with_trail(answer, job.root), notes=job.take_notes())
            self._asked -= 1
            if isinstance(answer, Ended):
                self.ended = True
            else:
                self.position = answer.stop

    @property
    def waits_at(self) -> int | None:
        onward = self.position if self._asked and not self.ended else None
        return min((again.start for again in self._relocations), default=onward)

    def _with_trail(self, answer: Located | Ended, root: Scope) -> Located | Ended:
        if isinstance(answer, Ended) or not self._traced:
            return answer
        return replace(answer, trail=list(root.trace(answer.start, answer.stop - 1)))

    def _next_size(self, job: Serving) -> int:
        slots = job.pool.slots
        if slots > 1 and self.site.length < 0:
            with suppress(Pending, Broken):
                left = job.root.count(self.position + self._size * slots) - self.position
                return tapered(self._size, left, slots, self.site.grain)
        return self._size


class CursorSeat(Seat):
    """Each position goes to one claim. The root is a stage, so workers compute ahead."""

    def __init__(self, site: Site, position: int, incarnation: int) -> None:
        super().__init__(site, position)
        self._incarnation = incarnation
        self._claims: dict[int, Claim] = {}  # Each of these is by holder.
        self.last: dict[int, tuple[int, int]] = {}  # A claim's number, and its position.
        self._fetching: dict[int, int] = {}

    def hear(self, message: Claim | Fetched) -> None:
        if isinstance(message, Claim):
            self._claims[message.holder] = message
            return
        self._fetching.pop(message.holder, None)
        if message.leaves:
            self.withdraw(message.holder)
            self.last.pop(message.holder, None)

    def recall(self, holder: int, number: int, position: int, anchored: int) -> None:
        """A grant of an earlier dispatcher, which may not have arrived or been fetched."""
        self.last[holder] = number, position
        if position >= anchored:
            self._fetching[holder] = position

    def withdraw(self, holder: int) -> None:
        self._claims.pop(holder, None)

    def answers(self, job: Serving) -> Iterator[Granted]:
        for claim in list(self._claims.values()):
            if granted := self._grant(claim, job):
                del self._claims[claim.holder]
                yield granted
        self.floor = min([self.position, *self._fetching.values()])

    @property
    def waits_at(self) -> int | None:
        return self.position if self._claims else None

    def _grant(self, claim: Claim, job: Serving) -> Granted | None:
        number, position = self.last.get(claim.holder, (None, 0))
        if fresh := number != claim.number:
            position = self.position
            self._fetching.pop(claim.holder, None)
        granted = Granted(claim.holder, claim.number, self._incarnation, position)
        if claim.incarnation != self._incarnation or claim.cached <= position:
            sizer = job.sizer(self.site)
            size = min(max(_FETCHED_BYTES * sizer.size // max(sizer.task_bytes, 1), 1), sizer.size)
            if not (answer := self._locate(job.root, position, size)):
                return None
            if isinstance(answer, Ended):
                return replace(granted, ended=replace(answer, notes=job.take_notes()))
            located = replace(answer, notes=job.take_notes())
            granted = replace(granted, located=located, graph=job.graph, pass_id=job.root.pass_id)
            self._fetching[claim.holder] = position
        self.last[claim.holder] = claim.number, position
        self.position += fresh and not claim.peek
        return granted
