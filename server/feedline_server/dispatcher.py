"""Turns what workers and trainers send into the scheduler's events, and posts its instructions."""

import dataclasses
import itertools
import logging
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from feedline_core.blocks.failure import Failure
from feedline_core.errors import FeedlineError, UnknownDatasetError
from feedline_core.ops.kinds import Site
from feedline_core.schedule.messages import Done, Failed, Run, Tell, Worker
from feedline_core.schedule.scheduler import Instruction, Sharing
from feedline_core.schedule.seats import ReaderSeat
from feedline_server.archive import CURSOR, REGISTERED, Archive
from feedline_server.containment import ContainingScheduler
from feedline_server.cursors import Cursors, Holder
from feedline_server.library import Library
from feedline_server.monitor import Monitor, Reading
from feedline_server.state import State
from feedline_server.teams import Teams
from feedline_wire.messages import (
    Admitted,
    Attach,
    Close,
    Draining,
    Drop,
    Found,
    Hold,
    Holding,
    Left,
    Lookup,
    Open,
    Register,
    Roster,
    Say,
    Stall,
    Stop,
)
from feedline_wire.printing import Printed, show
from feedline_wire.status import ClusterStatus, Heartbeat

Post = Callable[[Any], None]

log = logging.getLogger("feedline.dispatcher")


@dataclass(eq=False)
class Trainer:
    post: Post
    graphs: set[str] = field(default_factory=set)
    # These are by the trainer's own numbers.
    readers: dict[int, int] = field(default_factory=dict)
    openings: dict[int, Open] = field(default_factory=dict)
    holders: dict[int, Holder] = field(default_factory=dict)


