"""What an iterator has counted, from the notes of every worker."""

import logging
import time
from dataclasses import replace

from feedline.insight.bottleneck import ONE_EXECUTOR, TRAINER, WORKERS, Usage, judge
from feedline.insight.stages import stages_of, title_of
from feedline.insight.stats import OpStats, Stats, StatsAggregator
from feedline_core.graph import Node, nodes_of
from feedline_core.notes import CROWDED, EXECUTORS, MAX_WARNINGS, TRANSIT, Cost, Notes, summed
from feedline_core.ops.filtering import SKIPPED
from feedline_core.ops.iterables import Interleave
from feedline_core.ops.kinds import Serial
from feedline_core.ops.measuring import Aggregate, Measure
from feedline_core.ops.remote import Receive, Registered
from feedline_core.ops.short_batches import EMPTY_BATCHES

_NESTED = ""  # Stands for the measures within datasets that a function returns.

log = logging.getLogger("feedline")


class Recorder:
    """Logs one iterator's warnings, and sends each tally where its graph says."""

    def __init__(self, graph: Node | None) -> None:
        self._own = StatsAggregator()
        self._skipped = self._warnings = 0
        self._has_logged_empty_batch = False
        self.plan: Node | None = None  # Once it is read.
        self._spent = Notes()
        self._began = self._last_came = self._waited = 0.0
        self._routes: dict[str, set[tuple[StatsAggregator, str]]] = {_NESTED: set()}
        if graph is None:
            self._routes[_NESTED].add((self._own, ""))
            return
        self._route(graph, self._own, "")
        for node in nodes_of(graph):
            if isinstance(node.op, Aggregate):
                self._route(node, node.op.aggregator.value, node.op.prefix)

    def _route(self, graph: Node, aggregator: StatsAggregator, prefix: str) -> None:
        for op in (node.op for node in nodes_of(graph)):
            if isinstance(op, Measure | Interleave | Registered):
                source = op.identity if isinstance(op, Measure) else _NESTED
                self._routes.setdefault(source, set()).add((aggregator, prefix and f"{prefix}::"))

    def record(self, notes: Notes, asked_at: float) -> None:
        """The notes that came with a block, or with the end."""
        self._last_came = time.perf_counter()
        if self._began:
            self._waited += self._last_came - asked_at
        else:
            # Starting up says nothing of the pace, so of the first wait only the work counts.
            work = sum(cost.seconds for cost in notes.costs)
            self._waited = min(self._last_came - asked_at, work)
            self._began = self._last_came - self._waited
        self._spent.add(Notes(costs=notes.costs))
        for warning in notes.warnings[: max(MAX_WARNINGS - self._warnings, 0)]:
            log.warning("%s", warning)
        self._warnings += len(notes.warnings)
        for tally in notes.tallies:
            if tally.name in (CROWDED, EXECUTORS, TRANSIT):
                self._spent.count(tally.name, tally.total, tally.count)
                continue
            if tally.name == EMPTY_BATCHES:
                self._log_empty_batch()
                continue
            if tally.name == SKIPPED:
                self._count_skipped(tally.count)
                continue
            for aggregator, prefix in self._routes.get(tally.name) or self._routes[_NESTED]:
                aggregator.add(replace(tally, name=prefix + tally.name.partition(":")[2]))

    def _log_empty_batch(self) -> None:
        if not self._has_logged_empty_batch:
            self._has_logged_empty_batch = True
            log.warning(
                "A global batch has fewer rows than world_size and cannot join another batch, so "
                "this rank gets a batch of zero rows. Take the step as the other ranks do, and "
                "divide by max(row_count, 1) in any mean. drop_remainder=True drops such batches."
            )

    def _count_skipped(self, count: int) -> None:
        before, self._skipped = self._skipped, self._skipped + count
        if self._skipped >= MAX_WARNINGS and self._skipped.bit_length() > before.bit_length():
            log.warning("ignore_errors has skipped %d elements in this epoch.", self._skipped)

    def stats(self, has_ended: bool) -> Stats:
        stats = Stats(self._own.get_summary(), self._skipped)
        if not self._began:
            return stats
        seconds = (self._last_came if has_ended else time.perf_counter()) - self._began
        stages, tally = self._stages(), self._spent.tally
        usage = Usage(
            stages, seconds, self._waited, tally(EXECUTORS).mean, tally(CROWDED).total,
            tally(TRANSIT).total,
        )  # fmt: skip
        return replace(
            stats, ops=[op for stage in stages for op in stage], seconds=seconds,
            waited=self._waited, **judge(usage)._asdict(),
        )  # fmt: skip

    def _stages(self) -> list[list[OpStats]]:
        costs = {cost.site: cost for cost in summed(self._spent.costs)}
        stages = []
        for stage in stages_of(self.plan) if self.plan else ():
            place = (ONE_EXECUTOR if stage.is_serial else WORKERS) if stage.on_workers else TRAINER
            ops = []
            for site in stage.sites:
                if not isinstance(site.op, Receive):  # Its time is the wait for the workers.
                    cost, is_serial = costs.get(site.id, Cost(site.id)), isinstance(site.op, Serial)
                    ops.append(
                        OpStats(
                            title_of(site), place, is_serial, cost.rows, cost.nbytes, cost.seconds
                        )
                    )
            stages.append(ops)
        return stages
