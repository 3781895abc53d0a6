"""The scheduler: places the tasks of every job's stages on workers, a little ahead of demand.

Each method takes an event and returns the instructions that follow from it. A task starts only
when its inputs are at hand and never waits for another, so one executor is enough for any graph.
"""

import itertools
from collections import defaultdict
from dataclasses import dataclass

from feedline_core.ops.kinds import Site
from feedline_core.places import Start
from feedline_core.randomness.keys import epoch_pass
from feedline_core.schedule.anchors import start_after
from feedline_core.schedule.expanding_ledger import ExpandingLedger
from feedline_core.schedule.job import Job
from feedline_core.schedule.ledger import Ledger, Proposal, Work
from feedline_core.schedule.messages import (
    Done,
    Failed,
    Free,
    Question,
    Released,
    Run,
    Task,
    Tell,
    Worker,
)
from feedline_core.schedule.order import Chunk
from feedline_core.schedule.pool import Pool
from feedline_core.schedule.seats import Seat

Instruction = Run | Free | Tell | Released


@dataclass(frozen=True)
class Sharing:
    """Readers with one `key` run the same code, so they can read the same stages."""

    key: str
    rank: int
    ranks: int


@dataclass(frozen=True)
class _Running:
    job: Job
    ledger: int
    work: Work


