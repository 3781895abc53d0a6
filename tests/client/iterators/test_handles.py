import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest

import feedline as fl
from feedline import Dataset
from tests.client.iterators.support import first, resumed, state_after
from tests.client.ops.support import marked

SCALAR = fl.TensorSpec((), np.int64)

HOLDER = """
    import json, sys, feedline as fl

    elements = fl.Iterator.from_string_handle(sys.argv[1])
    for line in sys.stdin:
        taken = (elements.get_next_as_optional() for _ in range(int(line)))
        print(json.dumps([int(each.get_value()) for each in taken if each]), flush=True)
    """


def ask(holders, count):
    for holder in holders:
        print(count, file=holder.stdin, flush=True)
    return lambda: [x for holder in holders for x in json.loads(holder.stdout.readline())]


@pytest.fixture(params=["in-process", "embedded", "cluster"])
def place(request, cluster):
    return {
        "in-process": lambda ds: ds,
        "embedded": lambda ds: ds.distribute(),
        "cluster": lambda ds: ds.distribute(cluster.address, transport="grpc"),
    }[request.param]


def test_holders_go_on_from_where_the_iterator_was(place, start, write, private_token):
    ds = Dataset.range(200).filter(lambda x: x % 3).shuffle(20)
    expected, owner = first(ds.prefetch()), iter(place(ds))
    assert first(owner, 5) == expected[:5]
    handle = owner.string_handle()
    assert handle == owner.string_handle() and private_token not in handle
    holder = start(write("holder.py", HOLDER), handle)
    assert ask([holder], 4)() == expected[5:9]
    assert (first(owner, 2), owner.position) == (expected[9:11], 11)
    owner.close()
    assert ask([holder], 999)() == expected[11:]


def test_workers_restart_under_three_holders(start, write):
    with fl.LocalCluster(2) as cluster:
        ds = Dataset.range(3000).filter(lambda x: x % 3).sleep(200).shuffle(100)
        owner = iter(ds.distribute(cluster.address))
        holders = [start(write("holder.py", HOLDER), owner.string_handle()) for _ in range(3)]
        found = ask(holders, 50)()
        for count in (150, 150, 999):
            answers = ask(holders, count)
            cluster.kill_worker()
            cluster.add_worker()
            found += answers()
    assert sorted(found) == [x for x in range(3000) if x % 3]


class Relay:
    """Passes connections on to a server, and can lose what that says and then cut them."""

    def __init__(self, address):
        host, _, port = address.rpartition(":")
        self.server, self.sockets = (host, int(port)), []
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        self.lose_an_answer = threading.Event()
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                pair = self.listener.accept()[0], socket.create_connection(self.server)
                for ends, answers in ((pair, False), (pair[::-1], True)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pass, args=(*ends, answers), daemon=True).start()

    def _pass(self, source, target, answers):
        with source, suppress(OSError):
            while data := source.recv(1 << 16):
                if answers and self.lose_an_answer.is_set():
                    self.lose_an_answer.clear()
                    break
                target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)


def test_a_claim_whose_answer_is_lost_gets_the_same_element(cluster):
    relay = Relay(cluster.address)
    with relay.listener, iter(Dataset.range(60).distribute(relay.address)) as elements:
        elements.string_handle()
        found = []
        for _ in range(6):
            relay.lose_an_answer.set()
            found += first(elements, 10)
        assert found == list(range(60))


