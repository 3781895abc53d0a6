"""Keeps one job's failure from the others.

A job's graph and numbers come from a client, and may fail only later, in the middle of another's
message: a worker's result, say. Unchecked, that would end the worker's call, and not the job.
"""

import logging

from feedline_core.blocks.failure import Failure
from feedline_core.errors import ServiceError
from feedline_core.ops.kinds import Site
from feedline_core.places import Start
from feedline_core.schedule.job import Job
from feedline_core.schedule.messages import Done, Failed, Tell
from feedline_core.schedule.scheduler import Instruction, Scheduler, Sharing
from feedline_core.schedule.seating import Seating
from feedline_core.schedule.seats import Seat

log = logging.getLogger("feedline.dispatcher")


class ContainingScheduler(Scheduler):
    def open(
        self, reader: int, seat: Seat, graph: str, root: Site, pass_id: int, start: Start,
        sharing: Sharing | None = None,
    ) -> list[Instruction]:  # fmt: skip
        try:
            return super().open(reader, seat, graph, root, pass_id, start, sharing)
        except Exception as error:
            # The reader will be closed like any other, so it needs a job.
            job = self._new_job(graph, root, pass_id, Start())
            job.seats.add(reader, seat)
            self._seated[reader] = job
            self._abandon(job, error)
            return self._advance()

    def task_ended(self, worker: int, result: Done | Failed) -> list[Instruction]:
        job = self._running[worker][result.task].job
        try:
            return super().task_ended(worker, result)
        except Exception as error:
            self._abandon(job, error)
            return self._advance()

    def _advance_job(self, job: Job) -> None:
        try:
            super()._advance_job(job)
        except Exception as error:
            self._abandon(job, error)

    def _abandon(self, job: Job, error: Exception) -> None:
        why = f"The dispatcher cannot schedule this pipeline ({type(error).__name__}: {error})."
        log.warning(why, exc_info=error)
        failure = Failure.of_stream(ServiceError(why))
        is_keeper = job in self.keepers.values()
        for each in list(job.readers) if is_keeper else [job]:
            if each in self.keepers.values():
                self._abandon(each, error)
            elif self.jobs.get(each.id) is each:
                self._fail_readers(each, failure)
        if is_keeper:  # It stays, and its next reader starts it afresh.
            job.close()

    def _fail_readers(self, job: Job, failure: Failure) -> None:
        """Answers that are not yet sent are withdrawn: their blocks go with the job."""
        kept = [
            i for i in self._instructions if not (isinstance(i, Tell) and i.reader in job.seats)
        ]
        self._instructions = [*kept, *(Tell(reader, failure) for reader in job.seats)]
        job.seats = Seating()
        self._end(job)
