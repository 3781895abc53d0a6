"""All that a process has open with one cluster. Its threads report here, under one lock."""

import contextlib
import itertools
import logging
import queue
import random
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable
from typing import Any, Protocol

from feedline.service.attendance import Attendance
from feedline.service.links import Link
from feedline.service.stalls import told
from feedline.service.streams import Stream
from feedline.shipping.shipment import Shipment
from feedline_core.blocks.block import Block
from feedline_core.blocks.failure import Failure
from feedline_core.errors import (
    FeedlineError,
    InvalidArgumentError,
    ServiceError,
    UnknownDatasetError,
)
from feedline_core.notes import EXECUTORS, TRANSIT
from feedline_core.schedule.messages import Done, Evicted, Failed, Run, Tell, Worker
from feedline_wire import rpc
from feedline_wire.messages import (
    PYTHON,
    Cancel,
    Close,
    Draining,
    Drop,
    Holding,
    Left,
    Roster,
    Say,
    Stall,
)
from feedline_wire.printing import Printed, show

_RETRY_SECONDS = 0.1
_REJOIN_SECONDS = 2
_UNREGISTERED = "The dataset is no longer registered. Call register_dataset again."


log = logging.getLogger("feedline")


class Endpoint(Protocol):
    @property
    def name(self) -> str:
        """What messages and handles call it."""

    def prepare(self) -> tuple[str, str]:
        """Called before each attempt to connect. Returns the address and the token."""


