"""One pipeline over real files, through every way of running it."""

import gzip
import hashlib
import re
import socket

import numpy as np
import pytest

import feedline as fl
from feedline.demo import make_jpegs
from tests.core.formats.record_files import framed


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("records"), np.random.default_rng(0)
    for name, save in (("a", bytes), ("b", bytes), ("c.gz", gzip.compress)):
        records = (rng.bytes(rng.integers(64, 400)) for _ in range(2000))
        (folder / name).write_bytes(save(framed(records)))
    return (
        fl.read_tfrecord(folder / "*")
        .shuffle(1000)
        .map(lambda record: {"head": np.frombuffer(record[:64], np.uint8), "all": record})
        .filter(lambda row: row["head"][0] % 4)
        .batch(32)
        .map(lambda batch: (np.tile(batch["head"], 100) + np.random.randint(9), batch["all"]))
        .repeat(6)
    )


def digest(ds, faults=None):
    ds.set_epoch(0)
    total = hashlib.sha256()
    for step, (heads, records) in enumerate(ds):
        total.update(heads.tobytes() + b"".join(records))
        (faults or {}).get(step, lambda: None)()
    return step, total.hexdigest()


@pytest.fixture(scope="module")
def expected(job):
    return digest(job)


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return "{}:{}".format(*probe.getsockname())


def incarnation(worker):
    return next(
        int(found[1]) for line in worker.stderr if (found := re.search(r"incarnation (\d+)", line))
    )


@pytest.mark.parametrize("transport", ["auto", "grpc"])
def test_embedded(job, expected, transport):
    assert digest(job.distribute(processes=2, transport=transport)) == expected


@pytest.mark.parametrize("transport", ["auto", "grpc"])
def test_a_command_line_cluster_that_loses_workers(job, expected, transport, start):
    address = free_address()

    def start_worker(*options):
        return start(
            "-m", "feedline", "worker", "--dispatcher", address, "--processes", 1, *options
        )

    listen = free_address()
    workers = [start_worker("--listen", listen), start_worker()]
    assert "Waiting for the dispatcher" in workers[0].stderr.readline()
    dispatcher = start("-m", "feedline", "dispatcher", "--listen", address)
    incarnations = [incarnation(worker) for worker in workers]

    def restart():
        workers[0].kill()
        workers[0].wait()
        workers[0] = start_worker("--listen", listen)

    faults = {20: restart, 200: workers[1].kill}
    assert digest(job.distribute(address, transport=transport), faults) == expected
    assert incarnation(workers[0]) > max(incarnations)
    for server in (workers[0], dispatcher):
        server.terminate()
        assert server.wait() == 0


def test_a_dispatcher_that_restarts(job, expected):
    with fl.LocalCluster() as cluster:
        faults = {30: cluster.restart_dispatcher, 500: cluster.restart_dispatcher}
        assert digest(job.distribute(cluster.address), faults) == expected


def test_workers_that_spill_everything(job, expected):
    with fl.LocalCluster(memory=1) as cluster:
        assert digest(job.distribute(cluster.address)) == expected


def test_the_demo(start, tmp_path):
    demo = start("-m", "feedline", "demo", make_jpegs(tmp_path, 3))
    out, errors = demo.communicate()
    assert (demo.returncode, errors) == (0, "")
    assert "Killing worker" in out
    assert len(set(re.findall(r"images/s, digest (\w+)", out))) == 1
    assert "The digests are equal." in out
