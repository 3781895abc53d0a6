"""What a session carries: each stream is one conversation with the dispatcher, and with workers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from feedline_core.errors import FeedlineError
from feedline_core.ops.kinds import Site
from feedline_core.schedule.holder import Holder
from feedline_core.schedule.messages import Evicted, Granted
from feedline_core.schedule.reader import Reader
from feedline_wire.messages import Admitted, Attach, Attached, Member, Open, Point, Stop


class Stream(ABC):
    graph = ""  # It says nothing until the dispatcher holds this.
    has_code = True
    id = 0  # While the dispatcher knows of it.
    error: FeedlineError | None = None
    fetcher: Reader | Holder | None = None
    site: Site | None = None
    goes_alone = False  # It can go on with no dispatcher.

    @abstractmethod
    def opening(self, id_: int) -> Any:
        """Its first message on each connection, if it has any."""

    @abstractmethod
    def hear(self, message: Any) -> bool:
        """Returns whether its consumer may have something to go on with."""

    def requests(self) -> Sequence[Any]:
        return ()

    def cut_off(self) -> None:
        self.id = 0
        if self.fetcher:
            self.fetcher.scheduler_lost()


class Reading(Stream):
    def __init__(
        self, graph: str, pass_id: int, reader: Reader, static: bool, member: Member | None,
        epoch: int,
    ) -> None:  # fmt: skip
        self.graph, self.fetcher = graph, reader
        self.reader, self.site = reader, reader.root
        self.admitted = member is None
        self._pass_id, self._static, self._member = pass_id, static, member
        self._epoch = epoch

    def opening(self, id_: int) -> Open:
        """A static reader awaits no answer, but the status and autoscalers must know of it."""
        self.goes_alone = self._static and self.admitted
        return Open(id_, self.graph, self._pass_id, self.reader.start, self._member, self._epoch)

    def hear(self, message: Any) -> bool:
        if isinstance(message, Admitted):
            self.admitted, self.goes_alone = True, self._static
            return True
        if isinstance(message, Evicted):
            self.reader.evicted()
        elif isinstance(message, Stop):
            self.reader.stop_at(message.at)
        else:
            self.reader.hear(message)
        return self.reader.has_ended

    def requests(self) -> Sequence[Any]:
        return self.reader.requests()


class Holding(Stream):
    """A place at a shared cursor."""

    has_code = False

    def __init__(self, attach: Attach, holder: Holder) -> None:
        self.fetcher = self.holder = holder
        self.state: Attached | None = None
        self.point: Point | None = None  # Until it has been answered.
        self._attach = attach
        self._point_sent = False

    def aim(self, point: Point) -> None:
        self.point, self.graph, self._point_sent = point, point.graph, False

    def opening(self, id_: int) -> Attach:
        self._point_sent = False
        return replace(self._attach, reader=id_, returns=self.state is not None)

    def hear(self, message: Attached | Granted) -> bool:
        if isinstance(message, Granted):
            self.holder.hear(message)
            return True
        if self.state is None or message.incarnation != self.state.incarnation:
            self.holder.position = message.position
        self.state = message
        if self.point and message.number == self.point.number:
            self.point, self.graph = None, ""
        return True

    def requests(self) -> Sequence[Any]:
        points, self._point_sent = [] if self._point_sent or not self.point else [self.point], True
        return [*points, *self.holder.requests()]


class Errand(Stream):
    """One question, and its answer."""

    def __init__(self, question: Callable[[int], Any], graph: str = "") -> None:
        self.graph = graph
        self.answer: Any = None
        self._question = question

    def opening(self, id_: int) -> Any:
        return self._question(id_)

    def hear(self, message: Any) -> bool:
        self.answer = message
        return True
