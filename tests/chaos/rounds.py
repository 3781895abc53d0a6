"""A round of chaos: some random pipelines are read while random faults strike their cluster."""

import hashlib
import itertools
import os
import random
import signal
import threading
import time
from collections import defaultdict
from contextlib import suppress

import psutil

import feedline as fl
from feedline_core.graph import node_of
from feedline_core.ops.caching import Keep
from feedline_core.ops.kinds import Serial, Site
from feedline_core.planner import plan
from tests.core.conformance.cases import OPS, SOURCES
from tests.core.conformance.harness import outcomes

WORKERS = 3
_READERS = 3
_HANG_SECONDS = 90
# More than a reader holds ready, so that it has been served since the fault.
_PROOF_ELEMENTS = 80
_ELEMENT_MICROSECONDS = 3000


def kill_worker(cluster, rng, wait):
    cluster.kill_worker(rng.randrange(len(cluster.worker_pids)))


def kill_executor(cluster, rng, wait):
    with suppress(psutil.NoSuchProcess):
        for executor in psutil.Process(rng.choice(cluster.worker_pids)).children():
            executor.kill()


def freeze_worker(cluster, rng, wait):
    os.kill(pid := rng.choice(cluster.worker_pids), signal.SIGSTOP)
    try:
        wait()
    finally:
        os.kill(pid, signal.SIGCONT)


def drain_worker(cluster, rng, wait):
    status = cluster.drain_worker(rng.randrange(len(cluster.worker_pids)))
    assert status == 0, f"A worker that drained exited with {status}."


def restart_dispatcher(cluster, rng, wait):
    cluster.restart_dispatcher()


def restart_everything(cluster, rng, wait):
    while cluster.worker_pids:
        cluster.kill_worker()
    cluster.restart_dispatcher()
    cluster.add_worker()


# With how often each is chosen.
FAULTS = {
    kill_worker: 10, kill_executor: 16, drain_worker: 5, restart_dispatcher: 6,
    restart_everything: 2, freeze_worker: 1,
}  # fmt: skip


KINDS = INDEXED, STAGED, REPLAYED = "Indexed", "With stages", "With a serial op or a cache"


def _kind_of(build):
    root = Site(plan(node_of(build().distribute())).inputs[0], [])
    if root.static:
        return INDEXED
    return REPLAYED if any(isinstance(site.op, Serial | Keep) for site in root.sites) else STAGED


def _pipeline(rng, indexed):
    """Endless, and slow enough to be at work when a fault strikes."""
    while True:
        source, size = rng.choice(list(SOURCES)), rng.randint(100, 1500)
        names = [rng.choice(list(OPS)) for _ in range(rng.randint(1, 4))]

        def build(source=source, size=size, names=names):
            ds = SOURCES[source].build(size)
            for name in names:
                ds = OPS[name].build(ds)
            return ds

        kind = _kind_of(build)
        if (kind == INDEXED) == indexed and sum(1 for _ in outcomes(iter(build()))) >= 100:
            return " -> ".join([f"{source}({size})", *names]), build, kind


class Reader(threading.Thread):
    def __init__(self, rng, address, indexed):
        super().__init__(daemon=True)
        self.title, self._build, self.kind = _pipeline(rng, indexed)
        self.count, self.gaps, self.error, self.stopping = 0, [], None, False
        self._digest = hashlib.sha256()
        ds = self._build().repeat().sleep(_ELEMENT_MICROSECONDS)
        self._elements = iter(ds.distribute(address, transport=rng.choice(["auto", "grpc"])))

    def run(self):
        last = time.monotonic()
        try:
            for element in outcomes(self._elements):
                self._digest.update(repr(element).encode())
                self.count, now = self.count + 1, time.monotonic()
                self.gaps += [(last, now)] if now - last > 0.05 else []
                last = now
                if self.stopping:
                    break
        except Exception as error:
            self.error = error
        self._elements.close()

    def longest_pause(self, since):
        gaps, self.gaps = self.gaps, []
        return max([0, *(end - max(start, since) for start, end in gaps)])

    def check(self):
        expected = hashlib.sha256()
        for element in itertools.islice(outcomes(iter(self._build().repeat())), self.count):
            expected.update(repr(element).encode())
        assert expected.digest() == self._digest.digest(), f"{self.title} gave another stream."


def _wait_for_progress(readers):
    deadline = time.monotonic() + _HANG_SECONDS
    for reader, goal in [(each, each.count + _PROOF_ELEMENTS) for each in readers]:
        while reader.count < goal:
            assert reader.is_alive(), f"{reader.title} ended: {reader.error!r}"
            assert time.monotonic() < deadline, f"{reader.title} hangs."
            reader.join(0.02)


def run_round(seed, count, faults=FAULTS):
    """Causes `count` faults. Returns each one's pauses, by its name and the kind of graph."""
    rng, pauses = random.Random(seed), defaultdict(list)
    others = set(psutil.Process().children(recursive=True))
    with fl.LocalCluster(WORKERS) as cluster:
        readers = [Reader(rng, cluster.address, indexed=not at) for at in range(_READERS)]
        for reader in readers:
            reader.start()
        _wait_for_progress(readers)
        began = time.monotonic()
        _wait_for_progress(readers)
        for reader in readers:
            pauses["no fault", reader.kind].append(reader.longest_pause(began))
        while count:
            together = rng.choices(list(faults), list(faults.values()), k=rng.choice([1, 1, 1, 2]))
            together, began = together[:count], time.monotonic()
            for fault in together:
                fault(cluster, rng, lambda: _wait_for_progress(readers))
                if not cluster.worker_pids:
                    cluster.add_worker()
            back = time.monotonic()
            _wait_for_progress(readers)
            name = together[0].__name__ if len(together) == 1 else "two at once"
            for reader in readers:
                outage = restart_everything in together or (
                    restart_dispatcher in together and reader.kind != INDEXED
                )
                pauses[name, reader.kind].append(reader.longest_pause(back if outage else began))
            while len(cluster.worker_pids) < WORKERS:
                cluster.add_worker()
            count -= len(together)
        for reader in readers:
            reader.stopping = True
        for reader in readers:
            reader.join(_HANG_SECONDS)
            assert not (reader.is_alive() or reader.error), f"{reader.title}: {reader.error!r}"
        family = set(psutil.Process().children(recursive=True)) - others
    for reader in readers:
        reader.check()
    left = psutil.wait_procs(family, 5)[1]
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in left), f"{left} are left."
    return pauses
