"""A client that has the token, and sends nonsense, harms only itself."""

import contextlib
import dataclasses
import random

import msgpack
import numpy as np
import psutil
import pytest

import feedline as fl
from feedline.service.attendance import Attendance
from feedline.shipping.shipment import ShippingOptions, ship
from feedline_core.blocks.failure import Failure
from feedline_core.graph import node_of
from feedline_core.places import Start
from feedline_core.planner import plan
from feedline_core.schedule.messages import Ask, Claim, Relocate, Tell, Worker
from feedline_wire import codec, rpc
from feedline_wire.messages import Attach, Hello, Hold, Left, Lookup, Member, Open, Point, Say
from tests.security.mutations import damaged_bytes, damaged_numbers

HONEST = fl.Dataset.range(60).batch(2).unbatch().filter(bool).shuffle().batch(4)
STAGED = fl.Dataset.range(40).filter(bool).repeat(2).skip(1).batch(3).filter(len).take(9)
LAST = Lookup(99, "nothing")


@pytest.fixture(scope="module")
def cluster():
    with fl.LocalCluster(workers=1) as cluster:
        if hasattr(psutil, "RLIMIT_DATA"):
            process = psutil.Process(cluster._dispatcher.process.pid)
            process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + (1 << 30),) * 2)
        yield cluster


@pytest.fixture
def attend(cluster, private_token):
    return lambda: contextlib.closing(Attendance(cluster.address, private_token))


@pytest.fixture
def undisturbed(cluster, attend):
    """Reads the honest pipeline. In the end, no worker may have come or gone."""
    expected = [batch.tolist() for batch in HONEST.with_seed(0)]
    dataset = HONEST.distribute(cluster.address, timeout=10)

    def check():
        dataset.set_epoch(0)
        assert [batch.tolist() for batch in dataset] == expected

    with attend() as witness:
        news = witness.news()
        next(news)
        yield check
        check()
        witness.send(LAST)
        assert not isinstance(next(news), Left | Worker)


@pytest.fixture(scope="module")
def graph():
    return codec.decode("Graph", ship(plan(node_of(STAGED)), ShippingOptions()).hold.graph)


def changed(graph, at, change):
    nodes = list(graph.nodes)
    attributes = msgpack.packb(change(msgpack.unpackb(nodes[at].attributes)))
    nodes[at] = dataclasses.replace(nodes[at], attributes=attributes)
    return dataclasses.replace(graph, nodes=nodes)


def conversation(graph, rng):
    if rng.random() < 0.4:
        graph = changed(graph, rng.randrange(len(graph.nodes)), lambda a: damaged_numbers(a, rng))
    hold = Hold(codec.encode("Graph", graph))
    anchored = Start(1, 0, [np.array([1, 0, 0]), np.array([0, 0]), np.array([1, 0, 0])])
    member = Member(f"job {rng.random()}", "pipeline", "code", 0, 2, 0, 0, [])
    messages = [
        Open(1, hold.id, 0, rng.choice([Start(), anchored]), rng.choice([None, member])),
        Say(1, Ask(2, 3, 0)),
        Say(1, Relocate(0, 2)),
        Say(1, Ask(2, 3, 0)),
        Attach(2, f"cursor {rng.random()}", 7, True, False),
        Say(2, Point(1, hold.id, 0, Start())),
        Say(2, Claim(7, 1)),
    ]
    with contextlib.suppress(ValueError):  # A negative number for an unsigned field.
        codec.encode_batch("FromTrainer", damaged := damaged_numbers(messages, rng))
        messages = damaged
    return [hold, *messages, LAST]


def test_nonsense_harms_no_other_client(attend, undisturbed, graph):
    for batch in range(15):
        with contextlib.ExitStack() as stack:
            # They stay connected, so that their jobs meet the workers' results.
            for seed in range(10 * batch, 10 * batch + 10):
                client = stack.enter_context(attend())
                for message in conversation(graph, random.Random(seed)):
                    client.send(message)
                stack.callback((news := client.news()).close)
                with contextlib.suppress(rpc.RpcError):
                    next(each for each in news if getattr(each, "reader", 0) == LAST.reader)
            undisturbed()


def test_a_job_that_cannot_be_scheduled_is_told(attend, undisturbed, graph):
    hold = Hold(codec.encode("Graph", graph))
    with attend() as client:
        for message in (hold, Open(1, hold.id, 0, Start(1, 0, [])), Say(1, Ask(1, 1, 0))):
            client.send(message)
        answers = (each.message for each in client.news() if isinstance(each, Tell))
        assert "too few anchors" in next(a for a in answers if isinstance(a, Failure)).message


def test_a_malformed_message_ends_its_call_with_the_reason(cluster, private_token, undisturbed):
    peer = rpc.Peer(cluster.address, private_token)
    endless = codec.encode_batch("FromTrainer", [Say(1, Ask(1 << 60, 1, 0))])
    idle = codec.encode_batch("FromWorker", [Hello(Worker(0, 0, 0), [])])
    with peer.channel:
        for name, data in [("Attend", b"\xff"), ("Attend", endless), ("Join", idle)]:
            with pytest.raises(rpc.RpcError) as caught:
                list(peer.call(name, iter([data])))
            assert "malformed" in str(peer.refusal(caught.value))
        for seed in range(100):
            with contextlib.suppress(rpc.RpcError):
                list(peer.call("Attend", iter([damaged_bytes(endless, random.Random(seed))])))


def test_a_message_over_the_limit_is_refused(cluster, private_token, undisturbed):
    peer = rpc.Peer(cluster.address, private_token)
    with peer.channel, pytest.raises(rpc.RpcError) as caught:
        peer.call("GetGraph", bytes(rpc.MAX_MESSAGE_BYTES + 1))
    assert "larger than max" in str(peer.refusal(caught.value))
