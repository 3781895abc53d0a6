"""Runs one task at a time, and keeps the iterators that tasks leave parked."""

import time
from typing import Any

from feedline_core import notes, split_planning
from feedline_core.blocks.block import Block
from feedline_core.blocks.columns import Nones
from feedline_core.blocks.digest import hash_rows
from feedline_core.blocks.failure import Failure
from feedline_core.errors import ServiceError
from feedline_core.ops.caching import Keep
from feedline_core.ops.kinds import (
    Engine,
    Expanding,
    Serial,
    Site,
    Stepper,
    Turn,
)
from feedline_core.ops.lanes import Lane
from feedline_core.ops.remote import Receive
from feedline_core.randomness.watch import UnseededDraw
from feedline_core.run.evaluation import Chunks, Evaluation
from feedline_core.schedule.anchors import stores
from feedline_core.schedule.messages import Cause, Done, Failed, Task
from feedline_core.schedule.sizing import TASK_SECONDS

# A task's block, and the fields of its `Done` that depend on the kind of op.
_Result = tuple[Block, dict[str, Any]]


class _StateLost(Exception):
    pass


class Runner:
    def __init__(
        self, nested: Engine, *, may_replay: bool, plain: bool = True, seconds: float = TASK_SECONDS
    ) -> None:
        """`plain` is off where the root's elements go to another function, not to a consumer."""
        self._nested = nested
        self._may_replay = may_replay
        self._plain = plain
        self._seconds = seconds
        self.parked: dict[tuple[int, int], Lane | Stepper] = {}

    def run(self, root: Site, task: Task, chunks: Chunks) -> tuple[Block, Done] | Failed:
        """The block is settled. Its arrays may still be views of `chunks`."""
        site = root.sites[task.site]
        while True:
            started = time.perf_counter()
            try:
                evaluation = Evaluation(task, chunks, metered=self._plain)
                with notes.collecting() as said:
                    block, outcome = self._attempt(site, task, evaluation)
                if task.ledger:
                    split_planning.check_stage_outputs(site, block)
            except UnseededDraw:
                continue
            except _StateLost:
                lost = ServiceError(f"The executor that ran {site.op.label} keeps being lost.")
                return Failed(task.id, Cause.STATE_LOST, Failure.of_stream(lost))
            except Exception as error:
                return Failed(task.id, Cause.ERROR, Failure.of_stream(error))
            # A dataset that a function reads is part of that function's cost.
            remote = site.inputs[1].id if isinstance(site.op, Receive) else None
            said.costs = [] if remote is None else notes.shifted(said.costs, remote)
            if task.ledger:
                evaluation.charge(site, block)
            said.costs += evaluation.costs
            seconds = time.perf_counter() - started
            for stopwatch in site.stopwatches if task.ledger else ():
                said.tally(stopwatch).total += seconds
            return block, Done(task.id, len(block), block.nbytes, seconds, said or None, **outcome)

    def _attempt(self, site: Site, task: Task, evaluation: Evaluation) -> _Result:
        if not task.ledger:
            return evaluation.read_range(site).settled(plain=self._plain), {}
        if isinstance(site.op, Expanding):
            return self._expand(site.op, site, task, evaluation)
        assert isinstance(site.op, Serial)
        return self._step(site.op, site, task, evaluation)

    def _expand(self, op: Expanding, site: Site, task: Task, evaluation: Evaluation) -> _Result:
        parked = self.parked.pop((task.ledger, task.lane), None)
        if isinstance(parked, Lane) and parked.given > task.offset:
            parked.close()
            parked = None
        if isinstance(parked, Lane) and task.stop - task.start == 1:
            inputs = Block(Nones(1), parked.origin)
        else:
            inputs = evaluation.read_range(site.inputs[0])
        nested = split_planning.get_nested_engine(site, self._nested)
        turn = Turn(
            self._seconds * task.stretch, nested, task.offset, task.limit or None, parked,
            task.alone, task.recorded,
        )  # fmt: skip
        expansion = op.expand(inputs, turn, site)
        if task.offset and not op.skips:
            skipped = min(task.offset, int(expansion.counts[0]))
            expansion.block = expansion.block.slice(skipped, len(expansion.block))
            expansion.counts[0] -= skipped
        lane = task.start + len(expansion.counts) - 1
        if isinstance(expansion.parked, Lane):
            self.parked[task.ledger, lane] = expansion.parked
        outcome = {"counts": expansion.counts, "lane": lane, "parked": bool(expansion.parked)}
        block = expansion.block.settled()
        row_hashes = hash_rows(block) if isinstance(op, Keep) else None
        return block, {**outcome, "waited": expansion.waited, "row_hashes": row_hashes}

    def _step(self, op: Serial, site: Site, task: Task, evaluation: Evaluation) -> _Result:
        inputs = evaluation.read_range(site.inputs[task.input]) if task.stop > task.start else None
        stepper = self.parked.pop((task.ledger, task.lane), None)
        if not isinstance(stepper, Stepper):
            if task.lane:
                raise _StateLost
            stepper = (
                op.resume(site, task.pass_id, task.resume)
                if isinstance(op, Receive) and task.resume
                else op.start(site, task.pass_id)
            )
        parked = False
        try:
            deadline = time.perf_counter() + self._seconds
            step = stepper.flush() if inputs is None else stepper.step(inputs, deadline)
            block, parked = step.block.settled(), not step.finished
        finally:
            if not parked:
                stepper.close()
        if parked:
            self.parked[task.ledger, task.lane + 1] = stepper
        is_checked = self._may_replay or (self._plain and stores(site))
        return block, {
            "parked": parked,
            "lane": task.lane + 1,
            "consumed": step.consumed,
            "wants": stepper.wants,
            "row_hashes": hash_rows(block) if is_checked else None,
            "trail": step.trail,
        }

    def forget(self, ledgers: list[int] | None = None) -> None:
        """Closes what is parked for these ledgers, or for all."""
        for lane in [lane for lane in self.parked if ledgers is None or lane[0] in ledgers]:
            self.parked.pop(lane).close()
