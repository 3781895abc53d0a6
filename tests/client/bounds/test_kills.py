"""Five seconds after a SIGKILL, nothing is left."""

import os
import socket
from pathlib import Path

import numpy as np
import psutil
import pytest

import feedline as fl
from tests.client.bounds.support import descriptors, family, is_gone, linux_only, unnamed_bytes

pytestmark = linux_only

# Its function forks a helper, which has the executor's shared memory and spill file.
TRAINER = """
    import os, sys, time, numpy as np, feedline as fl

    def load(x):
        if x == 0 and not os.fork():
            time.sleep(600)
        return np.full(1 << 15, x)

    cluster = fl.LocalCluster(workers=1, memory=1) if sys.argv[1] == "cluster" else None
    ds = fl.Dataset.range(8).map(load).cache()
    batches = iter(ds.distribute(cluster.address) if cluster else ds.distribute(processes=1))
    for _ in range(8):
        next(batches)
    if not (fork := os.fork()):
        sys.stdin.read()
        os._exit(0)
    print(fork, flush=True)
    sys.stdin.read()
    """


def listening_sockets(processes):
    held = {name for each in processes for name, _ in descriptors(each.pid)}
    rows = [line.split() for line in Path("/proc/net/unix").read_text().splitlines()]
    return {row[7] for row in rows if f"socket:[{row[6]}]" in held and len(row) > 7}


def accepts(name):
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(name.replace("@", "\0", 1)) == 0


@pytest.mark.parametrize(
    ("where", "victim"),
    [
        ("embedded", "trainer"),
        ("embedded", "supervisor"),
        ("cluster", "trainer"),
        ("cluster", "supervisor"),
    ],
)
def test_nothing_is_left(write, start, eventually, tmp_path, where, victim):
    (spill := tmp_path / "spill").mkdir()
    trainer = start(write("train.py", TRAINER), where, env=os.environ | {"TMPDIR": str(spill)})
    fork = int(trainer.stdout.readline())
    servers = [each for each in psutil.Process(trainer.pid).children() if each.pid != fork]
    supervisor = next(each for each in servers if each.children())
    doomed = [
        each
        for server in (servers if victim == "trainer" else [supervisor])
        for each in family(server.pid)
    ]
    assert len(family(supervisor.pid)) == 3
    sockets = listening_sockets(doomed)
    assert sockets

    (trainer if victim == "trainer" else supervisor).kill()
    try:
        eventually(lambda: all(map(is_gone, doomed)), timeout=5)
    finally:
        for each in doomed:
            if not is_gone(each):
                each.kill()
    # A trainer that lives starts its embedded cluster again, behind the same door.
    doors = {name for name in sockets if name.startswith(f"@feedline-{os.geteuid()}-")}
    assert not any(map(accepts, sockets if victim == "trainer" else sockets - doors))
    assert not list(spill.iterdir())


def test_a_killed_trainer_leaves_nothing_on_a_cluster(cluster, write, start, eventually):
    script = f"""
        import os, signal, numpy as np, feedline as fl
        table = np.ones(1 << 18)
        ds = fl.Dataset.counter().map(lambda x: table + x).filter(len).batch(2)
        batches = iter(ds.distribute("{cluster.address}"))
        kept = [next(batches) for _ in range(4)]
        print(flush=True)
        os.kill(os.getpid(), signal.SIGSTOP)  # Replies that lie unread reset the connection.
        """

    def names():
        return [name for pid in cluster.worker_pids for name, _ in descriptors(pid)]

    trainer = start(write("train.py", script))
    trainer.stdout.readline()
    assert any("feedline-blob" in name for name in names())
    trainer.kill()
    eventually(lambda: not any("feedline-blob" in name for name in names()), timeout=5)
    eventually(lambda: sum(map(unnamed_bytes, cluster.worker_pids)) == 0, timeout=5)


def test_a_trainer_lets_go_of_a_killed_workers_shared_memory(eventually):
    def arenas():
        maps = Path("/proc/self/maps").read_text().splitlines()
        mapped = {int(line.split()[4]) for line in maps if "feedline-arena" in line}
        return mapped | {st.st_ino for name, st in descriptors("self") if "feedline-arena" in name}

    with fl.LocalCluster(workers=1) as cluster:
        before = arenas()
        ds = fl.Dataset.range(4).map(lambda x: np.full(1 << 15, x)).distribute(cluster.address)
        kept = list(ds)
        theirs = arenas() - before
        assert theirs
        cluster.kill_worker()
        assert [batch[-1] for batch in kept] == [0, 1, 2, 3]
        del kept
        eventually(lambda: not theirs & arenas(), timeout=5)
