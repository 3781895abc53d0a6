"""Training code that uses torch and Hugging Face gives one stream in every execution mode."""

import json
import subprocess
import sys

import datasets
import numpy as np
import pytest
import torch
from torch.utils import data

import feedline as fl
from feedline import Dataset


def test_sampler_with_generator_draws_anew_in_each_epoch(distribute):
    def build():
        generator = torch.Generator().manual_seed(1)
        sampler = data.WeightedRandomSampler([1.0] * 1000, 8, generator=generator)
        return Dataset.from_generator(sampler.__iter__)

    local, ds = build(), distribute(build())
    epochs = [tuple(ds) for _ in range(4)]
    assert epochs == [tuple(local) for _ in range(4)]
    assert len(set(epochs)) == 4


def test_held_and_default_torch_generators_are_seeded(distribute):
    def build():
        generators = torch.Generator(), torch.default_generator
        return Dataset.range(50).map(
            lambda _: [torch.rand(1, generator=each).item() for each in generators]
        )

    rows = list(distribute(build()))
    assert rows == list(build())
    assert len(set(np.ravel(rows))) == 100


def test_default_dtype_applies_to_its_dataset_only(distribute, request):
    def read_dtype():
        return next(iter(distribute(Dataset.range(1).map(lambda _: torch.zeros(1))))).dtype

    request.addfinalizer(lambda: torch.set_default_dtype(torch.float32))
    torch.set_default_dtype(torch.float64)
    assert read_dtype() == np.float64
    torch.set_default_dtype(torch.float32)
    assert read_dtype() == np.float32


def build_sampler():
    return data.DistributedSampler(range(40), num_replicas=1, rank=0)


def build_stream():
    table = datasets.Dataset.from_dict({"id": range(40)})
    return table.to_iterable_dataset(num_shards=4).shuffle(seed=0, buffer_size=8)


@pytest.mark.parametrize("build_source", [build_sampler, build_stream])
def test_source_with_set_epoch_gives_its_own_order(distribute, build_source):
    reference, ds = build_source(), distribute(Dataset.from_generator(build_source().__iter__))
    for epoch in range(3):
        reference.set_epoch(epoch)
        assert list(ds) == list(reference)


def test_resume_refuses_another_random_split_of_torch():
    def build(seed):
        rows, generator = data.TensorDataset(torch.arange(100)), torch.Generator().manual_seed(seed)
        return iter(Dataset.from_sequence(data.random_split(rows, [90, 10], generator)[0]))

    build(0).load_state_dict(build(0).state_dict())
    with pytest.raises(fl.CheckpointError, match="order"):
        build(1).load_state_dict(build(0).state_dict())


RANK_SCRIPT = """
import json, sys, torch, feedline as fl

rank, store_path, is_reordered = int(sys.argv[1]), sys.argv[2], sys.argv[3] == "True"
torch.distributed.init_process_group("gloo", f"file://{store_path}", rank=rank, world_size=2)
numbers = torch.arange(8).flip(0) if rank and is_reordered else torch.arange(8)
ds = fl.Dataset.from_sequence(torch.utils.data.TensorDataset(numbers)).batch(8)
try:
    if sys.argv[4] == "in-process":
        ((rows,),) = fl.torch.Loader(ds, rank=rank, world_size=2)
    else:  # Each has a cluster of its own, as on two hosts.
        ((rows,),) = ds.distribute(processes=rank + 1, job=store_path, rank=rank, world_size=2)
    print(json.dumps(rows.tolist()))
except fl.RankError:
    print("null")
torch.distributed.barrier()
"""


@pytest.mark.parametrize("is_reordered", [False, True])
@pytest.mark.parametrize("mode", ["in-process", "embedded"])
def test_ranks_without_common_cluster_are_compared(tmp_path, is_reordered, mode):
    arguments = [tmp_path / "store", str(is_reordered), mode]
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", RANK_SCRIPT, rank, *arguments], stdout=subprocess.PIPE
        )
        for rank in "01"
    ]
    outputs = [json.loads(process.communicate()[0]) for process in processes]
    if is_reordered:
        assert outputs.count(None) == 1
    else:
        assert outputs == [[0, 1, 2, 3], [4, 5, 6, 7]]


def build_subset(seed):
    indices = torch.randperm(16, generator=torch.Generator().manual_seed(seed))
    return data.Subset(range(16), indices)


def build_shuffled_table(seed):
    return datasets.Dataset.from_dict({"index": range(16)}).shuffle(seed=seed)


@pytest.mark.parametrize("build_source", [build_subset, build_shuffled_table])
def test_resume_refuses_reordered_indices(distribute, build_source):
    iterator = iter(distribute(Dataset.from_sequence(build_source(seed=1))))
    next(iterator)
    state = iterator.state_dict()
    resumed = iter(distribute(Dataset.from_sequence(build_source(seed=1))))
    resumed.load_state_dict(state)
    assert list(resumed) == list(iterator)
    with pytest.raises(fl.CheckpointError, match="order"):
        iter(distribute(Dataset.from_sequence(build_source(seed=2)))).load_state_dict(state)