class Dispatcher:
    def __init__(self, state: State | None = None) -> None:
        self.library = Library(self)
        self.archive = Archive(state, self.library)
        self._scheduler = ContainingScheduler()
        self._workers: dict[int, Post] = {}
        self._trainers: set[Trainer] = set()
        self._routes: dict[int, Post] = {}  # By reader.
        self._teams = Teams()
        self.cursors = Cursors(
            self._scheduler, self.library, self.archive, self._routes, self._post
        )
        self._registered: dict[str, Register] = {}
        # Counting from the clock makes incarnations rise across restarts, with nothing stored.
        self._incarnations = itertools.count(time.time_ns() // 1000)
        self._monitor = Monitor(next(self._incarnations))

    def restore(self) -> list[Holder]:
        """Returns the cursors' holders, which are cut off."""
        with self.archive.restoring() as records:
            for id_, graph, about in records[REGISTERED]:
                self._register(Register(0, id_, graph, about))
            return [
                each for id_, _, data in records[CURSOR] for each in self.cursors.restore(id_, data)
            ]

    def worker_joined(self, worker: Worker, post: Post) -> Worker:
        worker = dataclasses.replace(worker, incarnation=next(self._incarnations))
        log.info("Worker %s joined as incarnation %d", worker.name, worker.incarnation)
        self._workers[worker.incarnation] = post
        post(worker)
        for trainer in self._trainers:
            trainer.post(worker)
        self._post(self._scheduler.worker_joined(worker))
        return worker

    def worker_left(self, worker: Worker) -> None:
        log.info("Worker %s left", worker.name)
        del self._workers[worker.incarnation]
        self._monitor.forget(worker.incarnation)
        for trainer in self._trainers:
            trainer.post(Left(worker.incarnation))
        self._post(self._scheduler.worker_left(worker.incarnation))

    def worker_said(
        self, worker: Worker, message: Done | Failed | Heartbeat | Draining | Stall | Printed
    ) -> None:
        if isinstance(message, Heartbeat):
            self._monitor.heard(worker.incarnation, message)
        elif isinstance(message, Draining):
            log.info("Worker %s is draining", worker.name)
            for trainer in self._trainers:
                trainer.post(Draining(worker.incarnation))
            self._post(self._scheduler.drain(worker.incarnation))
        elif isinstance(message, Stall):
            for trainer, graph in self._served_by(message.graph):
                trainer.post(dataclasses.replace(message, graph=graph, worker=worker.name))
        elif isinstance(message, Printed):
            served = list(self._served_by(message.graph))
            # Ranks often share a terminal, so one hears the stages that they share.
            owners = [trainer for trainer, graph in served if graph == message.graph]
            audience = owners or [trainer for trainer, _ in served[:1]]
            for post in [trainer.post for trainer in audience] or [show]:
                post(message)
        else:
            self._post(self._scheduler.task_ended(worker.incarnation, message))

    def _served_by(self, running: str) -> Iterator[tuple[Trainer, str]]:
        """The trainers that a graph's tasks work for, each with its own graph."""
        for trainer in self._trainers:
            graphs = {*trainer.graphs, *(h.cursor.point.graph for h in trainer.holders.values())}
            for graph in graphs & self.library.graphs.keys():
                if running in (graph, self.library.graphs[graph].leader):
                    yield trainer, graph

    def status(self) -> ClusterStatus:
        return self._monitor.status(self._scheduler.pool, self._readings(), len(self._trainers))

    def _readings(self) -> Iterator[Reading]:
        def with_leader(graph: str) -> frozenset[str]:
            entry = self.library.graphs.get(graph)
            return frozenset((graph, (entry and entry.leader) or graph))

        for trainer in self._trainers:
            for opening in trainer.openings.values():
                graphs = with_leader(opening.graph)
                if member := opening.member:
                    yield Reading(member.job, member.epoch, member.ranks, graphs)
                else:
                    yield Reading(f"graph {opening.graph[:8]}", opening.epoch, 1, graphs)
            for cursor in (holder.cursor for holder in trainer.holders.values()):
                name, point = f"shared iterator {cursor.id}", cursor.point
                yield Reading(name, point.epoch, 1, with_leader(point.graph))

    def trainer_came(self, post: Post) -> Trainer:
        self._trainers.add(trainer := Trainer(post))
        pool = self._scheduler.pool
        post(Roster([each for id_, each in pool.workers.items() if id_ not in pool.draining]))
        return trainer

    def trainer_left(self, trainer: Trainer) -> None:
        """Its holders are only cut off. It is for the caller to detach them, in a while."""
        self._trainers.remove(trainer)
        for holder in trainer.holders.values():
            self.cursors.cut_off(holder)
        for reader in list(trainer.readers):
            self.hear(trainer, Close(reader))
        for graph in list(trainer.graphs):
            self.hear(trainer, Drop(graph))

    def hear(self, trainer: Trainer, message: Any) -> None:
        match message:
            case Say(number, question) if number in trainer.holders:
                self.cursors.hear(trainer.holders[number], question)  # type: ignore[arg-type]
            case Say(number, question) if number in trainer.readers:
                self._post(self._scheduler.hear(trainer.readers[number], question))  # type: ignore[arg-type]
            case Open() | Attach() | Register() | Lookup():
                self._begin(trainer, message)
            case Close(number) if number in trainer.holders:
                self.cursors.detach(trainer.holders.pop(number))
            case Close(number) if number in trainer.readers:
                del trainer.openings[number]
                self._teams.dismiss(reader := trainer.readers.pop(number))
                self._post(self._scheduler.close(reader))
                del self._routes[reader]
            case Hold():
                trainer.post(self._hold(trainer, message))
            case Drop(graph) if graph in trainer.graphs:
                trainer.graphs.remove(graph)
                self._teams.forget((trainer, graph))
                self.library.drop(graph)

    def _begin(self, trainer: Trainer, message: Open | Attach | Register | Lookup) -> None:
        def reply(answer: Any) -> None:
            trainer.post(Tell(message.reader, answer))

        try:
            if isinstance(message, Open):
                trainer.readers[message.reader] = self._open(trainer, message, reply)
                trainer.openings[message.reader] = message
            elif isinstance(message, Attach):
                trainer.holders[message.reader] = self.cursors.attach(message, reply)
            elif isinstance(message, Register):
                self._register(message)
                reply(Admitted())
            else:
                reply(self._look_up(message))
        except FeedlineError as error:
            reply(Failure.of_stream(error))

    def _open(self, trainer: Trainer, message: Open, reply: Post) -> int:
        reader, member, graph = self._scheduler.next_id(), message.member, message.graph
        root, sharing = self.library.graphs[graph].root, None
        stops = self._teams.admit(reader, member, (trainer, graph)) if member else []
        self._routes[reader] = reply
        for stopped, stop in stops:
            self._routes[stopped](Stop(stop))
        reply(Admitted())
        if member and member.code:
            graph = self.library.leader_of(graph, member.code)
            sharing = Sharing(f"{member.code} {member.job}", member.rank, member.ranks)
        where = graph, self.library.graphs[graph].root, message.pass_id, message.start
        seat = ReaderSeat(root, message.start.position)
        self._post(self._scheduler.open(reader, seat, *where, sharing))
        return reader

    def _register(self, message: Register) -> None:
        if message.id not in self._registered:
            self.archive.save(REGISTERED, message.id, message.graph, message.about)
            self.library.hold(message.graph, self.library.graphs[message.graph].hold)
            self._registered[message.id] = message

    def _look_up(self, message: Lookup) -> Found:
        if not (known := self._registered.get(message.id)):
            raise UnknownDatasetError(
                f"No dataset is registered as {message.id!r}. It may have been unregistered, or "
                "the dispatcher restarted. Call register_dataset again."
            )
        found = Found(self.library.graphs[known.graph].hold, known.about)
        if message.removes:
            self.archive.delete(REGISTERED, message.id)
            self.library.drop(self._registered.pop(message.id).graph)
        return found

    def _hold(self, trainer: Trainer, hold: Hold) -> Holding:
        if (graph := hold.id) not in trainer.graphs:
            try:
                self.library.hold(graph, hold)
                trainer.graphs.add(graph)
                self.archive.save_names()
            except FeedlineError as error:
                return Holding(graph, [], str(error))
        return Holding(graph, self.library.missing(graph))

    def cache_added(self, graph: str, site: Site) -> None:
        self._scheduler.keep(graph, site)

    def cache_removed(self, key: int) -> None:
        self._post(self._scheduler.release(key))

    def graph_removed(self, graph: str) -> None:
        self._post(self._scheduler.stop_awaiting(graph))
        for post in self._workers.values():
            post(Drop(graph))

    def drop_unheld(self, graphs: Iterable[str], post: Post) -> None:
        for graph in graphs:
            if graph not in self.library.graphs:
                post(Drop(graph))

    def _post(self, instructions: list[Instruction]) -> None:
        for each in instructions:
            if isinstance(each, Tell):
                self._routes[each.reader](each.message)
            else:
                self._workers[each.worker](each.task if isinstance(each, Run) else each)
