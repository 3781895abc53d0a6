"""Shares the executors among tasks, first come first served.

At most `processes` compute at once, and as many again may wait for remote storage. More may exist,
when a user's module cannot be imported a second time in one process.
"""

import asyncio
import contextlib
import math
import time
import weakref
from collections import Counter
from collections.abc import Coroutine, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from feedline_core.blocks.failure import Failure
from feedline_core.errors import ServiceError
from feedline_core.notes import CROWDED, Notes
from feedline_core.schedule.messages import Cause, Done, Failed, Task
from feedline_wire.messages import Stall
from feedline_wire.printing import show
from feedline_worker.crashes import Crashes
from feedline_worker.graphs import Fetched
from feedline_worker.orders import Declined, Forget, Load, Perform
from feedline_worker.process import Audience, ExecutorDied, ExecutorProcess
from feedline_worker.store import Store, Stored

Outcome = tuple[Done, Stored] | tuple[Failed, None]

# How long a task that nobody waits for may keep its executor: from others, and at all.
_ABANDONED_SECONDS = 2, 10
_CLEAN_UP_SECONDS = 2
_IDLE_SHARE, _IDLE_SECONDS = 0.5, 0.03


class _ExecutorDeclined(Exception):
    """The task has to go to another executor."""


@dataclass(eq=False)
class _Claim:
    task: Task
    graph: Fetched
    chunks: dict[int, Stored]
    outcome: asyncio.Future[Outcome]
    audience: Audience
    is_crowded: bool  # Another graph was being worked on when it came.
    is_idle: bool  # Its kind of task mostly waits for storage.
    came_at: float = field(default_factory=time.perf_counter)
    executor: ExecutorProcess | None = None  # While it runs.
    abandoned_at: float = math.inf
    deaths: int = 0
    unexplained: int = 0  # Those of them for which no element is to blame.


