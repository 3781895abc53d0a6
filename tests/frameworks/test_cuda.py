"""Copies to a real GPU. Races are forced by keeping a stream busy, so no test relies on luck."""

import threading
import time

import jax
import numpy as np
import pytest
import torch

import feedline as fl
from feedline.adapters import to_torch
from feedline.jax import iterator
from feedline.torch import Loader

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no CUDA device.")

STEPS = 48
BUSY_CYCLES = 20_000_000  # Longer than the host takes over a batch.


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "The condition never came true."
        time.sleep(0.01)


def filled():
    """Batch `k` is 4 MiB of `k`, in shared memory that is used again for later batches."""
    rows = fl.Dataset.range(STEPS * 4).map(lambda x: np.full(1 << 18, x // 4, np.int32))
    return rows.batch(4).distribute(processes=2)


def through_loader(ds):
    return iter(Loader(ds, "cuda"))


def through_steps(ds):
    return (batch for (batch,) in fl.MultiDeviceIterator(ds, ["cuda:0"], 2))


def through_generator(ds):
    return fl.MultiDeviceIterator(ds, [torch.device("cuda")], 0).generator(0)


each_reader = pytest.mark.parametrize("read", [through_loader, through_steps, through_generator])


def extremes(batch):
    return torch.stack(batch.aminmax())


def assert_all_intact(found):
    torch.cuda.synchronize()
    assert [each.tolist() for each in found] == [[step, step] for step in range(STEPS)]


def test_numbers_reach_the_device_and_text_stays():
    rows = {"x": np.arange(4.0), "flag": np.arange(4) > 1, "name": list("abcd")}
    ds = fl.Dataset.from_tensor_slices(rows).batch(2).map(lambda row: (row, np.zeros((0, 3))))
    _, (step, (batch, empty)) = Loader(ds.enumerate(), torch.device("cuda", 0))
    assert all(each.is_cuda for each in (step, batch["x"], batch["flag"], empty))
    assert (step.item(), batch["x"].tolist(), batch["flag"].tolist()) == (1, [2, 3], [True, True])
    assert batch["name"].tolist() == ["c", "d"]


def test_copies_are_from_pinned_memory_on_another_stream_and_thread(monkeypatch):
    copies, plain = [], torch.Tensor.to

    def noting(self, *args, **options):
        aside = torch.cuda.current_stream() != torch.cuda.default_stream()
        behind = threading.current_thread() is not threading.main_thread()
        copies.append((self.is_pinned(), options.get("non_blocking"), aside, behind))
        return plain(self, *args, **options)

    monkeypatch.setattr(torch.Tensor, "to", noting)
    loader = Loader(filled(), "cuda")
    next(batches := iter(loader))
    until(lambda: len(copies) == 3)
    assert set(copies) == {(True, True, True, True)}
    assert loader.state_dict()["position"] == 1
    batches.close()


@each_reader
def test_a_slow_copy_is_waited_for_and_its_source_is_not_reused(read):
    found, batches = [], read(filled())
    for batch in batches:
        found.append(extremes(batch))
        with torch.cuda.stream(to_torch._copy_stream(0)):
            torch.cuda._sleep(BUSY_CYCLES)
    assert_all_intact(found)


@each_reader
@pytest.mark.parametrize("own_stream", [False, True])
def test_a_dropped_batch_is_not_overwritten_before_slow_work_has_read_it(read, own_stream):
    found = []
    with torch.cuda.stream(torch.cuda.Stream() if own_stream else torch.cuda.default_stream()):
        for batch in read(filled()):
            torch.cuda._sleep(BUSY_CYCLES)
            found.append(extremes(batch))
    assert_all_intact(found)


def test_a_resume_repeats_what_was_only_copied_ahead():
    loader, again = Loader(filled(), "cuda"), Loader(filled(), "cuda")
    batches = iter(loader)
    found = [extremes(next(batches)) for _ in range(5)]
    again.load_state_dict(loader.state_dict())
    assert_all_intact(found + [extremes(batch) for batch in again])


def test_device_memory_is_freed_when_a_loop_breaks():
    before, loader = torch.cuda.memory_allocated(), Loader(filled(), "cuda")
    assert next(iter(loader)).is_cuda
    until(lambda: torch.cuda.memory_allocated() <= before)


def test_jax_copies_ahead_and_keeps_each_source_until_it_is_copied():
    if jax.default_backend() != "gpu":
        pytest.skip("JAX has no CUDA backend.")
    mesh = jax.sharding.Mesh(jax.devices()[:1], "data")
    sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("data"))
    batches = iterator(filled(), sharding)
    kept = [next(batches)]
    until(lambda: batches._moved.source.position == 3)
    assert batches.state_dict()["position"] == 1
    kept += batches
    assert all(batch.sharding == sharding for batch in kept)
    assert [np.unique(batch).tolist() for batch in kept] == [[step] for step in range(STEPS)]
