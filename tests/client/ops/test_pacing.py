"""Threads, reading ahead, and what is measured."""

import os
import threading
import time

import numpy as np
import pytest

import feedline as fl
from tests.client.ops.support import meet, unsized


def note_thread(*earlier):
    time.sleep(0.001)  # Stands for I/O, during which another thread can start.
    return (*earlier, f"{os.getpid()}:{threading.get_ident()}")


def threads_by_process(rows):
    found = {}
    for name in {name for row in rows for name in row[1:]}:
        found.setdefault(name.partition(":")[0], set()).add(name)
    return [len(names) for names in found.values()]


@pytest.mark.parametrize("calls", [8, fl.AUTOTUNE])
def test_a_pool_bounds_the_threads_of_all_its_maps(run, calls):
    dataset = fl.Dataset.range(96).map(note_thread, calls).map(note_thread, calls)
    rows = list(run(dataset.with_thread_pool(fl.ThreadPool(3))))
    assert [row[0] for row in rows] == list(range(96))
    assert 1 < max(threads_by_process(rows)) <= 3


def test_a_pool_bounds_the_maps_of_inner_datasets(run):
    dataset = fl.Dataset.range(4).interleave(lambda _: fl.Dataset.range(48).map(note_thread, 8), 2)
    rows = list(run(dataset.with_thread_pool(fl.ThreadPool(2))))
    assert len(rows) == 192
    assert max(threads_by_process(rows)) <= 2


class Rendezvous:
    """Lets its first calls return only once four of them run at the same time."""

    def __init__(self):
        self.barrier, self.met = threading.Barrier(4), False

    def __call__(self, x):
        if not self.met:
            self.barrier.wait(20)
            self.met = True
        return x


def test_parallel_calls_run_at_the_same_time(run):
    assert list(run(fl.Dataset.range(64).map(Rendezvous, 4))) == list(range(64))


def test_a_class_is_built_once_in_each_process(run, journal):
    class Scale:
        def __init__(self, factor):
            journal.write(os.getpid())
            self.factor = factor

        def __call__(self, x):
            return x * self.factor

    dataset = run(fl.Dataset.range(300).map(Scale, init_args=(2,)))
    assert list(dataset) == list(dataset) == list(range(0, 600, 2))
    assert set(journal.counts().values()) == {1}


def test_nothing_runs_between_reads_without_prefetch():
    threads = set(fl.Dataset.range(500).map(lambda _: threading.get_ident()))
    assert threads == {threading.get_ident()}


@pytest.mark.parametrize("after", [lambda ds: ds, lambda ds: ds.map(len)], ids=["last", "mapped"])
def test_prefetch_reads_ahead_as_far_as_asked(run, journal, eventually, after):
    def load(x):
        journal.write(x)
        return np.zeros(1 << 18, np.uint8)

    with iter(run(after(fl.Dataset.counter().map(load).sleep(2000).prefetch(150)))) as iterator:
        next(iterator)
        eventually(lambda: len(journal.read()) > 150)


def test_autotuned_prefetch_reads_ahead(run, journal, eventually):
    dataset = fl.Dataset.counter().map(journal.passing).sleep(20_000).prefetch(fl.AUTOTUNE)
    with iter(run(dataset)) as iterator:
        for position in range(4):
            assert next(iterator) == position
            eventually(lambda: len(journal.read()) > iterator.position)


def test_prefetch_stays_within_its_bytes(monkeypatch, eventually):
    monkeypatch.setattr("feedline.reading.default_memory", lambda: 8 * (32 << 20))
    made = []

    def load(x):
        made.append(x)
        return np.zeros(4 << 20, np.uint8)

    with iter(fl.Dataset.range(60).map(load).prefetch(1000)) as iterator:
        for _ in iterator:
            eventually(lambda: len(made) >= min(iterator.position + 4, 60))
            assert len(made) - iterator.position <= 16


def test_closing_ends_the_thread_that_reads_ahead(eventually):
    before = set(threading.enumerate())
    iterator = iter(fl.Dataset.counter().prefetch(2))
    next(iterator)
    (thread,) = (each for each in set(threading.enumerate()) - before if "prefetch" in each.name)
    del iterator
    eventually(lambda: not thread.is_alive())


@pytest.mark.parametrize("hide", [lambda ds: ds, unsized], ids=["same stage", "earlier stage"])
def test_latency_counts_every_sleep(run, hide):
    iterator = iter(run(hide(fl.Dataset.range(40).sleep(2000)).latency_stats("wait")))
    assert list(iterator) == list(range(40))
    tally = iterator.stats().tags["wait"]
    assert tally.count == 40
    assert tally.mean >= 0.002  # A floor: no load can make a sleep shorter.


def test_stats_come_from_all_workers(cluster, journal):
    def load(x):
        meet(journal, 2)
        return {"pixels": np.zeros(100, np.float32), "name": b"abc"}

    aggregator = fl.StatsAggregator()
    dataset = fl.Dataset.range(200).map(load).bytes_produced_stats("bytes").latency_stats("time")
    iterator = iter(dataset.with_stats_aggregator(aggregator).distribute(cluster.address))
    assert len(list(iterator)) == 200
    summary = aggregator.get_summary()
    assert len(journal.counts()) == 2
    assert summary == iterator.stats().tags
    assert (summary["bytes"].count, summary["bytes"].total) == (200, 200 * 403)
    assert summary["time"].count == 200


def test_an_aggregator_adds_up_epochs_and_keeps_prefixes_apart(run):
    aggregator = fl.StatsAggregator()
    source = fl.Dataset.range(100).bytes_produced_stats("in")
    even = source.filter(lambda x: x % 2 == 0).bytes_produced_stats("out")
    train = run(even.with_stats_aggregator(aggregator, "train"))
    list(train)
    list(second := iter(train))
    list(run(source).with_stats_aggregator(aggregator, "test"))
    totals = {tag: (each.count, each.total) for tag, each in aggregator.get_summary().items()}
    assert totals == {"train::in": (200, 1600), "train::out": (100, 800), "test::in": (100, 800)}
    assert second.stats().tags["in"].count == 100


def test_stats_of_inner_datasets_are_gathered(run):
    dataset = fl.Dataset.range(3).flat_map(lambda _: fl.Dataset.range(5).bytes_produced_stats("in"))
    list(iterator := iter(run(dataset)))
    assert {tag: each.total for tag, each in iterator.stats().tags.items()} == {"in": 120}