class Executors:
    def __init__(self, processes: int, store: Store, audience: Audience) -> None:
        """`audience` gets what executors print between tasks."""
        self._audience = audience
        self._processes = processes
        self._store = store
        self._all: list[ExecutorProcess] = []
        self._waiting: list[_Claim] = []
        self._running: set[_Claim] = set()
        self._crashes: weakref.WeakKeyDictionary[Fetched, Crashes] = weakref.WeakKeyDictionary()
        self._activities: set[asyncio.Task[None]] = set()
        self._stopped = False
        for _ in range(processes):
            self._spawn()

    async def run(
        self, task: Task, graph: Fetched, chunks: dict[int, Stored], audience: Audience
    ) -> Outcome:
        outcome = asyncio.get_running_loop().create_future()
        is_crowded = any(each.graph is not graph for each in self._running)
        is_idle = task.site in graph.idle_sites
        claim = _Claim(task, graph, chunks, outcome, audience, is_crowded, is_idle)
        self._waiting.append(claim)
        self.advance()
        try:
            return await claim.outcome
        except asyncio.CancelledError:
            claim.abandoned_at = time.monotonic()
            if claim.executor:
                claim.executor.audience = self._audience, graph.id
            raise

    def forget(self, ledgers: Iterable[int] | None = None) -> None:
        """Closes what is parked for these ledgers, or for all."""
        for executor in self._all:
            held = executor.ledgers
            executor.freed_ledgers |= held if ledgers is None else held.intersection(ledgers)
        self.advance()

    def advance(self) -> None:
        if self._stopped:
            return
        for executor in [each for each in self._all if not each.busy]:
            self._tidy(executor)
        waiting, self._waiting = self._waiting, []
        running = Counter(claim.is_idle for claim in self._running)
        for claim in waiting:
            if claim.outcome.cancelled():
                continue
            if running[claim.is_idle] < self._processes and (chosen := self._choose(claim)):
                running[claim.is_idle] += 1
                self._running.add(claim)
                claim.executor = chosen
                chosen.has_worked = True
                if claim.task.ledger:
                    chosen.ledgers.add(claim.task.ledger)
                self._occupy(chosen, self._perform(chosen, claim))
            else:
                self._waiting.append(claim)

    def _choose(self, claim: _Claim) -> ExecutorProcess | None:
        lane = claim.task.ledger, claim.task.lane
        if holder := next((each for each in self._all if lane in each.lanes), None):
            return None if holder.busy else holder
        able = [each for each in self._all if each.can_run(claim.graph)]
        if idle := [each for each in able if not each.busy]:
            # One with a parked iterator is best left free for the task that goes on with it.
            return min(idle, key=lambda each: len(each.lanes))
        return (
            self._spawn()
            if len(able) < self._processes * (1 + bool(claim.graph.idle_sites))
            else None
        )

    def _tidy(self, executor: ExecutorProcess) -> None:
        graphs = [id_ for id_, graph in executor.graphs.items() if graph.dropped]
        if ledgers := executor.freed_ledgers:
            executor.ledgers -= ledgers
            executor.lanes = {lane for lane in executor.lanes if lane[0] not in ledgers}
            executor.freed_ledgers = set()
        for id_ in graphs:
            del executor.graphs[id_]
        if ledgers or graphs:
            self._occupy(executor, _tell(executor, Forget(list(ledgers), graphs)))
        elif executor.has_worked and not executor.graphs and len(self._all) > self._processes:
            self._all.remove(executor)
            executor.dismiss()

    def _occupy(self, executor: ExecutorProcess, work: Coroutine[Any, Any, None]) -> None:
        async def occupied() -> None:
            try:
                await work
            finally:
                executor.busy = False
                self.advance()

        executor.busy = True
        self._activities.add(activity := asyncio.create_task(occupied()))
        activity.add_done_callback(self._activities.discard)

    async def _perform(self, executor: ExecutorProcess, claim: _Claim) -> None:
        task = claim.task
        executor.watch.reset()
        executor.audience = claim.audience, task.graph
        try:
            outcome = await self._carry_out(executor, claim)
        except _ExecutorDeclined:
            executor.declined_owners.add(claim.graph.owner)
            self._waiting.insert(0, claim)
            return
        except ExecutorDied as died:
            if not claim.outcome.cancelled() and self._may_try_again(claim, executor, str(died)):
                self._waiting.insert(0, claim)
                return
            error = ServiceError(
                f"An executor {died} each time that it worked on elements {task.start} to "
                f"{task.stop - 1} of a stage, outside any call that could be skipped. Iterate "
                "without distribute() to find the cause."
            )
            outcome = Failed(task.id, Cause.CRASH, Failure.of_stream(error)), None
        except Exception as error:
            outcome = Failed(task.id, Cause.ERROR, Failure.of_stream(error)), None
        finally:
            self._running.remove(claim)
            claim.executor, executor.audience = None, (self._audience, task.graph)
        claim.chunks = {}
        if not claim.outcome.cancelled():
            claim.outcome.set_result(outcome)

    def _may_try_again(self, claim: _Claim, executor: ExecutorProcess, how: str) -> bool:
        """The first try may have run threads, among which no element stands out."""
        crashes = self._crashes.setdefault(claim.graph, Crashes())
        sightings = executor.watch.beacon.sightings()
        claim.deaths += 1
        claim.unexplained += not crashes.record(sightings, how, executor.signal)
        return claim.unexplained < 2

    async def _carry_out(self, executor: ExecutorProcess, claim: _Claim) -> Outcome:
        task, graph = claim.task, claim.graph
        if graph.id not in executor.graphs:
            load = Load(graph.id, graph.graph)
            failure = await executor.order(load, [file.fd for file in graph.files])
            if isinstance(failure, Declined):
                raise _ExecutorDeclined
            if failure:
                return Failed(task.id, Cause.ERROR, failure), None
            executor.graphs[graph.id] = graph
        stored = self._store.reserve(graph.block_bytes.get(task.site, 0))
        places = {id_: chunk.place for id_, chunk in claim.chunks.items()}
        executor.lanes.discard((task.ledger, task.lane))
        condemned = self._crashes[graph].condemned if claim.deaths else None
        result = await executor.order(Perform(task, places, stored.slot.offset, condemned))
        if isinstance(result, Declined):
            raise _ExecutorDeclined
        if isinstance(result, Failed):
            return result, None
        if result.parked:
            executor.lanes.add((task.ledger, result.lane))
        graph.block_bytes[task.site] = result.nbytes
        if result.waited > max(_IDLE_SHARE * result.seconds, _IDLE_SECONDS):
            graph.idle_sites.add(task.site)
        return _timed(result, claim), self._store.written(stored, result.nbytes)

    def reclaim(self) -> None:
        """Ends functions that hang with nobody waiting, unless another job has state there."""
        overdue = time.monotonic() - _ABANDONED_SECONDS[not self._waiting]
        for claim in self._running:
            executor = claim.executor if claim.abandoned_at < overdue else None
            if executor and all(ledger in executor.freed_ledgers for ledger, _ in executor.lanes):
                executor.kill()

    async def stalls(self) -> list[Stall]:
        """Of the tasks that have been at one element for long."""
        found = []
        for claim in list(self._running):
            if (executor := claim.executor) and (seconds := executor.watch.overdue()):
                place = _place(claim.task, executor)
                found.append(Stall(claim.graph.id, *place, seconds, await executor.stacks()))
        return found

    @property
    def pids(self) -> list[int]:
        return [each.pid for each in self._all if each.pid]

    def _spawn(self) -> ExecutorProcess:
        self._all.append(executor := ExecutorProcess(self._store, self._exited))
        return executor

    def _exited(self, executor: ExecutorProcess) -> None:
        if executor in self._all:
            self._all.remove(executor)
        self.advance()

    async def stop(self) -> None:
        """Users' generators get a moment to clean up. Everything else is killed at once."""
        self._stopped = True
        executors = list(self._all)
        for executor in executors:
            executor.audience = show, ""
            if executor.ledgers or executor.tidying:
                executor.dismiss()
            else:
                executor.kill()
        if ended := [executor.ended for executor in executors]:
            await asyncio.wait(ended, timeout=_CLEAN_UP_SECONDS)
            for executor in executors:
                executor.kill()
            await asyncio.wait(ended)


def _timed(done: Done, claim: _Claim) -> Done:
    held, notes = time.perf_counter() - claim.came_at, done.notes or Notes()
    if claim.is_crowded:
        notes.count(CROWDED, held - done.seconds)
    return replace(done, held=held, notes=notes or None)


def _place(task: Task, executor: ExecutorProcess) -> tuple[int, list[int]]:
    """The site that an executor is at, and the element's origin if it shows one."""
    seen = executor.watch.beacon.sightings()[0]
    return (seen.site, seen.origin.tolist()) if seen else (task.site, [])


async def _tell(executor: ExecutorProcess, order: Forget) -> None:
    executor.tidying = True
    with contextlib.suppress(ExecutorDied):
        await executor.order(order)
    executor.tidying = False
