import gc
import os
import signal
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

import feedline as fl
from feedline import Dataset

both_transports = pytest.mark.parametrize("transport", ["auto", "grpc"])


def test_a_worker_that_joins_gets_work():
    with fl.LocalCluster(workers=1) as cluster:
        ds = Dataset.counter().filter(bool).map(lambda _: os.getppid()).distribute(cluster.address)
        parents = iter(ds)
        assert next(parents) == cluster.worker_pids[0]
        cluster.add_worker()
        assert cluster.worker_pids[1] in parents


def slow_pid(*_):
    time.sleep(0.004)  # The work, not a wait.
    return os.getpid()


@pytest.mark.parametrize(
    "build",
    [
        lambda: Dataset.range(200).shuffle().map(slow_pid),
        lambda: Dataset.range(200).filter(bool).map(slow_pid),
        lambda: Dataset.range(2000).batch(10).map(slow_pid),
        lambda: Dataset.from_generator(range, args=(200,)).map(slow_pid),
        lambda: Dataset.range(1).interleave(lambda _: Dataset.range(200).map(slow_pid)),
        lambda: Dataset.range(200).map(slow_pid).unique(),
    ],
    ids=["shuffle", "filter", "batch", "generator", "interleave", "before a serial op"],
)
def test_user_code_runs_on_every_worker(cluster, build, eventually):
    ds = build().distribute(cluster.address)
    assert os.getpid() not in eventually(lambda: len(pids := set(ds)) == 2 and pids)


def test_ops_after_distribute_run_in_the_trainer(cluster):
    def build(served):
        source = served(Dataset.range(50).shuffle().filter(lambda x: x % 3))
        return list(source.random_map(lambda x, rng: (x, rng.random(), os.getpid())).repeat(2))

    assert build(lambda ds: ds.distribute(cluster.address)) == build(lambda ds: ds)


@both_transports
def test_kept_batches_are_the_consumers_and_outlive_the_cluster(transport):
    with fl.LocalCluster(workers=1) as cluster:
        ds = Dataset.range(300).map(lambda x: np.full(50_000, x, np.int32)).batch(2)
        ds = ds.distribute(cluster.address, transport=transport)
        kept = list(ds)
        for batch in kept:
            batch += 1
        assert sum(int(batch[0, 0]) for batch in ds) == sum(range(0, 300, 2))
        del ds
        gc.collect()
        list(
            Dataset.range(50).map(lambda x: np.zeros(100_000, np.int32)).distribute(cluster.address)
        )
    assert all((np.concatenate(kept) == np.arange(1, 301)[:, None]).all(axis=1))


@both_transports
def test_an_error_arrives_in_its_place(cluster, transport):
    def picky(x):
        if x == 70:
            raise KeyError("no such label")
        return x

    elements = iter(Dataset.range(100).map(picky).distribute(cluster.address, transport=transport))
    assert [next(elements) for _ in range(70)] == list(range(70))
    with pytest.raises(fl.UserFunctionError) as caught:
        next(elements)
    for part in (
        "map(picky)",
        "KeyError",
        "element 70 of range",
        'raise KeyError("no such label")',
    ):
        assert part in str(caught.value)
    assert list(elements) == list(range(71, 100))


def test_an_object_that_would_reach_the_consumer_is_named(cluster):
    ds = Dataset.range(3).map(lambda x: {"a": (x, {x})})
    with pytest.raises(fl.SerializationError, match=r"element\['a'\]\[1\] is a builtins.set"):
        list(ds.distribute(cluster.address))
    passed_on = ds.filter(lambda _: True).map(lambda row: len(row["a"][1]))
    assert list(passed_on.distribute(cluster.address)) == [1, 1, 1]


def test_an_executor_that_dies_once_costs_nothing(cluster, tmp_path):
    def fatal_once(x):
        if x == 40 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return x

    ds = Dataset.from_generator(range, args=(100,)).map(fatal_once)
    assert list(ds.distribute(cluster.address)) == list(range(100))
    assert (tmp_path / "died").exists()


def test_a_generator_that_always_kills_its_executor_is_an_error(cluster):
    ds = Dataset.from_generator(lambda: os._exit(3))
    with pytest.raises(fl.ServiceError, match="exited with status 3"):
        list(ds.distribute(cluster.address))
    assert list(Dataset.range(3).distribute(cluster.address)) == [0, 1, 2]


def test_a_wait_with_no_worker_or_no_dispatcher_says_so():
    with fl.LocalCluster(workers=0) as cluster, pytest.raises(fl.ServiceError, match="No worker"):
        list(Dataset.range(3).distribute(cluster.address, timeout=1))
    with pytest.raises(fl.ServiceError, match=f"No dispatcher answers at {cluster.address}"):
        list(Dataset.range(3).distribute(cluster.address, timeout=1))


def test_an_embedded_cluster_that_is_killed_comes_back():
    ds = Dataset.range(3).map(lambda _: os.getppid()).distribute(processes=1)
    before = next(iter(ds))
    psutil.Process(before).kill()
    assert before not in list(ds)


def test_dropped_iterators_leave_nothing_behind(cluster, eventually):
    ds = Dataset.counter().filter(bool).distribute(cluster.address)
    me = psutil.Process()

    def use(times):
        for _ in range(times):
            next(iter(ds))
        return me.num_fds(), me.num_threads()

    before, after = use(5), use(100)
    assert after[0] <= before[0]
    assert after[1] <= before[1] + 8  # gRPC sizes its own pool.


def test_a_forks_batches_stay_valid_when_the_trainer_drops_them(cluster, write, start):
    script = f"""
        import os, threading, numpy as np, feedline as fl
        ds = fl.Dataset.range(200).map(lambda x: np.full(1 << 18, x))
        batches = iter(ds.distribute("{cluster.address}"))
        kept = [next(batches) for _ in range(20)]
        wait, go = os.pipe()
        if not os.fork():
            os.read(wait, 1)
            os._exit([batch[0] for batch in kept] != list(range(20)))
        holders = [each for each in threading.enumerate() if each.name == "feedline-fork"]
        del kept
        for _ in batches: pass
        os.write(go, b"x")
        print(os.wait()[1])
        for holder in holders: holder.join()
        """
    assert start(write("train.py", script)).communicate(timeout=60)[0] == "0\n"


def test_an_exception_outside_the_usual_hierarchy_reaches_the_consumer(cluster):
    class Panic(BaseException):
        pass

    def panic(_):
        raise Panic("index out of bounds")

    with pytest.raises(fl.UserFunctionError, match="Panic: index out of bounds"):
        list(Dataset.range(3).map(panic).distribute(cluster.address))


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="It reads /proc.")
def test_an_abandoned_read_frees_its_blobs_at_once(eventually):
    def blobs(pid):
        return sum("feedline-blob" in str(fd.resolve()) for fd in Path(f"/proc/{pid}/fd").iterdir())

    with fl.LocalCluster(workers=1) as cluster:
        for number in range(10):
            table = np.full(1 << 18, number)
            ds = Dataset.counter().map(lambda x, table=table: table + x).distribute(cluster.address)
            next(iter(ds))
        eventually(lambda: blobs(cluster.worker_pids[0]) == 1, timeout=5)
