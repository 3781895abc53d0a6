import collections
import copy
import json
import pickle
import threading

import ml_dtypes
import numpy as np
import pytest
import torch

import feedline as fl
from feedline.torch import Loader

Pair = collections.namedtuple("Pair", "x y")


def numbers(size=24):
    return fl.Dataset.range(size).shuffle().batch(4)


def lists(batches):
    return [batch.tolist() for batch in batches]


def epoch_of(epoch):
    (ds := numbers()).set_epoch(epoch)
    return lists(ds)


def test_numbers_become_tensors_and_the_rest_stays():
    ragged = fl.RaggedTensor([1, 2, 3], [0, 1, 3])
    element = {
        "pair": Pair(np.ones(2, np.uint16), 0.5),
        "half": np.full(2, 1.5, ml_dtypes.bfloat16),
        "byte": np.full(2, 1.5, ml_dtypes.float8_e4m3fn),
        "swapped": np.arange(3, dtype=">i4")[::-1],
        "list": [{"boxes": np.zeros((1, 4))}, 7],
        "rest": ("text", None, ragged),
    }
    (got,) = Loader(fl.Dataset.range(1).map(lambda _: element))
    assert type(got["pair"]) is Pair
    assert (got["pair"].x.dtype, got["pair"].y.shape) == (torch.uint16, ())
    assert (got["half"].dtype, got["half"].tolist()) == (torch.bfloat16, [1.5, 1.5])
    assert (got["byte"].dtype, got["byte"].float().tolist()) == (torch.float8_e4m3fn, [1.5, 1.5])
    assert got["swapped"].tolist() == [2, 1, 0]
    assert isinstance(got["list"][0]["boxes"], torch.Tensor) and type(got["list"][1]) is int
    assert got["rest"] == ("text", None, ragged)


def test_tensors_are_the_delivered_memory_and_keep_it(monkeypatch):
    addresses, plain = [], fl.Iterator.__next__

    def noting(self):
        addresses.append((batch := plain(self)).ctypes.data)
        return batch

    monkeypatch.setattr(fl.Iterator, "__next__", noting)
    ds = fl.Dataset.range(60).map(lambda x: np.full(1 << 17, x)).batch(2).distribute(processes=1)
    kept = [batch for at, batch in enumerate(Loader(ds)) if at % 3 == 0]
    assert [batch.data_ptr() for batch in kept] == addresses[::3]
    assert lists(batch.unique() for batch in kept) == [[at, at + 1] for at in range(0, 60, 6)]


def test_length():
    assert len(Loader(numbers(22))) == 6
    unknown = Loader(numbers().filter(np.any))
    with pytest.raises(TypeError, match="only reading can tell"):
        len(unknown)
    assert unknown and len(list(unknown)) == 6


def test_each_loop_is_an_epoch_and_an_unread_iterator_is_none():
    loader = Loader(numbers())
    iter(loader).close()
    assert [lists(loader), lists(loader)] == [epoch_of(0), epoch_of(1)]
    loader.sampler.set_epoch(7)
    next(iter(loader))
    assert [lists(loader), lists(loader)] == [epoch_of(7), epoch_of(8)]


@pytest.mark.parametrize("taken", [0, 2, 6])
@pytest.mark.parametrize("chosen", [None, 3, 4])
def test_a_state_holds_unless_another_epoch_is_set(taken, chosen):
    (loader := Loader(numbers())).set_epoch(3)
    batches = iter(loader)
    for _ in range(taken):
        next(batches)
    state = json.loads(json.dumps(loader.state_dict()))
    (again := Loader(numbers())).load_state_dict(state)
    assert again.state_dict() == state
    if chosen is not None:
        again.set_epoch(chosen)
    expected = [epoch_of(4), epoch_of(5)] if chosen == 4 else [epoch_of(3)[taken:], epoch_of(4)]
    assert [lists(again), lists(again)] == expected


def test_the_state_follows_a_break_an_end_and_a_new_epoch():
    def place():
        return loader.state_dict()["epoch"], loader.state_dict()["position"]

    loader = Loader(numbers())
    for _ in loader:
        break
    assert place() == (0, 1)
    list(loader)
    assert place() == (2, 0)
    loader.set_epoch(9)
    assert place() == (9, 0)
    (plain := iter(numbers())).load_state_dict(loader.state_dict())
    assert lists(plain) == epoch_of(9)


def test_another_pipelines_state_is_refused_at_once():
    loader = Loader(numbers())
    with pytest.raises(fl.CheckpointError, match="another pipeline"):
        loader.load_state_dict(Loader(numbers(25)).state_dict())
    assert lists(loader) == epoch_of(0)


@pytest.mark.parametrize("device", [None, "meta"])
def test_an_error_takes_only_its_own_place(device):
    ds = fl.Dataset.from_sequence([1, 0, 3]).map(lambda x: np.zeros(3 // x))
    batches = iter(Loader(ds, device))
    assert len(next(batches)) == 3
    with pytest.raises(fl.UserFunctionError):
        next(batches)
    assert list(map(len, batches)) == [1]


def test_a_device_is_fed_ahead_by_a_thread_that_ends_with_the_loop(eventually):
    before = set(threading.enumerate())
    loader = Loader(numbers(), "meta")
    batches = iter(loader)
    assert next(batches).is_meta
    eventually(lambda: loader._reading.moved.source.position == 3)
    assert loader.state_dict()["position"] == 1
    del batches
    eventually(lambda: set(threading.enumerate()) <= before)
    assert loader.state_dict()["position"] == 1


def test_a_loader_in_use_can_be_copied_and_pickled():
    loader = Loader(numbers())
    next(batches := iter(loader))
    for twin in (copy.deepcopy(loader), pickle.loads(pickle.dumps(loader))):
        twin.set_epoch(0)
        assert lists(twin) == epoch_of(0)
    assert lists(batches) == epoch_of(0)[1:]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Loader([1, 2]), "from_sequence"),
        (lambda: Loader(numbers(), "gpu"), "not a device"),
        (lambda: Loader(numbers(), "cuda:99"), "no device cuda:99"),
        (lambda: Loader(numbers(), ["cpu"]), "torch device is needed"),
        (lambda: Loader(numbers()).set_epoch(-1), "at least 0"),
    ],
)
def test_mistakes_are_refused(make, message):
    with pytest.raises(fl.InvalidArgumentError, match=message):
        make()


def test_a_dtype_that_torch_lacks_is_named():
    with pytest.raises(fl.DataError, match="no dtype for float128"):
        list(Loader(fl.Dataset.from_tensors(np.ones(2, np.longdouble))))
