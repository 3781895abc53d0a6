"""Work stops at the budget, and a long run takes no more memory than a short one."""

import gc
import itertools
import os

import numpy as np
import psutil
import pytest

import feedline as fl
from feedline import Dataset
from tests.client.bounds.support import (
    MIB,
    descriptors,
    family,
    linux_only,
    private_bytes,
    unnamed_bytes,
)

pytestmark = linux_only


@pytest.fixture(scope="module")
def cluster():
    with fl.LocalCluster(workers=1, memory=8 * MIB) as cluster:
        yield cluster


@pytest.mark.parametrize(
    "build",
    [
        lambda make: Dataset.counter().map(make).prefetch(10**6),
        lambda make: Dataset.counter().map(make).filter(len).batch(2),
        lambda make: Dataset.from_generator(lambda: map(make, itertools.count())),
        lambda make: Dataset.range(10**6).map(make).cache(),
    ],
    ids=["prefetch", "filter", "generator", "cache"],
)
def test_work_stops_when_the_consumer_does(cluster, journal, eventually, monkeypatch, build):
    monkeypatch.setattr("feedline.service.remote.default_memory", lambda: 128 * MIB)
    ds = build(lambda x: np.full(MIB, journal.passing(x) % 256, np.uint8))
    stalled = iter(ds.distribute(cluster.address))
    for _ in range(3):
        next(stalled)

    def has_stopped():
        # The one executor takes tasks in turn, so any that were due come before these end.
        made = len(journal.read())
        assert made < 150
        for _ in range(3):
            list(Dataset.range(3).filter(bool).distribute(cluster.address))
        return len(journal.read()) == made

    eventually(has_stopped)
    stalled.close()


def footprint(cluster):
    """Of the trainer, the dispatcher, the worker and its executor: bytes, and descriptors."""
    worker = cluster.worker_pids[0]
    pids = [os.getpid(), cluster._dispatcher.process.pid, *(each.pid for each in family(worker))]
    return np.array([(private_bytes(pid), psutil.Process(pid).num_fds()) for pid in pids])


def test_memory_is_flat_over_epochs(cluster):
    table = np.arange(4096)  # Each epoch sends it again, so one that stayed would show.

    def run(epochs):
        for _ in range(epochs):
            table[0] += 1
            assert len(list(ds)) == 3
        return footprint(cluster)

    ds = Dataset.range(24).shuffle().filter(lambda x: x < table[24]).batch(8)
    ds = ds.distribute(cluster.address)
    before, after = run(20), run(100)
    assert (after - before <= (2 * MIB, 2)).all()


def test_memory_is_flat_over_a_million_steps(cluster):
    ds = Dataset.range(50_000).filter(bool).repeat().map(lambda x: x).distribute(cluster.address)
    steps = iter(ds)

    def run(count):
        next(itertools.islice(steps, count, None))
        return footprint(cluster)

    before, after = run(300_000), run(700_000)
    assert (after - before <= (24 * MIB, 2)).all()
    assert unnamed_bytes(cluster.worker_pids[0]) < 64 * MIB


def test_dropped_batches_go_back_with_the_collector_off(cluster, eventually):
    """Training loops often turn it off."""
    ds = Dataset.range(40).map(lambda x: np.full(MIB, x, np.uint8)).distribute(cluster.address)
    gc.collect()  # What earlier tests left.
    gc.disable()
    try:
        assert sum(1 for _ in ds) == 40
        eventually(lambda: unnamed_bytes(cluster.worker_pids[0]) <= 8 * MIB, timeout=10)
    finally:
        gc.enable()


def test_dropped_datasets_leave_the_workers_with_the_collector_off(cluster, eventually):
    def blobs():
        return sum("feedline-blob" in name for name, _ in descriptors(cluster.worker_pids[0]))

    gc.collect()  # What earlier tests left.
    gc.disable()
    try:
        for number in range(3):
            table = np.full(1 << 16, number)
            next(iter(Dataset.from_tensor_slices(table).distribute(cluster.address)))
        eventually(lambda: blobs() == 0, timeout=10)
    finally:
        gc.enable()
