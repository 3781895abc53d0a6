"""A `Loader`'s rank, and the lengths of its `dataset` and `sampler`."""

import pickle
import sys

import pytest
import torch

import feedline as fl
from feedline.torch import Loader
from tests.examples.support import torchrun


def build_batches():
    return fl.Dataset.range(27).shuffle().batch(13)


def to_lists(batches):
    return [batch.tolist() for batch in batches]


def test_dataset_and_sampler_lengths_equal_those_of_dataloader():
    for drop_last in (False, True):
        expected = torch.utils.data.DataLoader(range(27), 16, drop_last=drop_last)
        actual = Loader(fl.Dataset.range(27).batch(16, drop_last))
        assert len(actual) == len(expected)
        assert len(actual.dataset) == len(expected.dataset)
        assert len(actual.sampler) == len(expected.sampler)


def test_dataset_view_forwards_attributes_and_refuses_batches_as_samples():
    loader = Loader(ds := build_batches())
    assert loader.dataset.element_spec == ds.element_spec
    with pytest.raises(TypeError, match="its elements are batches"):
        loader.dataset[0]
    assert Loader(fl.Dataset.range(5)).dataset[3] == 3


def test_views_of_unknown_length_are_true_and_raise_type_error():
    loader = Loader(build_batches().filter(len))
    for view in (loader.dataset, loader.sampler):
        assert view
        with pytest.raises(TypeError, match="only reading can tell"):
            len(view)


@pytest.mark.parametrize("is_distributed", [False, True])
def test_loader_rank_gives_rows_that_distribute_gives(is_distributed):
    ds = build_batches().distribute(processes=1) if is_distributed else build_batches()
    loader = Loader(ds, rank=1, world_size=2)
    expected = build_batches().distribute(processes=1, rank=1, world_size=2)
    unpickled = pickle.loads(pickle.dumps(loader))
    for each in (ds, expected, unpickled.sampler):
        each.set_epoch(3)
    assert to_lists(loader) == to_lists(unpickled) == to_lists(expected)
    assert (len(loader), len(loader.dataset), len(loader.sampler)) == (2, 27, 13)
    assert len(Loader(expected).sampler) == 13


def test_loader_state_resumes_at_another_world_size():
    def build(rank, world_size):
        ds = fl.Dataset.range(30).filter(bool).batch(7).skip(1)
        return Loader(ds, rank=rank, world_size=world_size)

    saved, resumed = build(0, 3), build(1, 2)
    assert next(iter(saved)).tolist() == [8, 9, 10]
    resumed.load_state_dict(saved.state_dict())
    assert to_lists(resumed) == [[19, 20, 21], [26, 27, 28, 29]]


def test_loader_without_rank_under_launcher_raises(monkeypatch):
    built_earlier = Loader(build_batches())
    distributed_earlier = build_batches().distribute(processes=1)
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(fl.RankError, match="one of 2"):
        Loader(build_batches())
    with pytest.raises(fl.RankError, match="one of 2"):
        iter(built_earlier)
    for loader in (
        Loader(build_batches(), rank=0, world_size=1),
        Loader(distributed_earlier, rank=0, world_size=1),
        Loader(build_batches().distribute(processes=1, rank=0, world_size=1).map(abs)),
    ):
        assert to_lists(loader) == to_lists(build_batches())


def test_loader_rank_that_conflicts_with_dataset_raises():
    ds = build_batches().distribute(rank=1, world_size=2)
    assert len(Loader(ds, rank=1, world_size=2).sampler) == 13
    with pytest.raises(fl.RankError, match="distributed with rank=1 and world_size=2"):
        Loader(ds, rank=0, world_size=1)


PROCESS_GROUP_PROGRAM = """
import os
import pytest
import torch.distributed as dist
import feedline as fl

rank, world_size = int(os.environ["RANK"]), int(os.environ.pop("WORLD_SIZE"))
ds = fl.Dataset.range(9).batch(4)
without_rank = fl.torch.Loader(ds)
dist.init_process_group("gloo", rank=rank, world_size=world_size)
with pytest.raises(fl.RankError, match="torch.distributed"):
    list(without_rank)
total = sum(batch.sum() for batch in fl.torch.Loader(ds, rank=rank, world_size=world_size))
dist.all_reduce(total)
assert total == 36
dist.destroy_process_group()
"""


def test_loader_in_initialized_process_group_needs_rank():
    torchrun(2, "--no-python", sys.executable, "-c", PROCESS_GROUP_PROGRAM)
