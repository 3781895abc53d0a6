"""Sample counts from the graph agree with what reading gives."""

import numpy as np
import pytest

from feedline import Dataset
from feedline_core.graph import node_of
from feedline_core.ranks import cut_for
from feedline_core.sample_counts import count_samples

SAMPLES = Dataset.range(27)
SEQUENCES = SAMPLES.map(lambda sample: np.ones(1 + sample % 4))
BUCKETS = SEQUENCES.bucket_by_sequence_length(len, [3], [6, 5])

BATCHED_DATASETS = {
    "batch": SAMPLES.batch(16),
    "joined": SAMPLES.batch(13),
    "collate": SAMPLES.batch(8, collate_fn=list),
    "padded": SEQUENCES.padded_batch(8),
    "ragged": SEQUENCES.ragged_batch(8),
    "rebatch": SAMPLES.batch(16).rebatch([5, 7]),
    "rebatch take": SAMPLES.batch(16).rebatch([5, 7]).take(3),
    "split": SAMPLES.batch(16).rebatch(num_workers=2),
    "sliding": SAMPLES.sliding_window_batch(5, 3),
    "nested": SAMPLES.batch(3).batch(4),
    "map": SAMPLES.shuffle().batch(8).map(np.negative).prefetch(),
    "take": SAMPLES.batch(8).take(2),
    "skip": SAMPLES.batch(8).skip(2),
    "shard": SAMPLES.batch(8).shard(2, 1),
    "repeat": SAMPLES.batch(13).repeat(3),
    "endless batches": SAMPLES.batch(13).repeat().take(7),
    "endless samples": SAMPLES.filter(bool).repeat().batch(8).take(7),
    "concatenate": SAMPLES.batch(8).concatenate(SAMPLES.batch(5)).skip(3),
    "mixture": Dataset.sample_from_datasets([SAMPLES.batch(8), SAMPLES.batch(5)]),
    "shuffle": SAMPLES.batch(8).shuffle(),
    "shuffle take": SAMPLES.batch(9).shuffle().take(2),
    "zip": Dataset.zip(SAMPLES.batch(8), SAMPLES.batch(8).take(3)).map(np.add),
    "cache": SAMPLES.batch(8).cache().repeat(2),
}


def count_on_ranks(ds, world_size, own_rank_only):
    graphs = [cut_for(node_of(ds), rank, world_size) for rank in range(world_size)]
    return [count_samples(graph, own_rank_only=own_rank_only) for graph in graphs]


@pytest.mark.parametrize("world_size", [1, 4])
@pytest.mark.parametrize("name", BATCHED_DATASETS)
def test_sample_count_equals_rows_read(name, world_size):
    ds = BATCHED_DATASETS[name]
    ranks = [Dataset(cut_for(node_of(ds), rank, world_size)) for rank in range(world_size)]
    expected = [sum(map(len, rank)) for rank in ranks]
    assert count_on_ranks(ds, world_size, own_rank_only=True) == expected
    assert count_on_ranks(ds, world_size, own_rank_only=False) == [sum(expected)] * world_size


@pytest.mark.parametrize(
    ("ds", "expected_on_two_ranks"),
    [
        (SAMPLES.batch(8, drop_remainder=True), [14, 13]),
        (SAMPLES.batch(8, drop_remainder=True).rebatch(4), [14, 13]),
        (SAMPLES.batch(8, drop_remainder=True).cache(), [14, 13]),
        (SAMPLES.batch(8, pad_remainder=True), [15, 12]),
    ],
)
def test_sample_count_includes_dropped_rows_and_excludes_padding(ds, expected_on_two_ranks):
    assert count_on_ranks(ds, 1, own_rank_only=True) == [27]
    assert count_on_ranks(ds, 2, own_rank_only=False) == [27, 27]
    assert count_on_ranks(ds, 2, own_rank_only=True) == expected_on_two_ranks


@pytest.mark.parametrize("ds", [SAMPLES, SAMPLES.batch(8).unbatch(), BUCKETS, BUCKETS.shuffle()])
def test_sample_count_of_unbatched_or_bucketed_dataset_is_its_input_count(ds):
    assert count_on_ranks(ds, 1, own_rank_only=True) == [27]


def test_sample_count_of_buckets_is_unknown_for_one_of_several_ranks():
    assert count_on_ranks(BUCKETS, 2, own_rank_only=False) == [27, 27]
    with pytest.raises(TypeError, match="only reading can tell"):
        count_on_ranks(BUCKETS, 2, own_rank_only=True)


@pytest.mark.parametrize(
    "ds",
    [
        SAMPLES.batch(8).repeat(),
        SAMPLES.filter(bool).batch(8),
        SAMPLES.batch(8).filter(np.any),
        SAMPLES.batch(8).shuffle().take(2),
        SAMPLES.batch(8).map(np.unique).rebatch(4),
        BUCKETS.take(2),
    ],
)
def test_unknown_sample_count_raises_type_error(ds):
    with pytest.raises(TypeError, match="no len"):
        count_samples(node_of(ds), own_rank_only=False)
