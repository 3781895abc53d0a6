"""Work that sleeps, so that two cores can stand in for many. Times are of whole epochs."""

import functools
import os
import time
from typing import Any

import feedline as fl

_SECONDS = 4  # The ideal time of an epoch.
_SLEEP = 0.01


def _sleep(number: int) -> int:
    time.sleep(_SLEEP)
    return number


def _seconds(ds: fl.Dataset, cluster: fl.LocalCluster, count: int) -> float:
    began = time.perf_counter()
    elements = list(ds.distribute(cluster.address))
    assert elements == sorted(elements) and len(elements) == count
    return time.perf_counter() - began


def _warm(cluster: fl.LocalCluster, executors: int) -> set[int]:
    """Returns their process ids, once each has imported this module."""
    pids: set[int] = set()
    while len(pids) < executors:
        ds = fl.Dataset.range(20 * executors).map(lambda _: _sleep(os.getpid()))
        pids.update(ds.distribute(cluster.address))
    return pids


def _slow_in(pid: int, number: int) -> int:
    time.sleep(_SLEEP * (20 if os.getpid() == pid else 1))
    return number


def slow_worker(folder: str) -> Any:
    count = round(3 * _SECONDS / _SLEEP)
    with fl.LocalCluster(workers=3, processes=1) as cluster:
        three = _warm(cluster, 3)
        alone = _seconds(fl.Dataset.range(count).map(_sleep), cluster, count)
        cluster.add_worker()
        (slow,) = _warm(cluster, 4) - three
        ds = fl.Dataset.range(count).map(functools.partial(_slow_in, slow))
        share = alone / _seconds(ds, cluster, count)
    return {"One of four workers is 20 times slower: of the others' rate alone": (share, "{:.0%}")}


def _rarely_slow(number: int) -> int:
    time.sleep(_SLEEP / 5 * (100 if number % 100 == 37 else 1))
    return number


def slow_element(folder: str) -> Any:
    count = 8000
    with fl.LocalCluster(workers=4, processes=2) as cluster:
        _warm(cluster, 8)
        seconds = _seconds(fl.Dataset.range(count).map(_rarely_slow), cluster, count)
    share = count * 1.99 * _SLEEP / 5 / 8 / seconds
    return {"One element in 100 is 100 times slower: of the ideal rate": (share, "{:.0%}")}


def _rates(workers: int, processes: int) -> dict[str, float]:
    count = round(workers * processes * _SECONDS / _SLEEP)
    pipelines = {
        "indexed": fl.Dataset.range(count).map(_sleep),
        "after a filter": fl.Dataset.range(2 * count).filter(lambda x: x % 2).map(_sleep),
        "before a filter": fl.Dataset.range(count).map(_sleep).filter(lambda x: x >= 0),
    }
    with fl.LocalCluster(workers=workers, processes=processes) as cluster:
        _warm(cluster, workers * processes)
        return {name: count / _seconds(ds, cluster, count) for name, ds in pipelines.items()}


def scale(folder: str) -> Any:
    single, figures = _rates(1, 1), {}
    for processes in (2, 8):
        for name, rate in _rates(4, processes).items():
            share = rate / single[name] / (4 * processes)
            figures[f"{4 * processes} executors, {name}: of linear"] = share, "{:.0%}"
    return figures
