"""The scheduler's cost for each event, from 10 workers and 2 ranks to 1,000 and 256.

The scheduler, the readers and the wire format are the real ones. Workers only report results, on a
simulated clock, and there are no sockets.
"""

import heapq
import itertools
import random
import time
from collections import Counter
from collections.abc import Callable
from statistics import median
from typing import Any

import numpy as np

from benchmarks import command
from feedline import Dataset
from feedline_core.blocks import origins
from feedline_core.blocks.block import Block
from feedline_core.blocks.columns import Nones
from feedline_core.graph import node_of
from feedline_core.ops.kinds import Site
from feedline_core.places import Start
from feedline_core.planner import plan
from feedline_core.ranks import cut_for
from feedline_core.schedule.messages import Done, Run, Task, Tell, Worker
from feedline_core.schedule.reader import Reader
from feedline_core.schedule.scheduler import Instruction, Scheduler, Sharing
from feedline_core.schedule.seats import ReaderSeat
from feedline_core.schedule.window import Window
from feedline_wire import codec
from feedline_wire.messages import Say

SIZES = {"10": (10, 2), "100": (100, 16), "1000": (1000, 256)}  # Workers, and ranks.

_SLOTS = 4
_ROWS_PER_RANK = 32
_FILTER_SECONDS, _MAP_SECONDS = 0.001, 0.002  # For each sample.
_LATENCY = 0.0005


class _Cluster:
    def __init__(self, workers: int, ranks: int) -> None:
        self.now = 0.0
        self.spent: Counter[str] = Counter()
        self._scheduler, self._rng = Scheduler(), random.Random(0)
        self._events: list[tuple[float, int, Callable[..., None], tuple[Any, ...]]] = []
        self._ids = itertools.count(1)
        pool = [Worker(next(self._ids), _SLOTS, 8 << 30) for _ in range(workers)]
        self._free_at = {worker.incarnation: [0.0] * _SLOTS for worker in pool}
        for worker in pool:
            self._scheduler.worker_joined(worker)
        graph = node_of(Dataset.counter().filter(bool).map(abs).batch(_ROWS_PER_RANK * ranks))
        self._readers: list[Reader] = []
        for rank in range(ranks):
            site = Site(plan(cut_for(graph, rank, ranks)), [])
            reader = Reader("", site, 0, Start(), self._ids, Window(site, 1 << 30, 3), ranks=ranks)
            for worker in self._rng.sample(pool, workers):
                reader.pool.add(worker)
            self._readers.append(reader)
            seat, sharing = ReaderSeat(site, 0), Sharing("job", rank, ranks)
            self._scheduler.open(rank, seat, "", site, 0, Start(), sharing)
            self._at(0, self._consume, rank)

    def step(self) -> None:
        self.now, _, event, args = heapq.heappop(self._events)
        event(*args)

    def _at(self, when: float, event: Callable[..., None], *args: Any) -> None:
        heapq.heappush(self._events, (when + _LATENCY, next(self._ids), event, args))

    def _occupy(self, worker: int, seconds: float) -> tuple[float, float]:
        seconds *= self._rng.uniform(0.9, 1.1)
        free_at = self._free_at[worker]
        heapq.heapreplace(free_at, ends := max(free_at[0], self.now) + seconds)
        return ends, seconds

    def _consume(self, rank: int) -> None:
        reader = self._readers[rank]
        while reader.pop() is not None:
            pass
        for request in reader.requests():
            if isinstance(request, Run):
                steps = request.task.stop - request.task.start
                ends, seconds = self._occupy(request.worker, steps * _ROWS_PER_RANK * _MAP_SECONDS)
                self._at(ends, self._deliver, rank, Done(request.task.id, steps, steps, seconds))
            else:
                self._at(self.now, self._dispatch, "FromTrainer", rank, Say(rank, request))

    def _deliver(self, rank: int, done: Done) -> None:
        self._readers[rank].task_done(done, Block(Nones(done.rows), origins.none(done.rows)))
        self._consume(rank)

    def _answer(self, tell: Tell) -> None:
        self._readers[tell.reader].hear(tell.message)
        self._consume(tell.reader)

    def _filter(self, worker: int, task: Task) -> None:
        rows = task.stop - task.start
        ends, seconds = self._occupy(worker, rows * _FILTER_SECONDS)
        done = Done(task.id, rows, 8 * rows, seconds, counts=np.ones(rows, np.int64))
        self._at(ends, self._dispatch, "FromWorker", worker, done)

    def _dispatch(self, kind: str, sender: int, message: Say | Done) -> None:
        """All that is timed: what a dispatcher does with one message."""
        data, began = codec.encode(kind, message), time.process_time()
        message, decoded = codec.decode(kind, data), time.process_time()
        instructions: list[Instruction] = (
            self._scheduler.task_ended(sender, message)
            if isinstance(message, Done)
            else self._scheduler.hear(sender, message.message)
        )
        scheduled = time.process_time()
        for each in instructions:
            to = "ToTrainer" if isinstance(each, Tell) else "ToWorker"
            codec.encode(to, each.task if isinstance(each, Run) else each)
        self.spent["wire"] += time.process_time() - scheduled + decoded - began
        self.spent["scheduler"] += scheduled - decoded
        self.spent["messages"] += 1 + len(instructions)
        for each in instructions:
            if isinstance(each, Tell):
                self._at(self.now, self._answer, each)
            elif isinstance(each, Run):
                self._filter(each.worker, each.task)


def _measure(workers: int, ranks: int, seconds: float) -> tuple[float, float, float]:
    """The scheduler's and the wire format's seconds for each message, and messages a second."""
    cluster = _Cluster(workers, ranks)
    for until in (seconds, 2 * seconds):  # The first half warms up.
        cluster.spent.clear()
        while cluster.now < until:
            cluster.step()
    messages = cluster.spent["messages"]
    per_message = (cluster.spent[part] / messages for part in ("scheduler", "wire"))
    return *per_message, messages / seconds


def main() -> None:
    options = command.parser(__doc__, SIZES, 2.0, "the simulated time").parse_args()
    rows = []
    for name in options.names:
        command.progress(f"{name} workers")
        runs = [_measure(*SIZES[name], options.seconds) for _ in range(options.repeats)]
        scheduler, wire, needed = map(median, zip(*runs, strict=True))
        costs = f"{scheduler * 1e6:.0f} µs", f"{wire * 1e6:.0f} µs"
        rates = f"{1 / (scheduler + wire):,.0f}/s", f"{needed:,.0f}/s"
        rows.append([*(f"{count:,}" for count in SIZES[name]), *costs, *rates])
    command.print_table(
        ["Workers", "Ranks", "Scheduler", "Wire format", "Saturates at", "Needs"],
        rows,
        f"Processor time for each message that the dispatcher hears or sends, with {_SLOTS} "
        f"executors to a worker, all busy; medians of {options.repeats}.",
        command.setting("protobuf"),
    )


if __name__ == "__main__":
    main()
