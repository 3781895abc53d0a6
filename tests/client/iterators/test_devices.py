import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import feedline as fl
from feedline import Dataset
from feedline.iterators.epoch import Epoch
from feedline_core.blocks import origins
from feedline_core.blocks.block import Block
from feedline_core.blocks.columns import Dense
from tests.client.iterators.support import first, resumed, state_after

CPUS = ["cpu"] * 3


@pytest.mark.parametrize("ahead", [0, 1, 4])
def test_element_k_goes_to_device_k_mod_n(ahead):
    devices = fl.MultiDeviceIterator(Dataset.range(8), ["cpu", str, lambda x: -x], ahead)
    assert [next(devices), devices.get_next(1)] == [[0, "1", -2], "4"]
    assert list(devices) == [[3, "7", -5], [6]]
    assert list(devices) == list(devices.generator(0)) == []


def test_workers_restart_under_devices_in_threads():
    with fl.LocalCluster(2) as cluster, ThreadPoolExecutor(3) as pool:
        ds = Dataset.range(1500).filter(lambda x: x % 5).sleep(500).distribute(cluster.address)
        devices = fl.MultiDeviceIterator(ds, CPUS, 2)
        generators = [devices.generator(at) for at in range(3)]
        found = [[], [], []]
        for counts in ([5, 50, 20], [100, 1, 60], [None] * 3):
            parts = pool.map(first, generators, counts)
            cluster.kill_worker()
            cluster.add_worker()
            found = [own + part for own, part in zip(found, parts, strict=True)]
    assert found == [[x for x in range(1500) if x % 5][at::3] for at in range(3)]


def test_initialize_makes_old_generators_stale(eventually):
    moved = []
    devices = fl.MultiDeviceIterator(
        Dataset.range(99).shuffle(), [lambda x: moved.append(x) or x] * 2, 3
    )
    old = devices.generator(0)
    next(old)
    eventually(lambda: len(moved) == 7)
    devices.initialize()
    with pytest.raises(fl.StaleIncarnationError):
        next(old)
    assert devices.incarnation_id == devices.generator(0).incarnation_id > old.incarnation_id
    twin = Dataset.range(99).shuffle()
    twin.set_epoch(1)
    assert [x for step in devices for x in step] == first(twin)


def test_a_device_that_leads_waits_at_the_budget(eventually):
    made = []
    ds = Dataset.counter().map(lambda x: made.append(x) or np.full(16 << 20, x, np.uint8))
    with fl.MultiDeviceIterator(ds, CPUS[:2]) as devices, ThreadPoolExecutor(1) as pool:
        leader = pool.submit(lambda: [devices.get_next(0)[0] for _ in range(30)])
        eventually(lambda: devices._dealer._room <= 0)
        assert len(made) < 40
        assert [devices.get_next(1)[0] for _ in range(30)] == list(range(1, 60, 2))
        assert leader.result() == list(range(0, 60, 2))


