"""The ledger of a serial op: one task at a time, each going on from the state that the last left.

When that state or a needed chunk is lost, the op is replayed from its start. Nothing is given out
until the replay has come as far as before with the same running digest.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from feedline_core.arrays import Ints
from feedline_core.blocks.digest import accumulate_digests
from feedline_core.blocks.failure import Failure
from feedline_core.errors import NondeterminismError
from feedline_core.places import Trail
from feedline_core.schedule.attempts import Attempts
from feedline_core.schedule.digest_log import DigestLog
from feedline_core.schedule.excerpts import Cursor
from feedline_core.schedule.ledger import Broken, Ledger, Pending, Proposal, Work
from feedline_core.schedule.messages import Cause, Done, Failed
from feedline_core.schedule.order import Chunk, Concatenation, Order


@dataclass(frozen=True)
class _Progress:
    outputs: int = 0
    digest: int = 0
    finished: bool = False


class SerialLedger(Ledger):
    _replay_to: _Progress | None = None  # From before a fault.
    _resume_at: _Progress | None = None  # From a checkpoint.
    _attempts: Attempts | None = None

    def _begin(self) -> None:
        super()._begin()
        self._progress = _Progress()
        self._steps = self._wanted = 0
        self._consumed = [0] * len(self._upstreams)
        self._worker: int | None = None
        if self._check:
            self._replay_to, self._check = _Progress(self._check[0], self._check[1]), ()
        if self._anchor and self._anchor.numbers:
            self._resume_at = _Progress(self._anchor.position + 1, self._anchor.numbers[0])

    @property
    def check(self) -> Sequence[int]:
        known = self._replay_to or self._progress
        return known.outputs, known.digest

    def _new_order(self) -> Order:
        return Concatenation()

    @functools.cached_property
    def digests(self) -> DigestLog:
        return DigestLog()

    def trim(self, floor: int) -> None:
        super().trim(floor)
        self.digests.trim(floor)

    @property
    def _is_replaying(self) -> bool:
        return bool(self._replay_to or self._resume_at)

    def count(self, n: int) -> int:
        if not self._is_replaying:
            return super().count(n)
        if self._failures:
            raise Broken(next(iter(self._failures.values())))
        raise Pending(self, n)

    def propose(self, has_room: bool) -> Proposal | None:
        spot = self._steps, 0
        if self._running or self._failures or self._progress.finished:
            return None
        if self._worker is None and not has_room:
            return None
        if not self._is_replaying and not self._admits(spot, upcoming=True):
            return None
        upstream, start = self._upstreams[self._wanted], self._consumed[self._wanted]
        stop = start + self._books.sizer(self.site, self._wanted).size
        try:
            stop = max(upstream.reach(start, stop), start)  # No inputs means: flush.
            inputs = upstream.inputs_for(start, stop)
        except Pending as pending:
            pending.demand()
            return None
        except Broken as broken:
            self._failures[spot] = broken.failure
            self._books.changed()
            return None
        self._running.add(work := Work(spot, stop))
        return Proposal(work, start, stop, inputs, self._worker, self._steps, input=self._wanted)

    def finish(self, work: Work, done: Done, worker: int) -> None:
        self._running.remove(work)
        self._books.sizer(self.site, self._wanted).measured(done.consumed, done)
        self._consumed[self._wanted] += done.consumed
        before = self._progress
        row_hashes = np.empty(0, np.int64) if done.row_hashes is None else done.row_hashes
        digests = accumulate_digests(row_hashes, position=before.outputs, digest=before.digest)
        digest = int(digests[-1]) if len(digests) else before.digest
        now = self._progress = _Progress(before.outputs + done.rows, digest, not done.parked)
        self._worker, self._wanted = worker if done.parked else None, done.wants
        self._steps += 1
        if self._replay_to is None:
            self._attempts = None
            self._books.notes.add(done.notes)
        self._verify_replay(before, digests)
        counts = np.array([done.rows])
        chunk = Chunk(
            done.task, work.spot, (self._steps, 0), counts, done.rows, done.nbytes, worker
        )
        chunk.trail = done.trail
        self.digests.extend(before.outputs, digests)
        self._record(chunk, self._steps if now.finished else None)

    def _verify_replay(self, before: _Progress, digests: Ints) -> None:
        now = self._progress

        def is_due(goal: _Progress) -> bool:
            return now.finished or now.outputs >= goal.outputs + goal.finished

        def agrees(goal: _Progress) -> bool:
            if goal.finished:
                return now == goal
            row_count = goal.outputs - before.outputs
            digest = digests[row_count - 1 : row_count].tolist() if row_count else [before.digest]
            return digest == [goal.digest]

        if self._resume_at and is_due(self._resume_at):
            if agrees(self._resume_at):
                self._resume_at = None
            else:
                self._failures[self._steps, 0] = self._describe_changed_resume(self._resume_at)
        if self._replay_to and is_due(self._replay_to):
            if agrees(self._replay_to):
                self._replay_to = None
            else:
                self._failures[self._steps, 0] = self._disagreement(
                    f"its first {self._replay_to.outputs} elements were not the same"
                )

    def _describe_changed_resume(self, goal: _Progress) -> Failure:
        error = NondeterminismError(
            f"{self.site.op.label} was run again to resume, and its first {goal.outputs} elements "
            "were not those from before, so samples would be lost or repeated. Have the generator "
            "sort its files and draw from seeded or global random generators, or start the epoch "
            "again with set_epoch."
        )
        return Failure.of_stream(error)

    def fail(self, work: Work, failed: Failed | None) -> None:
        self._running.remove(work)
        self._attempts = self._attempts or Attempts()
        if failed and not self._attempts.may_retry(failed.cause):
            self._failures[work.spot] = failed.failure
            self._books.changed()
        elif not (failed and failed.cause == Cause.UNREACHABLE):
            self._replay()

    def lose(self, worker: int) -> None:
        if worker == self._worker or any(c.holder == worker for c in self._chunks.values()):
            self._replay()

    def _replay(self) -> None:
        if self._replay_to is None and self._progress != _Progress():
            self._replay_to = self._progress
        self._books.retire(self)
        for upstream in self._upstreams:
            upstream.reset()
        self._begin()

    def _input_floors(self) -> Sequence[int]:
        return self._consumed


class ReceivingLedger(SerialLedger):
    """Of the stage that takes a distributed stream into the trainer, with that stream's anchors."""

    def _new_order(self) -> Order:
        position = self._anchor.position if self._anchor else 0
        self._blocks = Concatenation(Cursor(position, 1, [(0, 0)]))
        return self._blocks

    def propose(self, has_room: bool) -> Proposal | None:
        proposal = super().propose(has_room)
        if proposal and self._anchor and not proposal.lane:
            (remote,) = self._anchor.beneath.values()
            return replace(proposal, resume=remote.start(remote.position))
        return proposal

    def trail(self, low: int, high: int) -> Trail:
        return [mark for chunk in self._blocks.chunks(low, high) for mark in chunk.trail]
