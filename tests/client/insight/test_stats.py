"""Each test plants a bottleneck, by a margin that a busy machine cannot close."""

import contextlib
import itertools
import socket
import threading
import time

import numpy as np
import pytest

import feedline as fl
from feedline import Dataset
from feedline.insight.bottleneck import WORKERS, Usage, judge


def heavy(x):
    time.sleep(0.02)
    return x


def light(x):
    return x


def heavy_sum(total, x):
    return total + heavy(x), total


def stats_of(ds, step=lambda: None):
    elements = iter(ds)
    for _ in elements:
        step()
    return elements.stats()


@pytest.fixture(scope="module")
def served(cluster):
    for _ in range(3):  # So that no executor is still starting.
        list(Dataset.range(8).map(heavy).distribute(cluster.address))
    return lambda ds: ds.distribute(cluster.address)


def test_each_op_has_its_elements_bytes_and_own_time(served):
    ds = Dataset.range(60).filter(lambda x: x % 2).map(heavy).map(np.ones(5).__mul__).batch(4)
    for each in (ds, served(ds), served(ds).map(light)):
        stats = stats_of(each)
        assert [(op.name, op.elements) for op in stats.ops[:5]] == [
            ("range", 60), ("filter(<lambda>)", 30), ("map(heavy)", 30), ("map(__mul__)", 30),
            ("batch", 8),
        ]  # fmt: skip
        assert [op.nbytes for op in stats.ops[3:5]] == [1200, 1200]
        assert stats.ops[2].seconds >= 30 * 0.02 > stats.ops[3].seconds + stats.ops[4].seconds
        assert all(word in str(stats) for word in ("Elements/s", "1,200", "Bottleneck: map(heavy)"))


def test_a_function_is_charged_for_the_datasets_that_it_reads():
    inner = Dataset.range(3).map(light).map(heavy)
    stats = stats_of(Dataset.range(2).map(lambda x: inner[1]).flat_map(lambda _: inner))
    assert [op.elements for op in stats.ops] == [2, 2, 6]


def test_a_cache_that_another_pipeline_began_is_charged_to_the_right_ops(served):
    cached = Dataset.counter().map(heavy).cache()
    first = served(cached.take(1))
    assert list(first) == [0]
    stats = stats_of(served(cached.map(light).map(light).take(60)))
    assert max(stats.ops, key=lambda op: op.seconds).name == "map(heavy)"


@pytest.mark.parametrize(
    ("build", "bottleneck", "helps"),
    [
        (lambda ds, served: ds.map(light).map(heavy), "map(heavy)", True),
        (lambda ds, served: served(ds.repeat(3).map(heavy).map(light)), "map(heavy)", True),
        (lambda ds, served: served(ds.map(light)).map(heavy), "map(heavy)", False),
        (lambda ds, served: served(ds.scan(0, heavy_sum).map(light)), "scan(heavy_sum)", False),
        (lambda ds, served: ds.scan(0, heavy_sum), "scan(heavy_sum)", False),
        (lambda ds, served: served(ds.take(1).flat_map(lambda _: map(heavy, range(50)))),
         "flat_map(<lambda>)", False),
    ],
    ids=["in-process", "workers", "after distribute", "serial", "serial here", "one input"],
)  # fmt: skip
def test_a_slow_op(served, build, bottleneck, helps):
    stats = stats_of(build(Dataset.range(50), served))
    assert (stats.bottleneck, stats.more_workers_help) == (bottleneck, helps), stats


def test_a_slow_trainer(served):
    ds = Dataset.range(50).map(light)
    for each in (ds, served(ds)):
        stats = stats_of(each, lambda: heavy(0))
        assert (stats.bottleneck, stats.more_workers_help) == ("trainer", False), stats


def test_stats_before_the_first_element_and_of_a_shared_cursor(served):
    elements = iter(served(Dataset.range(9).map(heavy)))
    assert (elements.stats().bottleneck, str(elements.stats())) == (
        None,
        "Nothing has been read yet.",
    )
    assert elements.string_handle()
    assert len(list(elements)) == 9
    assert not any(op.elements for op in elements.stats().ops)


@contextlib.contextmanager
def narrow_link(listener, port):
    """Passes connections on to a port of this host, at about 10 MB/s."""

    def carry(source, target):
        with contextlib.suppress(OSError), source:
            while data := source.recv(1 << 16):
                time.sleep(len(data) / 10e6)
                target.sendall(data)

    def accept():
        with contextlib.suppress(OSError):
            while near := listener.accept()[0]:
                ends = near, socket.create_connection(("127.0.0.1", port))
                for pair in itertools.permutations(ends):
                    threading.Thread(target=carry, args=pair, daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    yield
    listener.shutdown(socket.SHUT_RDWR)


def test_a_slow_network(start):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with (
        fl.LocalCluster(0) as cluster,
        socket.create_server(("127.0.0.1", 0)) as listener,
        narrow_link(listener, port),
    ):
        start(
            "-m", "feedline", "worker", "--dispatcher", cluster.address, "--processes", 1,
            "--listen", f"127.0.0.1:{port}",
            "--advertise", f"127.0.0.1:{listener.getsockname()[1]}",
        )  # fmt: skip
        ds = Dataset.from_tensors(np.zeros(1 << 20, np.uint8)).repeat(15)
        stats = stats_of(ds.distribute(cluster.address, transport="grpc"))
    assert (stats.bottleneck, stats.more_workers_help) == ("network", False), stats


def test_a_moment_of_round_trips_is_not_blamed_on_the_network():
    stages = [[fl.OpStats("map", WORKERS, False, 50, 400, 0.001)]]
    assert judge(Usage(stages, 0.02, 0.02, 2, 0, transit=0.01)).bottleneck is None
    assert judge(Usage(stages, 2, 2, 2, 0, transit=1)).bottleneck == "network"
