"""The ranks of a job partition one stream, or raise."""

import argparse
import dataclasses
import functools
import os

import pytest

import feedline as fl
from feedline import Dataset


@pytest.fixture(params=["embedded", "address"])
def read_rank(request):
    address = request.getfixturevalue("cluster").address if request.param == "address" else None

    def read(ds, rank):
        options = {} if address else {"processes": 1}
        job = request.node.name
        return iter(ds.distribute(address, job=job, rank=rank, world_size=2, **options))

    return read


class Images:
    def __init__(self, paths):
        self.paths = paths

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return self.paths[index]


def list_paths(rank):
    paths = [f"{index}.jpg" for index in range(100)]
    return paths[::-1] if rank else paths


def build_filter(arguments):
    return Dataset.range(100).filter(lambda x: x != arguments.local_rank)


def add_offset(x, rank):
    return x + rank


@dataclasses.dataclass
class Record:
    path: str


@dataclasses.dataclass(slots=True)
class Settings:
    scale: int = 1
    local_rank: int = 0
    seed: int = 0


class AttributeDict(dict):
    def __getattr__(self, name):
        if name not in self:
            raise AttributeError(name)
        return self[name]


class Scaled:
    def __init__(self, settings):
        self.settings = settings
        self.is_verbose = settings.local_rank == 0

    def __len__(self):
        return 100

    def __getitem__(self, index):
        return index * self.settings.scale

    def move_batch(self, batch):
        return batch.to(self.settings.local_rank)


DIFFERING_PIPELINES = {
    "dataset object": lambda rank: Dataset.from_sequence(Images(list_paths(rank))),
    "lookup": lambda rank: Dataset.range(100).map(list_paths(rank).__getitem__),
    "generator": lambda rank: Dataset.from_generator(lambda: range(rank, 100, 2)),
    "filter": lambda rank: build_filter(argparse.Namespace(local_rank=rank)),
    "partial": lambda rank: Dataset.range(100).map(functools.partial(add_offset, rank=rank)),
    "records": lambda rank: Dataset.from_sequence(list(map(Record, list_paths(rank)))).map(vars),
    "setting": lambda rank: Dataset.from_sequence(Scaled(Settings(scale=rank))),
}


@pytest.mark.parametrize("build", DIFFERING_PIPELINES.values(), ids=DIFFERING_PIPELINES)
@pytest.mark.parametrize("is_finished", [False, True])
def test_ranks_with_other_values_raise(read_rank, build, is_finished):
    first = read_rank(build(0).shuffle().batch(10), rank=0)
    list(first) if is_finished else next(first)
    with pytest.raises(fl.RankError, match="other code or values on rank 1 than on rank 0"):
        next(read_rank(build(1).shuffle().batch(10), rank=1))


RANK_SETTINGS = {
    "namespace": lambda rank: argparse.Namespace(scale=1, local_rank=rank, output=f"runs/{rank}"),
    "dataclass": lambda rank: Settings(local_rank=rank, seed=42 + rank),
    "dict": lambda rank: AttributeDict(scale=1, local_rank=rank),
}


@pytest.mark.parametrize("build_settings", RANK_SETTINGS.values(), ids=RANK_SETTINGS)
def test_settings_that_decide_no_element_may_differ(read_rank, build_settings):
    sources = [Dataset.from_sequence(Scaled(build_settings(rank))) for rank in range(2)]
    ranks = [read_rank(source.batch(10), rank) for rank, source in enumerate(sources)]
    rows = [row for step in zip(*ranks, strict=True) for batch in step for row in batch]
    assert rows == list(range(100))


def test_rank_in_unread_attribute_does_not_split_the_job(read_rank, tmp_path):
    def build(arguments):
        def load_sample(index):
            if index == 3 and not os.path.exists(arguments.marker):
                os.mkdir(arguments.marker)
                raise TimeoutError
            return int(index)

        return Dataset.range(201).map(load_sample).ignore_errors().shuffle().batch(20)

    marker = str(tmp_path / "failed")
    ranks = [read_rank(build(argparse.Namespace(marker=marker, rank=r)), r) for r in range(2)]
    rows = [row for step in zip(*ranks, strict=True) for batch in step for row in batch]
    assert sorted(rows) == [index for index in range(201) if index != 3]


def test_equally_long_datasets_of_one_launch_are_separate_jobs(cluster, write, start):
    script = f"""
        import os, feedline as fl

        class Split:
            def __init__(self, name): self.name = name
            def __len__(self): return 4
            def __getitem__(self, index): return f"{{self.name}}{{index}}"

        rank = int(os.environ["RANK"])
        splits = [fl.Dataset.from_sequence(Split(name)).batch(4) for name in "vt"]
        for ds in splits:
            (batch,) = ds.distribute("{cluster.address}", rank=rank, world_size=2)
            print(*batch, flush=True)
        input()
        """
    path, outputs = write("train.py", script), []
    for rank in "01":
        variables = {"RANK": rank, "WORLD_SIZE": "2", "TORCHELASTIC_RUN_ID": str(path)}
        process = start(path, env=os.environ | variables)
        outputs += [process.stdout.readline().strip() for _ in range(2)]
    assert outputs == ["v0 v1", "t0 t1", "v2 v3", "t2 t3"]
