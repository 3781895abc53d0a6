"""Drives the real reader, scheduler and runners. A seed decides the order of everything.

Messages between two parties keep their order, as on a socket. All else may overtake.
"""

import itertools
import random
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Hashable
from dataclasses import dataclass
from functools import partial

from feedline_core.arrays import Array
from feedline_core.blocks.block import Block
from feedline_core.blocks.codec import decode
from feedline_core.graph import Blob, Node
from feedline_core.graph_codec import flatten, rebuild
from feedline_core.ops.caching import Keep
from feedline_core.ops.kinds import Site
from feedline_core.ops.remote import OpenRemote
from feedline_core.places import Start
from feedline_core.schedule.messages import (
    Cause,
    Done,
    Evicted,
    Failed,
    Free,
    Released,
    Run,
    Task,
    Tell,
    Worker,
)
from feedline_core.schedule.reader import Reader
from feedline_core.schedule.scheduler import Instruction, Scheduler, Sharing
from feedline_core.schedule.seats import ReaderSeat
from feedline_core.schedule.window import Window
from feedline_core.simulator.worker import SimulatedWorker, failed

_SCHEDULER, _TRAINER = "scheduler", "trainer"


@dataclass
class _Seated:
    reader: Reader
    graph: str
    pass_id: int
    sharing: Sharing | None
    id: int = 0


