"""A state loads with new mixing weights after any ops, and no sample is lost or repeated."""

import json
import random
from collections import Counter

import numpy as np
import pytest

import feedline as fl
from feedline import Dataset
from feedline_core.graph import node_of
from feedline_core.ranks import cut_for
from tests.client.iterators.support import first, resumed, state_after


def build_source(start, count, is_length_known):
    """Each element is a vector of samples. A sample is above 0, which is the padding value."""
    samples = Dataset.range(start, start + count)
    return (samples if is_length_known else samples.filter(bool)).map(np.atleast_1d)


def remove_padding(batch):
    return batch[batch > 0]


def split_samples(vector):
    return [np.atleast_1d(sample) for sample in vector for _ in range(sample % 3)]


def filter_samples(ds):
    return ds.flat_map(lambda vector: vector[:, None]).filter(lambda vector: vector[0] % 7)


OPS = {
    "filter": lambda ds, other: filter_samples(ds),
    "interleave": lambda ds, other: ds.interleave(split_samples, 3, 2),
    "flat_map": lambda ds, other: ds.flat_map(split_samples),
    "shuffle": lambda ds, other: ds.shuffle(9),
    "pack": lambda ds, other: ds.pack(4, run=7).map(lambda row: remove_padding(row["tokens"])),
    "bucket": lambda ds, other: ds.bucket_by_sequence_length(len, [2], [3, 2], run=11).map(
        remove_padding
    ),
    "batch": lambda ds, other: ds.padded_batch(3).map(remove_padding),
    "unbatch": lambda ds, other: ds.padded_batch(4).unbatch().map(remove_padding),
    "zip": lambda ds, other: Dataset.zip(ds, Dataset.range(9999)).map(lambda vector, _: vector),
    "append": lambda ds, other: ds.concatenate(other),
    "prepend": lambda ds, other: other.concatenate(ds),
    "twice": lambda ds, other: ds.concatenate(ds),
    "zip twice": lambda ds, other: Dataset.zip(ds.shuffle(16), ds).map(np.append),
    "mixture": lambda ds, other: Dataset.sample_from_datasets([other, ds], [1, 3]),
}


def build_random_pipeline(seed, weights):
    rng = random.Random(seed)
    sources = [build_source(start, rng.randint(5, 25), rng.random() < 0.5) for start in (1, 101)]
    ds = Dataset.sample_from_datasets(sources, weights)
    for index, name in enumerate(rng.choices(list(OPS), k=rng.randint(1, 4))):
        ds = OPS[name](ds, build_source(1000 * (index + 1), 6, rng.random() < 0.5))
    return ds


def count_samples(elements):
    return Counter(sample for element in elements for sample in element)


@pytest.mark.parametrize("seed", range(25))
def test_new_weights_after_random_ops_keep_each_sample_at_every_step(seed):
    elements = first(build_random_pipeline(seed, [1, 1]))
    iterator = iter(build_random_pipeline(seed, [1, 1]))
    for step in range(len(elements) + 1):
        state = json.loads(json.dumps(iterator.state_dict()))
        remaining = first(resumed(build_random_pipeline(seed, [9, 1]), state, strict=False))
        assert count_samples(remaining) == count_samples(elements[step:])
        next(iterator, None)


def build_mixture(weights):
    return Dataset.sample_from_datasets([Dataset.range(1000), Dataset.range(1000, 2000)], weights)


def test_new_weights_hold_after_filter_and_interleave():
    def build(weights):
        return build_mixture(weights).filter(lambda x: x % 7).interleave(lambda x: [x, x], 3)

    for step in range(1, 20):
        state = state_after(build([1, 1]), step)
        elements = first(resumed(build([9, 1]), state, strict=False), 400)
        assert 0.85 < np.mean(np.array(elements) < 1000) < 0.95


def test_new_weights_load_after_materialize_of_unknown_length():
    def build(weights):
        sources = [Dataset.range(30).filter(bool).materialize(), Dataset.range(30, 60)]
        return Dataset.sample_from_datasets(sources, weights)

    remaining = first(resumed(build([9, 1]), state_after(build([1, 1]), 10), strict=False))
    assert sorted(first(build([1, 1]), 10) + remaining) == list(range(1, 60))


@pytest.mark.parametrize("step_count", range(1, 7))
def test_new_weights_and_new_world_size_keep_each_sample(step_count):
    def build(weights):
        sources = [build_source(1, 20, False), build_source(101, 21, True)]
        mixture = Dataset.sample_from_datasets(sources, weights)
        return mixture.bucket_by_sequence_length(lambda x: x[0] % 3, [1], [4, 5], run=15)

    def cut_ranks(ds, world_size):
        return [Dataset(cut_for(node_of(ds), rank, world_size)) for rank in range(world_size)]

    state = state_after(cut_ranks(build([1, 1]), 4)[0], step_count)
    batches = [first(rank, step_count) for rank in cut_ranks(build([1, 1]), 4)]
    batches += [first(resumed(rank, state, strict=False)) for rank in cut_ranks(build([9, 1]), 2)]
    samples = [sample for rank in batches for batch in rank for (sample,) in batch]
    assert sorted(samples) == [*range(1, 21), *range(101, 122)]


def test_failure_while_computing_new_weights_raises_checkpoint_error():
    class Predicate:
        def __init__(self, is_available):
            if not is_available:
                raise OSError("The vocabulary is missing.")

        def __call__(self, sample):
            return sample

    def build(weights, is_available):
        return build_mixture(weights).map(Predicate, init_args=(is_available,)).filter(bool)

    state = state_after(build([1, 1], True), 5)
    with pytest.raises(fl.CheckpointError, match="The vocabulary is missing"):
        resumed(build([9, 1], False), state, strict=False)
