import ctypes
import itertools
import logging
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import feedline as fl
from feedline import Dataset
from tests.client.ops.support import lists, outcomes


def crashing(x):
    return ctypes.string_at(0) if x == 57 else x


def exhausting(x):
    """What the kernel does to a process that has used up the memory."""
    return os.kill(os.getpid(), signal.SIGKILL) if x == 57 else x


@pytest.mark.parametrize(
    ("build", "op", "how"),
    [
        (lambda ds: ds.map(crashing), "map(crashing)", "Segmentation fault"),
        (lambda ds: ds.map(exhausting), "map(exhausting)", "Killed"),
        (lambda ds: ds.map(crashing, 3).filter(lambda x: True), "map(crashing)", "Segmentation"),
        (lambda ds: ds.flat_map(lambda x: [crashing(x)]), "flat_map(<lambda>)", "Segmentation"),
        (
            lambda ds: ds.flat_map(lambda x: Dataset.range(x, x + 1).map(crashing)),
            "map(crashing)",
            "Segmentation",
        ),
    ],
)
def test_a_record_that_crashes_its_executor_becomes_an_error(cluster, build, op, how):
    found = outcomes(build(Dataset.range(100)).distribute(cluster.address))
    error = found.pop(57)
    assert found == [x for x in range(100) if x != 57]
    assert (type(error), error.op) == (fl.UserFunctionError, op)
    assert "element 57 of range" in error.origin and how in error.original_message


def test_it_can_be_skipped_and_other_jobs_go_on(cluster):
    other = iter(Dataset.from_generator(itertools.count).distribute(cluster.address))
    assert next(other) == 0
    ds = Dataset.range(100).map(crashing).ignore_errors().distribute(cluster.address)
    assert lists(ds) == [x for x in range(100) if x != 57]
    assert list(itertools.islice(other, 50_000)) == list(range(1, 50_001))


def test_a_held_gil_is_reported_with_its_place_and_is_not_taken_for_dead(
    cluster, tmp_path, caplog, eventually
):
    gate = tmp_path / "gate"
    os.mkfifo(gate)

    def stuck_in_c(x):
        if x == 41:  # PyDLL keeps the GIL, and this waits for the other end.
            ctypes.PyDLL(None).open(bytes(gate), os.O_RDONLY)
        return os.getpid() * (x == 41)

    ds = Dataset.range(50).map(stuck_in_c).filter(bool).distribute(cluster.address)
    pids = {c.pid for pid in cluster.worker_pids for c in psutil.Process(pid).children()}
    with ThreadPoolExecutor(1) as pool, caplog.at_level(logging.WARNING, "feedline"):
        reading = pool.submit(list, ds)
        try:
            eventually(lambda: "left running" in caplog.text, 60)
        finally:
            os.close(os.open(gate, os.O_RDWR))
        assert len(reading.result()) == 1
    assert "map(stuck_in_c) has been working on element 41 of range" in caplog.text
    assert "in stuck_in_c" in caplog.text
    assert pids <= {c.pid for pid in cluster.worker_pids for c in psutil.Process(pid).children()}


def test_a_function_that_hangs_for_nobody_gives_up_its_executor():
    hanging = Dataset.range(9).map(lambda x: signal.pause() if x else x)
    assert next(iter(hanging.distribute(processes=1))) == 0
    assert lists(Dataset.range(3).distribute(processes=1)) == [0, 1, 2]


PIPELINES = {
    "indexed": lambda: Dataset.range(3000).shuffle().sleep(300).batch(10),
    "staged": lambda: Dataset.range(6000).filter(lambda x: x % 2).shuffle(500).sleep(300).batch(10),
    "cached": lambda: Dataset.range(1000).filter(bool).cache().repeat(3).sleep(300).batch(10),
    "serial": lambda: Dataset.from_generator(range, args=(3000,)).sleep(300).batch(10),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_a_worker_drains_on_sigterm_and_exits_cleanly(name):
    with fl.LocalCluster(2) as cluster:
        elements = iter(PIPELINES[name]().distribute(cluster.address))
        found = lists(itertools.islice(elements, 120))
        assert cluster.drain_worker(0) == 0
        assert found + lists(elements) == lists(PIPELINES[name]())


def test_a_frozen_worker_is_replaced_and_its_stale_work_is_refused():
    with fl.LocalCluster(2) as cluster:
        elements = iter(PIPELINES["staged"]().distribute(cluster.address))
        found = lists(itertools.islice(elements, 20))
        os.kill(frozen := cluster.worker_pids[0], signal.SIGSTOP)
        try:
            found += lists(itertools.islice(elements, 150))
        finally:
            os.kill(frozen, signal.SIGCONT)
        cluster.kill_worker(1)
        assert found + lists(elements) == lists(PIPELINES["staged"]())