class Session:
    def __init__(self, endpoint: Endpoint, shared_memory: bool) -> None:
        self.changed = threading.Condition()
        self.ids = itertools.count(1)
        self.address = endpoint.name
        self._endpoint = endpoint
        self._shared_memory = shared_memory
        self._attendance: Attendance | None = None
        self._no_dispatcher = self._no_link = "no answer yet"
        self._roster: dict[int, Worker] = {}
        self._links: dict[int, Link] = {}
        self._shipments: dict[str, Shipment] = {}
        self._holds: Counter[str] = Counter()
        self._streams: set[Stream] = set()
        self._opened: dict[int, Stream] = {}
        self._tasks: dict[int, tuple[Stream, Link, float]] = {}  # With when each was sent.
        self._chores: deque[tuple[Any, ...]] = deque()
        self._chore_signals: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._closed = False
        for job, target in (("session", self._attend_while_needed), ("chores", self._do_chores)):
            threading.Thread(target=target, name=f"feedline-{job}", daemon=True).start()

    def later(self, chore: Callable[..., None], *args: Any) -> None:
        """For finalizers, which may run in the middle of anything."""
        self._chores.append((chore, *args))
        self._chore_signals.put(None)

    def _do_chores(self) -> None:
        while not self._closed:
            self._chore_signals.get()
            with self.changed:
                self._catch_up()

    # The methods from here to `obstacle` are called with the lock held.

    def _catch_up(self) -> None:
        while self._chores:
            chore, *args = self._chores.popleft()
            chore(*args)

    def hold(self, shipment: Shipment) -> None:
        self._holds[shipment.id] += 1
        self._shipments.setdefault(shipment.id, shipment)
        # Holding twice does no harm, and a graph that was refused is refused again.
        if self._attendance and shipment.id not in self._attendance.held:
            self._tell(shipment.hold)

    def drop(self, graph: str) -> None:
        self._holds[graph] -= 1
        if not self._holds[graph]:
            del self._holds[graph], self._shipments[graph]
            self._tell(Drop(graph))
            if self._attendance:
                self._attendance.held.discard(graph)

    def add(self, stream: Stream) -> None:
        self._catch_up()  # What was closed before it is closed for the dispatcher too.
        self._streams.add(stream)
        # In one order, all ranks would give their first tasks to the same few workers.
        for link in random.SystemRandom().sample(list(self._links.values()), len(self._links)):
            if link.is_open:
                self._offer(stream, link.worker)
        self.changed.notify_all()

    def remove(self, stream: Stream) -> None:
        self._streams.remove(stream)
        for task, (owner, link, _) in list(self._tasks.items()):
            if owner is stream:
                del self._tasks[task]
                link.send(Cancel([task]))
        self._close(stream)

    def _close(self, stream: Stream) -> None:
        if self._opened.pop(stream.id, None):
            self._tell(Close(stream.id))

    def pump(self, stream: Stream) -> None:
        """Sends what the stream now asks for."""
        attendance = self._attendance
        held = attendance is not None and (not stream.graph or stream.graph in attendance.held)
        # A static graph that workers already have can be read with no dispatcher.
        if stream.error or not (held or (stream.goes_alone and not self._is_attending)):
            return
        if held and not stream.id:
            stream.id = next(self.ids)
            self._opened[stream.id] = stream
            if opening := stream.opening(stream.id):
                self._tell(opening)
        for request in stream.requests():
            if isinstance(request, Run):
                link = self._links[request.worker]
                self._tasks[request.task.id] = stream, link, time.perf_counter()
                link.send(request.task)
            else:
                self._tell(Say(stream.id, request))

    def close(self) -> None:
        self._closed = True
        for worker in list(self._links):
            self._forget_worker(worker)
        if self._attendance:
            self._attendance.send(None)
        self.changed.notify_all()

    def obstacle(self, stream: Stream) -> str | None:
        """What keeps the stream from going on, if it is anything but work."""
        has_workers = stream.fetcher is None or stream.fetcher.pool.slots > 0
        if not self._is_attending and not (stream.goes_alone and has_workers):
            return (
                f"No dispatcher answers at {self.address} ({self._no_dispatcher}). Start one with "
                "`feedline dispatcher`, or check the address."
            )
        if has_workers:
            return None
        if self._roster:
            return f"No worker can be reached ({self._no_link}). Check the workers' --advertise."
        return (
            f"No worker has joined. Start one with `feedline worker --dispatcher {self.address}`."
        )

    @property
    def _is_attending(self) -> bool:
        return self._attendance is not None and self._attendance.greeted

    def _tell(self, message: Any) -> None:
        if self._attendance:
            self._attendance.send(message)

    def _pump_all(self) -> None:
        for stream in self._streams:
            self.pump(stream)
        self.changed.notify_all()

    def _fail(self, error: FeedlineError, graph: str | None = None) -> None:
        for stream in self._streams:
            if graph in (None, stream.graph):
                stream.error = stream.error or error
        self.changed.notify_all()

    def _attend_while_needed(self) -> None:
        while True:
            with self.changed:
                self.changed.wait_for(
                    lambda: self._closed or any(not s.error for s in self._streams)
                )
                if self._closed:
                    return
            try:
                with contextlib.closing(Attendance(*self._endpoint.prepare())) as attendance:
                    self._attend(attendance)
            except Exception as error:
                with self.changed:
                    self._fail(
                        error if isinstance(error, FeedlineError) else ServiceError(repr(error))
                    )
            time.sleep(_RETRY_SECONDS)

    def _attend(self, attendance: Attendance) -> None:
        with self.changed:
            self._attendance = attendance
            for message in [None] if self._closed else [s.hold for s in self._shipments.values()]:
                attendance.send(message)
        try:
            for message in attendance.news():
                if isinstance(message, Printed):
                    show(message)  # A slow terminal must not hold the lock.
                    continue
                with self.changed:
                    self._hear(attendance, message)
        except rpc.RpcError as error:
            self._no_dispatcher = str(error.details()).rpartition(": ")[2]
            # The first dispatcher creates the token's file, perhaps since this attempt began.
            if (
                refusal := attendance.peer.refusal(error)
            ) and attendance.token == self._endpoint.prepare()[1]:
                raise refusal from None
        finally:
            with self.changed:
                self._attendance = None
                for stream in self._opened.values():
                    stream.cut_off()
                self._opened.clear()

    def _hear(self, attendance: Attendance, message: Any) -> None:
        match message:
            case Tell(reader, answer):
                if stream := self._opened.get(reader):
                    self._answer(stream, answer)
                return
            case Roster(workers):
                attendance.greeted = True
                # Those that an earlier dispatcher knew can serve while they join this one.
                if former := {*self._roster, *self._links} - {each.incarnation for each in workers}:
                    timer = threading.Timer(_REJOIN_SECONDS, self.later, (self._forget_all, former))
                    timer.daemon = True
                    timer.start()
                for each in workers:
                    self._meet(each)
            case Worker():
                self._meet(message)
            case Draining(worker):
                self._roster.pop(worker, None)
                for stream in self._streams:
                    if stream.fetcher and worker in stream.fetcher.pool.workers:
                        stream.fetcher.pool.drain(worker)
            case Stall():
                readers = (each for each in self._streams if each.graph in (message.graph, ""))
                if stream := max(readers, key=lambda each: each.graph, default=None):
                    log.warning("%s", told(message, stream.site))
            case Left(worker):
                self._forget_worker(worker)
            case Holding(graph, missing, refusal) if graph in self._shipments:
                if refusal:
                    self._fail(InvalidArgumentError(refusal), graph)
                elif missing and not self._shipments[graph].has_code:
                    self._fail(UnknownDatasetError(_UNREGISTERED), graph)
                elif missing:
                    arguments = attendance, self._shipments[graph], missing
                    threading.Thread(
                        target=self._put, args=arguments, name="feedline-put", daemon=True
                    ).start()
                else:
                    attendance.held.add(graph)
        self._pump_all()

    def _answer(self, stream: Stream, answer: Any) -> None:
        news = isinstance(answer, Failure)
        if isinstance(answer, Failure):
            stream.error = answer.to_error()
        elif isinstance(answer, Evicted):
            stream.hear(answer)
            self._close(stream)
            stream.cut_off()
        else:
            news = stream.hear(answer)
        self.pump(stream)
        if news:
            self.changed.notify_all()

    def _put(self, attendance: Attendance, shipment: Shipment, missing: list[str]) -> None:
        try:
            attendance.put(shipment, missing)
        except (rpc.RpcError, ValueError) as error:  # ValueError: the channel has been closed.
            if isinstance(error, rpc.RpcError) and (refusal := attendance.peer.refusal(error)):
                with self.changed:
                    self._fail(refusal, shipment.id)
            return
        with self.changed:
            if self._shipments.get(shipment.id) is shipment:
                attendance.held.add(shipment.id)
            self._pump_all()

    def _meet(self, worker: Worker) -> None:
        self._roster[worker.incarnation] = worker
        if worker.incarnation not in self._links and self._attendance:
            link = Link(worker, self._attendance.token, self._shared_memory, self)
            self._links[worker.incarnation] = link

    def _offer(self, stream: Stream, worker: Worker) -> None:
        if stream.fetcher:
            stream.fetcher.pool.add(worker)
            if worker.incarnation not in self._roster:  # It is draining.
                stream.fetcher.pool.drain(worker.incarnation)
        if stream.has_code and worker.python != PYTHON:
            stream.error = ServiceError(
                f"This process runs Python {PYTHON}, but worker {worker.name} runs "
                f"{worker.python}. Use one minor version for both."
            )

    def _forget_all(self, workers: Iterable[int]) -> None:
        for worker in workers:
            self._forget_worker(worker)
        self._pump_all()

    def _forget_worker(self, worker: int) -> None:
        self._roster.pop(worker, None)
        if link := self._links.pop(worker, None):
            self._unlink(link)

    def _unlink(self, link: Link) -> None:
        link.close()
        self._tasks = {task: held for task, held in self._tasks.items() if held[1] is not link}
        for stream in self._streams if link.is_open else ():
            if stream.fetcher:
                stream.fetcher.worker_left(link.worker.incarnation)

    def link_opened(self, link: Link) -> None:
        with self.changed:
            if self._links.get(link.worker.incarnation) is link:
                link.is_open = True
                for stream in self._streams:
                    self._offer(stream, link.worker)
                self._pump_all()

    def replied(self, link: Link, result: Done | Failed, block: Block | None) -> None:
        with self.changed:
            if held := self._tasks.pop(result.task, None):
                stream, _, sent_at = held
                assert stream.fetcher is not None
                if isinstance(result, Failed):
                    stream.fetcher.task_failed(result)
                elif block is not None:
                    stream.fetcher.task_done(result, block)
                    notes = stream.fetcher.notes
                    notes.count(TRANSIT, time.perf_counter() - sent_at - result.held)
                    notes.count(EXECUTORS, stream.fetcher.pool.slots)
                self.pump(stream)
                self.changed.notify_all()

    def link_broke(self, link: Link, why: str) -> None:
        worker = link.worker
        with self.changed:
            if self._links.get(worker.incarnation) is not link:
                return
            self._no_link = f"{worker.name} at {worker.address}: {why}"
            self._unlink(self._links.pop(worker.incarnation))
            self._pump_all()
        time.sleep(5 * _RETRY_SECONDS)
        with self.changed:
            if worker.incarnation in self._roster:
                self._meet(worker)