def test_an_error_takes_only_its_own_place():
    devices = fl.MultiDeviceIterator(Dataset.range(-1, 5).map(lambda x: 12 // int(x)), CPUS[:2])
    with pytest.raises(fl.UserFunctionError):
        next(devices)
    assert list(devices) == [[-12, 6], [12, 3], [4]]


def test_functions_that_draw_keep_their_stream():
    def build():
        return Dataset.range(300).map(lambda x: random.random())

    steps = [(random.random(), step)[1] for step in fl.MultiDeviceIterator(build(), CPUS)]
    assert [x for step in steps for x in step] == list(build())


def odd():
    return Dataset.range(80).filter(lambda x: x % 2).shuffle(10)


def test_a_state_between_steps_is_an_ordinary_one():
    devices = fl.MultiDeviceIterator(odd(), CPUS, 5)
    for _ in range(4):
        next(devices)
    assert devices.state_dict() == state_after(odd(), 12)
    other = fl.MultiDeviceIterator(odd(), CPUS[:2])
    other.load_state_dict(devices.state_dict())
    assert [x for step in other for x in step] == first(resumed(odd(), devices.state_dict()))


def test_a_state_within_a_step_skips_what_each_device_had():
    devices, other = (fl.MultiDeviceIterator(odd(), CPUS) for _ in range(2))
    for device, count in enumerate([2, 7, 4]):
        first(devices.generator(device), count)
    other.load_state_dict(state := json.loads(json.dumps(devices.state_dict())))
    assert other.state_dict() == state
    assert list(other) == list(devices)
    with pytest.raises(fl.CheckpointError, match="needs 3 devices"):
        fl.MultiDeviceIterator(odd(), CPUS[:2]).load_state_dict(state)


@pytest.mark.parametrize("taken", [0, 3])
def test_a_generators_handle_shares_its_devices_elements(taken):
    devices = fl.MultiDeviceIterator(odd(), CPUS)
    generator, expected = devices.generator(1), first(odd())
    found = first(generator, taken)
    holder = fl.Iterator.from_string_handle(generator.string_handle())
    assert found + first(holder, 2) + first(generator) == expected[1::3]
    assert first(devices.generator(2)) == expected[2::3]


def test_dropping_it_ends_its_threads(eventually):
    before = set(threading.enumerate())
    next(devices := fl.MultiDeviceIterator(Dataset.counter(), CPUS))
    started = [each for each in set(threading.enumerate()) - before if "device" in each.name]
    assert len(started) == 3
    del devices
    eventually(lambda: not any(thread.is_alive() for thread in started))


@pytest.mark.parametrize("devices", [[], "cpu", [3]])
def test_wrong_devices_are_refused(devices):
    with pytest.raises(fl.InvalidArgumentError):
        fl.MultiDeviceIterator(Dataset.range(3), devices)


@pytest.mark.parametrize("ahead", [0, 2])
def test_a_generator_can_be_shared_while_a_thread_reads_it(ahead, eventually):
    generator = fl.MultiDeviceIterator(Dataset.range(200).sleep(2000), ["cpu"], ahead).generator(0)
    found = []
    reader = threading.Thread(target=found.extend, args=(generator,), daemon=True)
    reader.start()
    eventually(lambda: found)
    others = first(fl.Iterator.from_string_handle(generator.string_handle()))
    eventually(lambda: not reader.is_alive())
    assert sorted(found + others) == list(range(200))


def test_the_holders_of_a_generators_handle_go_stale_with_it():
    devices = fl.MultiDeviceIterator(Dataset.range(30), CPUS)
    holder = fl.Iterator.from_string_handle(devices.generator(1).string_handle())
    assert next(holder) == 1
    devices.initialize()
    for _ in range(2):
        with pytest.raises(fl.StaleIncarnationError):
            next(holder)
    assert next(fl.Iterator.from_string_handle(devices.generator(1).string_handle())) == 1


def test_reading_ahead_to_the_end_moves_no_epoch_on(eventually):
    ds = Dataset.range(6)
    ds.set_epoch(3)
    next(devices := fl.MultiDeviceIterator(ds, CPUS, 4))
    eventually(lambda: devices._dealer._end)
    assert iter(ds).epoch == 3
    list(devices)
    assert iter(ds).epoch == 4


def test_a_stream_that_breaks_gives_no_short_step(monkeypatch):
    def broken(self):
        monkeypatch.setattr(type(self), "next_block", lost)
        return Block(Dense(np.arange(4)), origins.none(4))

    def lost(self):
        raise fl.ServiceError("No worker has joined.")

    monkeypatch.setattr(Epoch, "next_block", broken)
    devices = fl.MultiDeviceIterator(Dataset.range(9), CPUS)
    assert next(devices) == [0, 1, 2]
    with pytest.raises(fl.ServiceError):
        next(devices)
    assert devices.position == 3


def test_initialize_refuses_what_is_no_dataset():
    devices = fl.MultiDeviceIterator(Dataset.range(3), CPUS)
    with pytest.raises(fl.InvalidTypeError):
        devices.initialize([1, 2])
    devices.initialize()
    assert next(devices) == [0, 1, 2]
