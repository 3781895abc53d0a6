"""How work is sized and shared out, on a simulated clock."""

import heapq
import itertools
from collections import Counter

from feedline import Dataset
from feedline_core.blocks import origins
from feedline_core.blocks.block import Block
from feedline_core.blocks.columns import Nones
from feedline_core.graph import node_of
from feedline_core.notes import CROWDED, Notes, Tally
from feedline_core.ops.kinds import Site
from feedline_core.places import Start
from feedline_core.planner import plan
from feedline_core.run.local import LocalEngine
from feedline_core.schedule.messages import Done, Worker
from feedline_core.schedule.pool import Pool
from feedline_core.schedule.reader import Reader
from feedline_core.schedule.sizing import Pace, Sizer
from feedline_core.schedule.window import Window


def epoch(length, workers, cost):
    """Its time, and each worker's elements. `cost(worker, position)` is in seconds."""
    root, ids = Site(plan(node_of(Dataset.range(length))), []), itertools.count()
    reader = Reader("", root, 0, Start(), ids, Window(root, 1 << 30, 3))
    for worker in range(workers):
        reader.pool.add(Worker(worker, 1, 0))
    now, ends, free_at, shares = 0, [], Counter(), Counter()
    while True:
        while isinstance(found := reader.pop(), Block):
            pass
        if found:
            return now, shares
        for run in reader.requests():
            positions = range(run.task.start, run.task.stop)
            seconds = sum(cost(run.worker, position) for position in positions)
            free_at[run.worker] = max(free_at[run.worker], now) + seconds
            shares[run.worker] += len(positions)
            heapq.heappush(ends, (free_at[run.worker], run.task.id, len(positions), seconds))
        now, task, rows, seconds = heapq.heappop(ends)
        reader.task_done(Done(task, rows, rows, seconds), Block(Nones(rows), origins.none(rows)))


def test_a_slow_worker_does_not_hold_the_others_up():
    seconds, _ = epoch(6000, 4, lambda worker, _: 0.005 * (1 if worker else 20))
    assert seconds < 6000 * 0.005 / 3 / 0.85


def test_a_slow_element_does_not_leave_executors_idle():
    seconds, _ = epoch(20_000, 8, lambda _, at: 0.01 * (100 if at % 100 == 7 else 1))
    assert seconds < 20_000 * 0.0199 / 8 / 0.85


def test_a_worker_that_has_recovered_gets_work_again():
    _, shares = epoch(40_000, 4, lambda worker, at: 0.005 * (1 if worker or at > 2000 else 20))
    assert shares[0] > 40_000 / 8


def test_a_benched_worker_serves_when_the_others_have_left():
    pool = Pool()
    for worker in (1, 2):
        pool.add(Worker(worker, 1, 0))
    for _ in range(9):
        pool.paced(1, Pace.LATE)
        pool.paced(2, Pace.LATE)
    assert pool.choose(None) == 2
    pool.remove(2)
    assert pool.choose(None) == 1


def test_waiting_for_storage_does_not_keep_tasks_small():
    sizer = Sizer()
    for _ in range(4):
        sizer.measured(sizer.size, Done(0, 1, 1, 0.1 + sizer.size * 1e-4, waited=0.1))
    assert sizer.size > 300


def test_tasks_grow_with_the_stream_unless_executors_are_shared():
    def settled(notes):
        sizer = Sizer()
        for _ in range(300):
            sizer.measured(sizer.size, Done(0, 1, 1, sizer.size / 1024, notes), slots=2)
        return sizer.size

    assert (settled(None), settled(Notes([], [Tally(CROWDED, 1, 0.1)]))) == (204, 40)


def test_a_trail_grows_with_the_steps_and_not_with_their_rows():
    root = plan(node_of(Dataset.range(100_000).filter(bool).batch(1000)))
    blocks = list(LocalEngine().read(root, 0, Start()))
    assert max(map(len, blocks)) > 1
    assert all(len(part) == len(b) for b in blocks for mark in b.trail for part in mark.parts)
