import json
import socket
from concurrent.futures import ThreadPoolExecutor

import jax
import ml_dtypes
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

import feedline as fl
from feedline.jax import iterator
from tests.examples.support import run


def sharded(*axes):
    return NamedSharding(Mesh(jax.devices("cpu"), "data"), P(*axes))


def lists(batches):
    return [batch.tolist() for batch in batches]


def numbers():
    return fl.Dataset.range(40).shuffle().batch(8)


def test_each_device_gets_its_rows_and_scalars_go_to_all():
    rows = {"x": np.arange(8), "half": np.ones(8, ml_dtypes.bfloat16), "name": list("abcdefgh")}
    ds = fl.Dataset.from_tensor_slices(rows).batch(8).enumerate(5)
    ((step, batch),) = iterator(ds, sharded("data"))
    assert step == 5 and step.sharding == sharded()
    assert batch["x"].sharding == sharded("data")
    shards = lists(shard.data for shard in batch["x"].addressable_shards)
    assert shards == [[0, 1], [2, 3], [4, 5], [6, 7]]
    assert batch["half"].dtype == jax.numpy.bfloat16
    assert batch["name"].tolist() == rows["name"]


def test_a_nest_of_shardings_is_the_top_of_the_element():
    ds, device = numbers().map(lambda x: ({"a": x, "b": x}, x[:3])), jax.devices("cpu")[2]
    both, rest = next(iterator(ds, (sharded("data"), device)))
    assert both["a"].sharding == both["b"].sharding == sharded("data")
    assert rest.device == device
    with pytest.raises(fl.InvalidArgumentError, match="shardings do not fit"):
        next(iterator(ds, {"a": device}))


def test_shards_are_the_delivered_memory_and_keep_it(monkeypatch):
    addresses, plain = [], fl.Iterator.__next__

    def noting(self):
        addresses.append((batch := plain(self)).ctypes.data)
        return batch

    monkeypatch.setattr(fl.Iterator, "__next__", noting)
    ds = fl.Dataset.range(120).map(lambda x: np.full(1 << 17, x, np.int32)).batch(4)
    kept = [
        batch
        for at, batch in enumerate(iterator(ds.distribute(processes=1), sharded("data")))
        if at % 3 == 0
    ]
    found = [batch.addressable_shards[0].data.unsafe_buffer_pointer() for batch in kept]
    assert found == addresses[::3]
    assert lists(map(np.unique, kept)) == [list(range(at, at + 4)) for at in range(0, 120, 12)]


def test_a_last_batch_that_does_not_divide_is_an_error_with_advice():
    batches = iterator(fl.Dataset.range(14).batch(8), sharded("data"))
    next(batches)
    with pytest.raises(fl.DataError, match=r"shape \(6,\).*pad_remainder=True"):
        next(batches)
    assert list(batches) == []


def test_integers_never_wrap():
    ds = fl.Dataset.from_tensor_slices(np.array([1, 1 << 40])).batch(1)
    batches = iterator(ds, sharded())
    assert next(batches).dtype == np.int32
    with pytest.raises(fl.DataError, match="jax_enable_x64"):
        next(batches)
    with jax.enable_x64(True):
        assert lists(iterator(ds, sharded())) == [[1], [1 << 40]]


def test_epochs_and_states_are_a_plain_iterators():
    ds, twin = numbers(), numbers()
    assert lists(iterator(ds, sharded("data"))) == lists(twin)
    batches, plain = iterator(ds, sharded("data")), iter(twin)
    assert next(batches).tolist() == next(plain).tolist()
    assert (batches.epoch, batches.position, batches.state_dict()) == (1, 1, plain.state_dict())
    with iterator(numbers(), sharded("data")) as again:
        again.load_state_dict(batches.state_dict())
        assert lists(again) == lists(plain)


@pytest.mark.parametrize(("ds", "sharding"), [([1], None), (numbers(), P("x")), (numbers(), None)])
def test_mistakes_are_refused(ds, sharding):
    with pytest.raises(fl.InvalidTypeError):
        iterator(ds, sharding)


PROCESS = """
import json, sys
import jax, numpy as np
import feedline as fl

address, rank = sys.argv[1], int(sys.argv[2])
jax.distributed.initialize(
    address, 2, rank, coordinator_bind_address=address, cluster_detection_method="deactivate"
)
by_rows = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "data"), jax.P("data"))

def outcome(ds, ranks=2):
    ds = ds.distribute(processes=1, rank=rank % ranks, world_size=ranks)
    try:
        return [
            [len(batch), [shard.data.tolist() for shard in batch.addressable_shards]]
            for batch in fl.jax.iterator(ds, by_rows)
        ]
    except fl.FeedlineError as error:
        return str(error)

numbers = fl.Dataset.range(12)
print(json.dumps({
    "rows": outcome(numbers.batch(8)),
    "whole": outcome(numbers.batch(8), ranks=1),
    "uneven": outcome(numbers.take(11).batch(8)),
    "widths": outcome(numbers.map(np.arange).padded_batch(4)),
}))
"""


def test_processes_make_one_global_array(monkeypatch):
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "2")
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    with ThreadPoolExecutor(2) as pool:
        printed = pool.map(lambda rank: run("-c", PROCESS, address, rank), range(2))
        found = [json.loads(each.splitlines()[-1]) for each in printed]
    expected = [
        [[8, [[0, 1], [2, 3]]], [4, [[8], [9]]]],
        [[8, [[4, 5], [6, 7]]], [4, [[10], [11]]]],
    ]
    assert [each["rows"] for each in found] == [each["whole"] for each in found] == expected
    assert all("drop_remainder=True" in each["uneven"] for each in found)
    assert all("fixed shapes" in each["widths"] for each in found)
