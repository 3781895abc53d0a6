"""Workers as actors on a real Ray cluster of one node. `test_ray.py` runs these."""

import os
import signal
import socket
import time

import psutil
import pytest

import feedline as fl
from feedline.cluster.probes import cluster_status
from tests.frameworks.local_ray import local_ray
from tests.servers import secrets

__all__ = ["secrets"]

STAGED = fl.Dataset.range(3000).filter(lambda x: x % 3).shuffle(64).map(lambda x: (x, bytes(9999)))


@pytest.fixture(scope="module")
def start():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Run test_ray.py instead."
    with local_ray(num_cpus=3, object_store_memory=80 << 20):
        from feedline.ray import Workers

        yield Workers


@pytest.fixture
def address():
    with fl.LocalCluster(workers=0) as cluster:
        yield cluster.address


def worker_pids(address):
    return {int(each.name.rpartition("/")[2]) for each in cluster_status(address).workers}


def test_the_stream_outlives_actors_and_workers(start, secrets, monkeypatch, eventually):
    monkeypatch.delenv("FEEDLINE_TOKEN")
    monkeypatch.setenv("FEEDLINE_SECRETS", str(secrets))
    with fl.LocalCluster(workers=0) as cluster, start(cluster.address, 2) as workers:
        address, expected = cluster.address, [x for x, _ in STAGED.with_seed(0)]
        elements = (x for x, _ in STAGED.distribute(address))
        found = []

        def survive(harm):
            found.extend(next(elements) for _ in range(300))
            before = worker_pids(address)
            harm(min(before))
            eventually(lambda: len(now := worker_pids(address)) == 2 and now != before)

        survive(lambda pid: psutil.Process(pid).parent().kill())  # Its actor.
        survive(lambda pid: os.kill(pid, signal.SIGKILL))
        workers.scale(3)
        workers.wait()
        assert len(worker_pids(address)) == len(workers) == 3
        workers.scale(1)
        eventually(lambda: len(worker_pids(address)) == 1)
        assert [*found, *elements] == expected
        workers.close()
        eventually(lambda: not worker_pids(address))


def test_their_number_follows_the_load(start, address, eventually):
    slow = fl.Dataset.counter().map(lambda x: time.sleep(0.01) or x).distribute(address)
    with start(address, 0, max_count=2, idle_seconds=0) as workers:
        elements = iter(slow)
        eventually(lambda: [next(elements) for _ in range(20)] and len(worker_pids(address)) == 2)
        elements.close()
        eventually(lambda: len(workers) == 0 and not worker_pids(address))


def test_a_dispatcher_that_restarts_keeps_its_workers(start, eventually):
    with fl.LocalCluster(workers=0) as cluster, start(cluster.address, 1, max_count=1):
        before = worker_pids(cluster.address)
        cluster.restart_dispatcher()
        assert eventually(lambda: worker_pids(cluster.address)) == before


def test_what_cannot_start_is_said(start, address, monkeypatch):
    with pytest.raises(fl.ServiceError, match="Ray has placed 0 of 1 workers"):
        start(address, processes=4, timeout=0)
    no_spill = {"env_vars": {"TMPDIR": "/proc"}}
    with pytest.raises(fl.ServiceError, match="needs a folder to spill to"):
        start(address, runtime_env=no_spill)
    monkeypatch.setenv("FEEDLINE_TOKEN", "wrong")
    with pytest.raises(fl.AuthenticationError, match="refused the token"):
        start(address)