class Simulation:
    """It stands in for the service: an instance is what a `Distribute` op opens.

    `on_step` is called before each event, with the event's number, and may cause faults.
    """

    def __init__(
        self, slots: list[int], memory: int, seed: int,
        on_step: Callable[[Simulation, int], None] = lambda *_: None,
    ) -> None:  # fmt: skip
        self.workers: dict[int, SimulatedWorker] = {}
        self.scheduler = Scheduler()
        self.steps = self.peak_chunks = self.evictions = 0
        self.rng = random.Random(seed)
        self._memory = memory
        self._on_step = on_step
        self._ids = itertools.count(1)
        self._channels: defaultdict[Hashable, deque[Callable[[], None]]] = defaultdict(deque)
        self._graphs: dict[str, Site] = {}  # As executors see them.
        self._roots: dict[str, Site] = {}  # As the scheduler does.
        self._seated: dict[int, _Seated] = {}
        self._owners: dict[int, Reader] = {}  # By task.
        for count in slots:
            self.add_worker(count)

    def add_worker(self, slots: int) -> None:
        worker = Worker(next(self._ids), slots, self._memory)
        self.workers[worker.incarnation] = SimulatedWorker(worker, self.rng)
        self._post(self.scheduler.worker_joined(worker))
        self._send(_SCHEDULER, _TRAINER, self._meet, worker)

    def replace_worker(self) -> None:
        """Kills one. What it has sent still arrives, and the others learn of it later."""
        id_ = self.rng.choice(list(self.workers))
        self.add_worker(self.workers[id_].worker.slots)
        self._kill(id_)

    def drain_worker(self) -> None:
        """Starts another in its place. It exits once the scheduler has released it."""
        staying = [id_ for id_ in self.workers if id_ not in self.scheduler.pool.draining]
        self.add_worker(self.workers[id_ := self.rng.choice(staying)].worker.slots)
        self._post(self.scheduler.drain(id_))

    def _kill(self, id_: int) -> None:
        del self.workers[id_]
        self._send(id_, _SCHEDULER, lambda: self._post(self.scheduler.worker_left(id_)))
        self._send(id_, _TRAINER, self._part_from, id_)

    def crash_executor(self) -> None:
        self.rng.choice(list(self.workers.values())).crash_executor()

    def restart_scheduler(self) -> None:
        """The ledgers are lost, and readers go on from their anchors."""
        self._channels.clear()
        self.scheduler, slots = Scheduler(), [w.worker.slots for w in self.workers.values()]
        self.workers.clear()
        for seated in self._seated.values():
            for worker in list(seated.reader.pool.workers):
                seated.reader.worker_left(worker)
        for count in slots:
            self.add_worker(count)
        for graph, root in self._roots.items():
            self._keep_caches(graph, root)
        for id_ in list(self._seated):
            self._reopen(id_)

    def as_rank(self, rank: int, ranks: int) -> OpenRemote:
        """What the graph of one of some ranks opens, so that they share their stages."""
        return partial(self, sharing=Sharing("job", rank, ranks))

    def __call__(
        self, root: Node, pass_id: int, start: Start, origins: bool, epoch: int | None = None,
        sharing: Sharing | None = None,
    ) -> Generator[Block]:  # fmt: skip
        graph, site = self._register(root), Site(root, [])
        window = Window(site, self._memory, 2)
        reader = Reader(graph, site, pass_id, start, self._ids, window, origins)
        for worker in self.workers.values():
            reader.pool.add(worker.worker)
        seated = _Seated(reader, graph, pass_id, sharing)
        self._open(seated)
        try:
            while True:
                found = reader.pop()
                self._pump(seated)
                if found is None:
                    if not self._step():
                        raise AssertionError("The reader waits, and nothing is left to happen.")
                elif isinstance(found, Block):
                    yield found
                elif found.failure:
                    raise found.failure.to_error()
                else:
                    return
        finally:
            self._close(seated.id)

    def _open(self, seated: _Seated) -> None:
        seated.id = next(self._ids)
        self._seated[seated.id] = seated
        root, start = self._roots[seated.graph], seated.reader.start
        seat = ReaderSeat(root, start.position)
        self._post(
            self.scheduler.open(
                seated.id, seat, seated.graph, root, seated.pass_id, start, seated.sharing
            )
        )

    def _reopen(self, id_: int) -> None:
        seated = self._seated.pop(id_)
        seated.reader.scheduler_lost()
        self._open(seated)

    def _close(self, id_: int) -> None:
        del self._seated[id_]
        self._tell_scheduler(self.scheduler.close, id_)

    def _tell_scheduler(self, event: Callable[..., list[Instruction]], *args: object) -> None:
        self._send(_TRAINER, _SCHEDULER, lambda: self._post(event(*args)))

    def settle(self) -> None:
        """Drops the caches, and lets all that is under way end."""
        self._on_step = lambda *_: None
        while self._step():
            pass
        for graph in self._roots:
            self._post(self.scheduler.stop_awaiting(graph))
        while self._step() or self.scheduler.keepers:
            if len(self.scheduler.jobs) == len(self.scheduler.keepers) > 0:
                self._post(self.scheduler.release(next(reversed(self.scheduler.keepers))))

    def _register(self, root: Node) -> str:
        graph = str(next(self._ids))
        values: list[object] = []

        def store(blob: Blob[object], label: str) -> str:
            values.append(blob.value)
            return str(len(values) - 1)

        self._graphs[graph] = Site(rebuild(flatten(root, store), lambda at: values[int(at)]), [])
        self._roots[graph] = Site(rebuild(flatten(root, lambda *_: "")), [])
        self._keep_caches(graph, self._roots[graph])
        return graph

    def _keep_caches(self, graph: str, root: Site) -> None:
        for site in reversed(root.sites):
            if isinstance(site.op, Keep) and site.key not in self.scheduler.keepers:
                self.scheduler.keep(graph, site)

    def _step(self) -> bool:
        self._on_step(self, self.steps)
        events = [channel for channel in self._channels.values() if channel]
        busy = [worker for worker in self.workers.values() if worker.queue]
        if not events and not busy:
            return False
        self.steps += 1
        chosen = self.rng.randrange(len(events) + len(busy))
        if chosen < len(events):
            events[chosen].popleft()()
        else:
            worker = busy[chosen - len(events)]
            self._reply(worker.worker.incarnation, *worker.run_one(self._graphs, self.workers))
        held = sum(len(worker.chunks) for worker in self.workers.values())
        self.peak_chunks = max(self.peak_chunks, held)
        return True

    def _send(
        self, source: Hashable, target: Hashable, act: Callable[..., None], *args: object
    ) -> None:
        self._channels[source, target].append(partial(act, *args))

    def _post(self, instructions: list[Instruction]) -> None:
        for each in instructions:
            if isinstance(each, Tell):
                self._send(_SCHEDULER, _TRAINER, self._tell, each)
            else:
                self._send(_SCHEDULER, each.worker, self._instruct, each)

    def _instruct(self, instruction: Run | Free | Released) -> None:
        if (worker := self.workers.get(instruction.worker)) is None:
            return
        if isinstance(instruction, Released):
            self._kill(instruction.worker)
            return
        if isinstance(instruction, Run):
            worker.queue.append(instruction.task)
            return
        for task in worker.free(instruction):
            self._reply(instruction.worker, task, failed(task, Cause.ERROR), None)

    def _reply(self, worker: int, task: Task, result: Done | Failed, data: Array | None) -> None:
        if task.ledger:
            self._send(
                worker, _SCHEDULER, lambda: self._post(self.scheduler.task_ended(worker, result))
            )
        elif isinstance(result, Failed):
            self._send(worker, _TRAINER, self._owners.pop(task.id).task_failed, result)
        elif data is not None:
            self._send(worker, _TRAINER, self._owners.pop(task.id).task_done, result, decode(data))

    def _pump(self, seated: _Seated) -> None:
        for request in seated.reader.requests():
            if isinstance(request, Run):
                self._owners[request.task.id] = seated.reader
                self._send(_TRAINER, request.worker, self._instruct, request)
            else:
                self._tell_scheduler(self.scheduler.hear, seated.id, request)

    def _tell(self, tell: Tell) -> None:
        if not (seated := self._seated.get(tell.reader)):
            return
        if isinstance(tell.message, Evicted):
            self.evictions += 1
            seated.reader.evicted()
            self._tell_scheduler(self.scheduler.close, tell.reader)
            self._reopen(tell.reader)
        else:
            seated.reader.hear(tell.message)

    def _meet(self, worker: Worker) -> None:
        for reader in (seated.reader for seated in self._seated.values()):
            if worker.incarnation in self.workers.keys() - reader.pool.workers:
                reader.pool.add(worker)

    def _part_from(self, worker: int) -> None:
        for reader in (seated.reader for seated in self._seated.values()):
            if worker in reader.pool.workers:
                reader.worker_left(worker)
