"""A global batch with fewer rows than ranks joins another, or leaves ranks with zero rows."""

import itertools
import json
import random
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pytest

import feedline as fl
from feedline import Dataset
from feedline_core.graph import node_of
from feedline_core.ops.batching import Batch
from feedline_core.ranks import cut_for
from feedline_core.stored_fields import build_op
from tests.client.iterators.support import first, resumed, state_after


def build_source(count, is_length_known=True, start=1):
    """Samples are above 0, which is the padding value."""
    samples = Dataset.range(start, start + count)
    return samples if is_length_known else samples.filter(bool)


def cut_ranks(ds, world_size):
    return [Dataset(cut_for(node_of(ds), rank, world_size)) for rank in range(world_size)]


def to_sequence(sample):
    return np.full(1 + sample * 7 % 9, sample)


def bucket(samples, run=40, **options):
    sequences = samples.map(to_sequence)
    return sequences.bucket_by_sequence_length(len, [3, 6, 10], [9, 8, 8, 8], run=run, **options)


def collate_nonempty(rows):
    assert rows
    return np.array(rows)


def list_samples(batch):
    return [row[0] if isinstance(row, list) else row for row in batch]


def read_steps(iterators, step_count=None):
    """Returns each rank's samples in each step. It fails if the ranks differ in their steps."""
    batches = [first(iterator, step_count) for iterator in iterators]
    return [list(map(list_samples, step)) for step in zip(*batches, strict=True)]


def count_samples(steps):
    return Counter(sample for step in steps for part in step for sample in part)


def get_common_state(iterators):
    (state,) = {json.dumps(iterator.state_dict()) for iterator in iterators}
    return json.loads(state)


BATCHINGS = {
    "batch": lambda ds: ds.batch(8),
    "collate": lambda ds: ds.batch(9, collate_fn=collate_nonempty),
    "padded": lambda ds: ds.map(to_sequence).padded_batch(8),
    "rebatch": lambda ds: ds.batch(5).rebatch([8, 11]),
    "bucket": bucket,
    "bucket to boundary": lambda ds: bucket(ds, pad_to_bucket_boundary=True),
    "split": lambda ds: ds.batch(16).rebatch(num_workers=2),
}
# These keep every batch, so a short one always joins another.
JOINING_OPS = {
    "none": lambda ds, other: ds,
    "map": lambda ds, other: ds.map(np.abs),
    "repeat": lambda ds, other: ds.repeat(3),
    "shuffle": lambda ds, other: ds.shuffle(4),
    "concatenate": lambda ds, other: ds.concatenate(other),
    "mixture": lambda ds, other: Dataset.sample_from_datasets([ds, other], [2, 1]),
}
SELECTING_OPS = {
    "cache": lambda ds, other: ds.cache(),
    "take": lambda ds, other: ds.take(4),
    "skip": lambda ds, other: ds.skip(2),
    "shard": lambda ds, other: ds.shard(2, 1),
}


def build_random_pipeline(rng, ops, sample_counts):
    batching = BATCHINGS[rng.choice(list(BATCHINGS))]
    ds, other = (
        batching(build_source(rng.choice(sample_counts), rng.random() < 0.5, start))
        for start in (1, 1001)
    )
    for name in rng.choices(list(ops), k=rng.randint(1, 2)):
        ds = ops[name](ds, other)
    return ds


@pytest.mark.parametrize("seed", range(60))
def test_short_batch_joins_so_that_every_rank_has_rows(seed):
    rng = random.Random(seed)
    # A bucketing run of fewer rows than ranks has no batch to join.
    ds = build_random_pipeline(rng, JOINING_OPS, [*range(16, 41), *range(48, 81)])
    ranks = cut_ranks(ds, rng.randint(2, 8))
    expected = count_samples(read_steps([iter(ds)]))
    steps = read_steps(ranks)
    assert count_samples(steps) == expected
    assert all(part for step in steps for part in step)
    assert all(rank.cardinality() in (len(steps), fl.UNKNOWN) for rank in ranks)