def test_large_elements_and_errors_go_to_one_holder(cluster):
    ds = Dataset.range(12).map(lambda x: np.full(100_000, 12 // int(x % 4) * 0 + x))
    owner = iter(ds.distribute(cluster.address))
    holders = [owner, fl.Iterator.from_string_handle(owner.string_handle())]
    with ThreadPoolExecutor(2) as pool:
        found = [
            each if each == "error" else each[0]
            for own in pool.map(marked, holders)
            for each in own
        ]
    assert sorted(found, key=str) == sorted([x if x % 4 else "error" for x in range(12)], key=str)


@pytest.mark.parametrize("ds", [Dataset.range(5), Dataset.range(5).map(lambda x: x)])
def test_a_wrong_spec_is_refused_and_claims_nothing(cluster, ds):
    handle = (owner := iter(ds.distribute(cluster.address))).string_handle()
    for wrong in (fl.TensorSpec((), np.float32), fl.TensorSpec([2], np.int64), {"x": SCALAR}):
        with pytest.raises(fl.IncompatibleSpecError, match="element should be"):
            fl.Iterator.from_string_handle(handle, wrong)
    assert fl.Iterator.from_string_handle(handle).element_spec == SCALAR
    assert first(fl.Iterator.from_string_handle(handle, SCALAR), 2) == [0, 1]
    assert first(owner) == [2, 3, 4]


def has_expired(handle):
    try:
        fl.Iterator.from_string_handle(handle).close()
    except fl.ExpiredHandleError:
        return True
    return False


def test_a_malformed_handle_and_an_expired_one_have_their_own_errors(place, eventually):
    handle = (owner := iter(place(Dataset.range(5)))).string_handle()
    for text in ("", "nonsense", handle[:-1], handle.replace("@", "@x"), None, b"\xff"):
        with pytest.raises(fl.MalformedHandleError):
            fl.Iterator.from_string_handle(text)
    del owner
    eventually(lambda: has_expired(handle))


@pytest.mark.parametrize("embedded", [True, False])
def test_a_handle_expires_with_its_process(cluster, start, embedded):
    ds = f"fl.Dataset.range(5).distribute({None if embedded else cluster.address!r})"
    script = f"import feedline as fl; it = iter({ds}); print(it.string_handle())"
    with pytest.raises(fl.ExpiredHandleError):
        fl.Iterator.from_string_handle(start("-c", script).communicate()[0])


def test_a_handle_expires_with_its_dispatcher():
    with fl.LocalCluster(1) as cluster:
        elements = iter(Dataset.range(5).distribute(cluster.address))
        elements.string_handle()
        cluster.restart_dispatcher()
        with pytest.raises(fl.ExpiredHandleError):
            next(elements)


def test_one_iterator_switches_between_two_datasets():
    train, validation = Dataset.range(9).shuffle(), Dataset.range(100, 103)
    elements = fl.Iterator.from_structure(SCALAR)
    with pytest.raises(fl.UninitializedError):
        next(elements)
    with pytest.raises(fl.IncompatibleSpecError):
        elements.initialize(train.batch(2))
    twin = Dataset.range(9).shuffle()
    for ds, expected in ((train, first(twin)), (validation, [100, 101, 102]), (train, first(twin))):
        elements.initialize(ds)
        assert first(elements) == expected
    assert elements.incarnation_id == 3


@pytest.mark.parametrize("embedded", [True, False])
def test_a_handle_stays_valid_through_initialize(cluster, start, write, embedded):
    owner = fl.Iterator.from_structure(SCALAR, address=None if embedded else cluster.address)
    with pytest.raises(fl.UninitializedError):
        next(fl.Iterator.from_string_handle(owner.string_handle()))
    holder = start(write("holder.py", HOLDER), owner.string_handle())
    owner.initialize(Dataset.range(1000))
    assert ask([holder], 20)() == list(range(20))
    owner.initialize(Dataset.range(5000, 5030).map(lambda x: x))
    assert ask([holder], 99)() == list(range(5000, 5030))
    fl.Iterator.from_string_handle(owner.string_handle()).initialize()
    assert (ask([holder], 1)(), next(owner), owner.epoch) == ([5000], 5001, 1)


def test_a_shared_name_is_one_cursor(cluster):
    a, b = (fl.Iterator.from_structure(SCALAR, "name", cluster.address) for _ in range(2))
    a.initialize(Dataset.range(4))
    assert [next(b), next(a), next(b)] == [0, 1, 2]
    assert a.string_handle() == b.string_handle()
    with pytest.raises(fl.IncompatibleSpecError):
        fl.Iterator.from_structure((SCALAR,), "name", cluster.address)


def test_a_shared_cursor_can_be_put_at_a_state_but_has_none(cluster):
    ds = Dataset.range(30).filter(lambda x: x % 2).distribute(cluster.address)
    state, owner = state_after(ds, 10), iter(ds)
    holder = fl.Iterator.from_string_handle(owner.string_handle())
    owner.load_state_dict(state)
    assert first(holder) == [21, 23, 25, 27, 29]
    with pytest.raises(fl.CheckpointError, match="shares its cursor"):
        owner.state_dict()


def test_ops_after_distribute_cannot_be_shared():
    elements = iter(Dataset.range(4).distribute().map(abs))
    assert next(elements) == 0
    with pytest.raises(fl.InvalidArgumentError, match="Move those ops before it"):
        elements.string_handle()
    assert first(elements) == [1, 2, 3]


REGISTRAR = """
    import sys, numpy as np, feedline as fl, secret

    table = np.arange(100_000)
    ds = fl.Dataset.range(40).filter(secret.keeps).map(lambda x: {"x": table[x]}).shuffle()
    print(fl.register_dataset(sys.argv[1], ds.batch(6)), end="")
    """


def test_a_registered_dataset_needs_none_of_its_code(cluster, start, write):
    write("secret.py", "def keeps(x): return x % 2")
    id_, errors = start(write("register.py", REGISTRAR), cluster.address).communicate()
    assert not errors
    twin = Dataset.range(40).filter(lambda x: x % 2).map(lambda x: {"x": x}).shuffle().batch(6)
    ds = fl.from_dataset_id(cluster.address, id_)
    assert ds.element_spec == {"x": fl.TensorSpec([None], np.int64)}
    assert [first(ds), expected := first(ds)] == [first(twin), first(twin)]
    twin.set_epoch(1)
    state = state_after(twin, 1)
    assert first(resumed(ds, state)) == expected[1:]
    ranks = [
        fl.from_dataset_id(cluster.address, id_, job="j", rank=at, world_size=3) for at in range(3)
    ]
    steps = zip(*(first(resumed(rank, state)) for rank in ranks), strict=True)
    assert [x for step in steps for part in step for x in part["x"]] == [
        x for step in expected[1:] for x in step["x"]
    ]
    with pytest.raises(fl.IncompatibleSpecError):
        fl.from_dataset_id(cluster.address, id_, SCALAR)
    fl.unregister_dataset(cluster.address, id_)
    assert len(first(ds.map(len))) == 4
    with pytest.raises(fl.UnknownDatasetError, match=id_):
        fl.from_dataset_id(cluster.address, id_)


def test_a_refused_dataset_leaves_a_shared_iterator_as_it_was():
    elements, refused = iter(Dataset.range(3)), Dataset.range(9).distribute().map(abs)
    elements.string_handle()
    with pytest.raises(fl.InvalidArgumentError, match="no op can follow"):
        elements.initialize(refused)
    elements.initialize()
    assert (first(elements), elements.epoch, iter(refused).epoch) == ([0, 1, 2], 1, 0)


def test_a_closed_iterator_stays_closed_when_it_is_shared():
    elements = iter(Dataset.range(3))
    elements.close()
    assert first(fl.Iterator.from_string_handle(elements.string_handle())) == []
    elements.close()
    with pytest.raises(fl.ExpiredHandleError, match="closed"):
        elements.initialize()


def test_a_cursor_with_no_dataset_cannot_start_again():
    elements = fl.Iterator.from_structure(fl.TensorSpec((), int), shared_name="no dataset")
    with pytest.raises(fl.UninitializedError):
        elements.initialize()
