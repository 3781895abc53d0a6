"""Padding, buckets and packing lose no token and repeat none."""

import os

import numpy as np
import pytest

import feedline as fl
from tests.client.ops.support import lists, meet, outcomes

EOS = -1
SIZES = np.random.default_rng(0).integers(0, 40, 700)
# Every token is distinct and above 0, so that any one can be traced.
SEQUENCES = np.split(np.arange(1, SIZES.sum() + 1, dtype=np.int32), np.cumsum(SIZES)[:-1])
DATASET = fl.Dataset.from_sequence(SEQUENCES)


def unpadded(batches):
    return [row[row > 0].tolist() for batch in batches for row in batch]


def joined(rows, key):
    return np.stack([row[key] for row in rows])


def test_padded_batch_keeps_every_sequence(run):
    batches = list(run(DATASET.padded_batch(16)))
    assert unpadded(batches) == lists(SEQUENCES)
    assert [batch.shape[1] for batch in batches] == [
        SIZES[start : start + 16].max() for start in range(0, 700, 16)
    ]


def test_padded_batch_never_cuts_a_sequence(run):
    dataset = fl.Dataset.from_sequence([[1], [2, 3, 4], [5], [6]]).padded_batch(2, [2], -1)
    error, batch = outcomes(run(dataset))
    assert isinstance(error, fl.DataError)
    assert batch.tolist() == [[5, -1], [6, -1]]


@pytest.mark.parametrize("inputs", [97, 16_384])
def test_buckets_keep_every_sequence(run, inputs):
    dataset = DATASET.bucket_by_sequence_length(len, [10, 25], [16, 8, 4], run=inputs)
    batches = list(run(dataset))
    assert sorted(unpadded(batches)) == sorted(lists(SEQUENCES))
    for batch in batches:
        (bucket,) = set(np.digitize((batch > 0).sum(axis=1), [10, 25]))
        assert len(batch) <= [16, 8, 4][bucket]
    dataset.set_epoch(0)
    assert lists(batches) == lists(dataset)


def test_buckets_flush_after_each_run(run):
    dataset = fl.Dataset.from_sequence([[1], [2, 2], [3], [4], [5, 5], [6]])
    batches = dataset.bucket_by_sequence_length(len, [2], [4, 4], run=3)
    assert lists(run(batches)) == [[[1], [3]], [[2, 2]], [[4], [6]], [[5, 5]]]


def test_buckets_can_pad_to_their_boundary(run):
    dataset = DATASET.bucket_by_sequence_length(
        len, [10, 40], [8, 8, 8], pad_to_bucket_boundary=True
    )
    batches = list(run(dataset))
    assert {batch.shape[1] for batch in batches} == {9, 39}
    assert sorted(unpadded(batches)) == sorted(lists(SEQUENCES))


@pytest.mark.parametrize("inputs", [97, 4096])
@pytest.mark.parametrize("eos", [None, EOS])
def test_pack_keeps_every_token_in_order(run, inputs, eos):
    rows = list(run(DATASET.pack(16, eos_id=eos, run=inputs)))
    tokens, filled = joined(rows, "tokens"), joined(rows, "segment_ids") > 0
    ending = [] if eos is None else [eos]
    assert tokens[filled].tolist() == [t for each in lists(SEQUENCES) for t in each + ending]
    assert not tokens[~filled].any()
    assert (~filled).any(axis=1).sum() <= -(-700 // inputs)
    assert (tokens.dtype, tokens.shape[1]) == (np.int32, 16)


@pytest.mark.parametrize(("overflow", "length"), [("truncate", 16), ("error", 40)])
def test_pack_can_keep_each_sequence_in_one_row(run, overflow, length):
    segments = []
    for row in run(DATASET.pack(length, eos_id=EOS, overflow=overflow, run=97)):
        for number in range(1, row["segment_ids"].max() + 1):
            cells = row["segment_ids"] == number
            assert row["positions"][cells].tolist() == list(range(cells.sum()))
            segments.append(row["tokens"][cells].tolist())
    assert segments == [[*each[: length - 1], EOS] for each in lists(SEQUENCES)]


def test_positions_start_again_in_each_row(run):
    rows = list(run(fl.Dataset.from_sequence([[1, 2, 3], [4, 5, 6, 7]]).pack(5, pad_id=9)))
    assert joined(rows, "tokens").tolist() == [[1, 2, 3, 4, 5], [6, 7, 9, 9, 9]]
    assert joined(rows, "segment_ids").tolist() == [[1, 1, 1, 2, 2], [1, 1, 0, 0, 0]]
    assert joined(rows, "positions").tolist() == [[0, 1, 2, 0, 1], [0, 1, 0, 0, 0]]


def test_pack_keeps_the_keys_of_a_dict_aligned(run):
    labelled = DATASET.map(lambda ids: {"ids": ids, "labels": ids * 2})
    rows = list(run(labelled.pack(16, pad_id={"ids": 0, "labels": -100}, run=97)))
    ids, labels = joined(rows, "ids"), joined(rows, "labels")
    assert np.array_equal(ids[ids > 0], np.concatenate(SEQUENCES))
    assert np.array_equal(labels, np.where(ids > 0, ids * 2, -100))


def test_a_sequence_that_cannot_be_packed_costs_only_itself(run):
    dataset = fl.Dataset.from_sequence([[1, 2], [3] * 9, [4], "text", [5, 6, 7]])
    found = outcomes(run(dataset.pack(4, overflow="error")))
    assert sum(isinstance(each, fl.DataError) for each in found) == 2
    rows = [each for each in found if isinstance(each, dict)]
    assert joined(rows, "tokens").tolist() == [[1, 2, 4, 0], [5, 6, 7, 0]]


@pytest.mark.parametrize(
    "arrange",
    [
        lambda ds: ds.padded_batch(4),
        lambda ds: ds.bucket_by_sequence_length(len, [2], [4, 4]),
        lambda ds: ds.pack(8).map(lambda row: row["tokens"]),
    ],
    ids=["padded_batch", "buckets", "pack"],
)
def test_tokenizing_runs_on_every_executor(journal, arrange):
    def tokenize(number):
        meet(journal, 2)
        return [os.getpid()] * (1 + number % 3)

    batches = arrange(fl.Dataset.range(100).map(tokenize)).distribute(processes=2)
    assert len({token for batch in batches for token in batch.ravel()} - {0}) == 2


def test_lists_with_nulls_are_padded_with_their_own_kind(run):
    numbers = fl.Dataset.from_sequence([[None, 1], [2]])
    assert lists(run(numbers.padded_batch(2))) == [[[None, 1], [2, 0]]]
    assert lists(run(numbers.padded_batch(2, padding_values=-1))) == [[[None, 1], [2, -1]]]
    words = fl.Dataset.from_sequence([[None, "a"], ["b"]])
    assert lists(run(words.padded_batch(2))) == [[[None, "a"], ["b", ""]]]


def test_an_uneven_list_of_lists_is_named_as_the_fault():
    with pytest.raises(fl.DataError, match="a list whose items differ"):
        list(fl.Dataset.from_sequence([[[1], [2, 3]]]).ragged_batch(1))


@pytest.mark.parametrize("option", ["eos_id", "pad_id"])
def test_pack_refuses_a_setting_for_an_unknown_key(run, option):
    labelled = fl.Dataset.from_sequence([{"ids": [1], "labels": [1]}])
    with pytest.raises(fl.DataError, match=rf"{option} has the keys \['label'\]"):
        list(run(labelled.pack(4, **{option: {"label": -100}})))