class Scheduler:
    def __init__(self) -> None:
        self.pool = Pool()
        self.jobs: dict[int, Job] = {}
        self.keepers: dict[int, Job] = {}  # By the key of the cache that each fills.
        self._seated: dict[int, Job] = {}  # By reader.
        self._shared: dict[Job, str] = {}
        self._ids = itertools.count(1)
        self._running: dict[int, dict[int, _Running]] = {}  # By worker, then by task.
        self._used: defaultdict[int, set[int]] = defaultdict(set)  # By ledger, its workers.
        self._crowded_out: dict[int, Job] = {}  # Jobs that found the pool full, oldest first.
        self._instructions: list[Instruction] = []
        self._frees: dict[int, Free] = {}
        self._leaving: set[int] = set()

    def worker_joined(self, worker: Worker) -> list[Instruction]:
        self.pool.add(worker)
        self._running[worker.incarnation] = {}
        return self._advance(*self.jobs.values())

    def worker_left(self, worker: int) -> list[Instruction]:
        self.pool.remove(worker)
        self._leaving.discard(worker)
        for running in self._running.pop(worker).values():
            if ledger := running.job.ledgers.get(running.ledger):
                ledger.fail(running.work, None)
        for job in self.jobs.values():
            for id_ in list(job.ledgers):
                if ledger := job.ledgers.get(id_):  # A replay retires those beneath it.
                    ledger.lose(worker)
        return self._advance(*self.jobs.values())

    def drain(self, worker: int) -> list[Instruction]:
        """It serves what it holds until others have made that again, and then gets `Released`."""
        self.pool.drain(worker)
        self._leaving.add(worker)
        return self._advance()

    def _is_needed(self, worker: int) -> bool:
        """A serial op's state cannot be moved, so that is no reason to stay."""
        needed = False
        for job in list(self.jobs.values()):
            for id_ in list(job.ledgers):
                needed |= id_ in job.ledgers and job.ledgers[id_].evacuate(worker)
            if job.changes != job.changes_told:
                self._advance_job(job)
        ledgers = (each.job.ledgers.get(each.ledger) for each in self._running[worker].values())
        return needed or any(isinstance(ledger, ExpandingLedger) for ledger in ledgers)

    def task_ended(self, worker: int, result: Done | Failed) -> list[Instruction]:
        running = self._running[worker].pop(result.task)
        self.pool.ended(worker)
        if ledger := running.job.ledgers.get(running.ledger):
            if isinstance(result, Done):
                ledger.finish(running.work, result, worker)
            else:
                ledger.fail(running.work, result)
        else:
            self._free_on(worker).ledgers.append(running.ledger)
        return self._advance(running.job)

    def open(
        self, reader: int, seat: Seat, graph: str, root: Site, pass_id: int, start: Start,
        sharing: Sharing | None = None,
    ) -> list[Instruction]:  # fmt: skip
        """Seats a reader in a job that can serve it, or else in a new one of this graph."""
        kin = [job for job, key in self._shared.items() if sharing and key == sharing.key]
        job = next((job for job in kin if job.can_serve(pass_id, start.position)), None)
        if job is None:
            job = self._new_job(graph, root, pass_id, start)
            job.is_starting = True
            if sharing:
                self._shared[job], job.awaited = sharing.key, set(range(sharing.ranks))
            for idle in (each for each in kin if not each.seats):
                self._end(idle)
        if sharing:
            job.awaited.discard(sharing.rank)
        job.seats.add(reader, seat)
        self._seated[reader] = job
        return self._advance()

    def hear(self, reader: int, message: Question) -> list[Instruction]:
        job = self._seated[reader]
        job.seats.hear(reader, message)
        return self._advance(job)

    def close(self, reader: int) -> list[Instruction]:
        """A job ends with its last reader, unless it holds a whole pass for ranks to come."""
        job = self._seated.pop(reader)
        seat = job.seats.remove(reader)
        if seat and not job.seats and not (seat.ended and job.awaited and not job.is_broken):
            self._end(job)
        return self._advance(job)

    def anchors_of(self, reader: int) -> Start:
        """At the lowest position that it may still need, which has been located."""
        job = self._seated[reader]
        root, floor = job.root, job.seats[reader].floor
        return start_after(root.site, root.pass_id, floor, list(root.trace(floor, floor)))

    def stop_awaiting(self, graph: str) -> list[Instruction]:
        for job in [job for job in self._shared if job.graph == graph and not job.seats]:
            self._end(job)
        return self._advance()

    def keep(self, graph: str, site: Site) -> None:
        """Gives a cache a job. It works only as other jobs read, and lasts until `release`."""
        self.keepers[site.key] = self._new_job(graph, site, epoch_pass(0), Start())

    def release(self, key: int) -> list[Instruction]:
        self._end(self.keepers.pop(key))
        return self._advance()

    def _new_job(self, graph: str, root: Site, pass_id: int, start: Start) -> Job:
        job = Job(self.next_id(), graph, root, pass_id, start, self)
        self.jobs[job.id] = job
        return job

    def _end(self, job: Job) -> None:
        self._crowded_out.pop(job.id, None)
        self._shared.pop(job, None)
        self.jobs.pop(job.id).close()

    def _advance(self, *jobs: Job) -> list[Instruction]:
        # Those that have waited go first, or a busy job would take back each slot that it frees.
        while self._crowded_out and self.pool.has_room:
            self._advance_job(self._crowded_out.pop(next(iter(self._crowded_out))))
        for job in jobs:
            if self.jobs.get(job.id) is job:
                self._advance_job(job)
        for worker in list(self._leaving):
            if not (self.pool.slots and self._is_needed(worker)):
                self._leaving.remove(worker)
                self._instructions.append(Released(worker))
        # Frees go first, so that their memory can serve the new tasks.
        instructions = [*self._frees.values(), *self._instructions]
        self._instructions, self._frees = [], {}
        return instructions

    def _advance_job(self, job: Job) -> None:
        seen = None
        while seen != job.changes:
            seen = job.changes
            self._instructions += job.answers()
            for ledger in list(job.ledgers.values()):
                while proposal := ledger.propose(self.pool.has_room):
                    self._start(job, ledger, proposal)
        if not self.pool.has_room:
            self._crowded_out.setdefault(job.id, job)
        news, job.changes_told = job.changes != job.changes_told, job.changes
        for keeper in list(job.keepers):
            if keeper.changes != keeper.changes_told:
                self._advance_job(keeper)
        for reader in list(job.readers) if news else ():
            self._advance_job(reader)

    def _start(self, job: Job, ledger: Ledger, proposal: Proposal) -> None:
        worker = self.pool.choose(proposal.inputs) if proposal.worker is None else proposal.worker
        lost = proposal.work.repair
        task = Task(
            self.next_id(), job.graph, ledger.pass_id, proposal.start, proposal.stop,
            proposal.inputs, ledger.site.id, ledger.id, proposal.lane, proposal.input,
            proposal.work.spot[1], proposal.limit, lost.counts if lost else None,
            alone=self.pool.slots == 1, resume=proposal.resume,
            stretch=ledger.stretch if proposal.stop - proposal.start > 1 else 1,
        )  # fmt: skip
        self.pool.started(worker)
        self._running[worker][task.id] = _Running(job, ledger.id, proposal.work)
        self._used[ledger.id].add(worker)
        self._instructions.append(Run(worker, task))

    def next_id(self) -> int:
        return next(self._ids)

    def retire(self, ledger: Ledger) -> None:
        for worker in self._used.pop(ledger.id, set()):
            if worker in self.pool.workers:
                self._free_on(worker).ledgers.append(ledger.id)

    def free(self, chunk: Chunk) -> None:
        if chunk.rows and chunk.holder is not None and chunk.holder in self.pool.workers:
            self._free_on(chunk.holder).chunks.append(chunk.held_as)

    def _free_on(self, worker: int) -> Free:
        return self._frees.setdefault(worker, Free(worker, [], []))