@pytest.mark.parametrize("seed", range(120))
def test_resumes_at_random_world_sizes_give_each_sample_once(seed):
    rng = random.Random(seed)
    ds = build_random_pipeline(rng, JOINING_OPS | SELECTING_OPS, range(1, 70))
    expected_steps = read_steps([iter(ds)])
    steps, state = [], None
    for step_count in [*(rng.randint(0, len(expected_steps) // 2 + 1) for _ in range(3)), None]:
        ranks = cut_ranks(ds, rng.choice([1, 2, 4, 7, 8]))
        iterators = [resumed(rank, state) if state else iter(rank) for rank in ranks]
        steps += read_steps(iterators, step_count)
        state = get_common_state(iterators)
    assert count_samples(steps) == count_samples(expected_steps)


@pytest.mark.parametrize("is_length_known", [True, False])
@pytest.mark.parametrize("batching", ["batch", "bucket"])
@pytest.mark.parametrize("world_sizes", [(1, 8), (2, 8), (8, 1), (8, 3)])
def test_resume_at_every_step_follows_new_world_size(is_length_known, batching, world_sizes):
    ds = BATCHINGS[batching](build_source(35, is_length_known)).repeat(3)
    expected = count_samples(read_steps([iter(ds)]))
    unbroken = read_steps(cut_ranks(ds, world_sizes[1]))
    last_pass = unbroken[-len(unbroken) // 3 :]
    saved_steps = read_steps(cut_ranks(ds, world_sizes[0]))
    for step_count in range(len(saved_steps) + 1):
        state = state_after(cut_ranks(ds, world_sizes[0])[0], step_count)
        steps = read_steps([resumed(rank, state) for rank in cut_ranks(ds, world_sizes[1])])
        assert count_samples(saved_steps[:step_count] + steps) == expected
        if step_count < 4:
            assert steps[-len(last_pass) :] == last_pass


def test_bucket_flush_joins_batch_that_needs_least_padding():
    lengths = [9] * 4 + [1] * 8 + [8]
    sequences = Dataset.from_sequence([np.ones(length) for length in lengths])
    ds = sequences.bucket_by_sequence_length(len, [2, 5], [8, 6, 4])
    assert [batch.shape for batch in cut_ranks(ds, 2)[0]] == [(3, 9), (4, 1)]


def test_zip_of_equal_batches_joins_both_inputs():
    ds = Dataset.zip(build_source(17).batch(8), build_source(17).map(np.negative).batch(8))
    assert first(cut_ranks(ds, 4)[3]) == [[[7, 8], [-7, -8]], [[16, 17], [-16, -17]]]


def test_take_of_endless_repeat_gives_full_steps():
    ds = build_source(9).batch(4).repeat().take(3)
    assert first(cut_ranks(ds, 2)[1]) == [[3, 4], [8, 9], [3, 4]]


def build_nest(sample):
    return {"pixels": np.full((2, 3), sample, np.float16), "name": f"n{sample}", "label": sample}


@pytest.mark.parametrize("is_cached", [False, True])
def test_surplus_rank_gets_zero_rows_and_one_log_line(cluster, caplog, is_cached):
    ds = build_source(2).map(build_nest).batch(8)
    ds = (ds.cache() if is_cached else ds).repeat(3)
    batches = list(ds.distribute(cluster.address, rank=2, world_size=3))
    assert [{key: (leaf.shape, leaf.dtype) for key, leaf in each.items()} for each in batches] == [
        {"pixels": ((0, 2, 3), np.float16), "name": ((0,), object), "label": ((0,), np.int64)}
    ] * 3
    assert caplog.text.count("a batch of zero rows") == 1


def test_surplus_rank_gets_empty_ragged_batch():
    (batch,) = cut_ranks(build_source(1).map(to_sequence).ragged_batch(2), 2)[1]
    assert (type(batch), len(batch), batch.values.dtype) == (fl.RaggedTensor, 0, np.int64)


@dataclass
class CollatedBatch:
    rows: list
    row_count: int


@pytest.mark.parametrize(
    ("collate_fn", "expected"),
    [
        (len, 0),
        (list, []),
        (lambda rows: tuple(zip(*[(row, row) for row in rows], strict=True)), ((), ())),
        (lambda rows: {"shape": np.ones((len(rows), 5))}, {"shape": (0, 5)}),
        (lambda rows: {"shape": np.ones((5, len(rows)))}, {"shape": (5, 0)}),
        (lambda rows: CollatedBatch(rows, len(rows)), CollatedBatch([], 0)),
    ],
)
def test_surplus_rank_gets_collated_batch_without_samples(collate_fn, expected):
    (batch,) = cut_ranks(build_source(1).batch(4, collate_fn=collate_fn).shuffle(), 2)[1]
    assert ({"shape": batch["shape"].shape} if isinstance(batch, dict) else batch) == expected


@pytest.mark.parametrize("batching", ["bucket", "collate"])
@pytest.mark.parametrize("is_registered", [False, True])
def test_cluster_ranks_resume_on_more_ranks(cluster, batching, is_registered, request):
    ds = BATCHINGS[batching](build_source(46, is_length_known=False)).repeat(2)
    dataset_id = fl.register_dataset(cluster.address, ds)
    steps, state = [], None
    for world_size, step_count in [(2, 3), (5, 1), (8, None)]:
        iterators = []
        for rank in range(world_size):
            options = {"job": f"{request.node.name} {world_size}", "world_size": world_size}
            own_rows = (
                fl.from_dataset_id(cluster.address, dataset_id, rank=rank, **options)
                if is_registered
                else ds.distribute(cluster.address, rank=rank, **options)
            )
            iterators.append(resumed(own_rows, state) if state else iter(own_rows))
        steps += read_steps(iterators, step_count)
        state = get_common_state(iterators)
        for iterator in iterators:
            iterator.close()
    fl.unregister_dataset(cluster.address, dataset_id)
    assert count_samples(steps) == Counter(itertools.chain(range(1, 47), range(1, 47)))


def test_graph_stored_without_min_rows_joins_its_last_batch():
    stored_values = {"size": 8, "drop_remainder": False, "rank": 0, "ranks": 4}
    assert build_op(Batch, stored_values | {"steps": (0, 99)}).length(17) == 2
    assert build_op(Batch, stored_values | {"steps": None}).length(17) == 3


def test_string_handle_goes_on_under_resumed_join_rule():
    ds = bucket(build_source(35)).repeat(2)
    state = state_after(cut_ranks(ds, 8)[0], 1)
    with resumed(ds.distribute(processes=1), state) as iterator:
        iterator.string_handle()
        assert first(iterator) == first(resumed(ds, state)) != first(ds)[1:]
