"""A scalar `eos_id` or `pad_id` of `pack` applies to token keys only."""

import numpy as np
import pytest

import feedline as fl
from feedline_core.graph import node_of
from feedline_core.stream_version import apply_stream_version


def pack_to_lists(dataset):
    (row,) = dataset
    return {key: values.tolist() for key, values in row.items()}


@pytest.mark.parametrize(
    ("key", "sequences", "expected"),
    [
        ("decoder_input_ids", ([3, 4], [5]), [3, 4, 99, 5, 99, 7]),
        ("targets", ([3, 4], [5]), [3, 4, 99, 5, 99, 7]),
        ("labels", ([-100, 4], [-100]), [-100, 4, 99, -100, -100, -100]),
        ("labels", (np.uint8([3, 4]), np.uint8([5])), [3, 4, 99, 5, 99, 7]),
        ("attention_mask", ([1, 0], [1]), [1, 0, 1, 1, 1, 0]),
        ("special_tokens_mask", ([0, 0], [0]), [0, 0, 1, 0, 1, 0]),
        ("loss_mask", ([0, 1], [0]), [0, 1, 1, 0, 0, 0]),
        ("is_answer", ([False, True], [False]), [False, True, True, False, False, False]),
        ("weights", ([1.0, 0.5], [2.0]), [1.0, 0.5, 0.5, 2.0, 2.0, 0.0]),
        ("token_type_ids", ([0, 1], [0]), [0, 1, 1, 0, 0, 0]),
        ("position_ids", ([0, 1], [0]), [0, 1, 2, 0, 1, 0]),
    ],
)
def test_pack_fills_key_by_its_role(run, key, sequences, expected):
    rows = [{"input_ids": [1, 2], key: sequences[0]}, {"input_ids": [3], key: sequences[1]}]
    packed = pack_to_lists(run(fl.Dataset.from_sequence(rows).pack(6, eos_id=99, pad_id=7)))
    assert packed["input_ids"] == [1, 2, 99, 3, 99, 7]
    assert packed[key] == expected


def test_pack_continues_last_kept_value_of_truncated_or_empty_sequence():
    rows = [{"ids": [1, 2, 3], "loss_mask": [0, 1, 0]}, {"ids": [], "loss_mask": []}]
    packed = fl.Dataset.from_sequence(rows).pack(3, eos_id=9, overflow="truncate")
    assert [row["loss_mask"].tolist() for row in packed] == [[0, 1, 1], [0, 0, 0]]


def test_pack_treats_only_key_as_tokens():
    packed = fl.Dataset.from_sequence([{"text": [1]}]).pack(3, eos_id=9, pad_id=7)
    assert pack_to_lists(packed)["text"] == [1, 9, 7]


@pytest.mark.parametrize("parameter", ["eos_id", "pad_id"])
def test_pack_with_unknown_key_and_stated_spec_raises_at_call(parameter):
    dataset = fl.Dataset.from_tensor_slices({"ids": [[1]], "tags": [[2]]})
    expected = rf"\['tags'\].*{parameter}=\{{'ids': 9, 'tags': 0\}}"
    with pytest.raises(fl.InvalidArgumentError, match=expected):
        dataset.pack(4, **{parameter: 9})


def test_pack_with_unknown_key_ends_stream_despite_ignore_errors(run):
    dataset = fl.Dataset.from_sequence([{"ids": [1], "tags": [2]}]).pack(4, eos_id=9)
    with pytest.raises(fl.InvalidArgumentError, match=r"\['tags'\]"):
        list(run(dataset.ignore_errors()))


def test_pack_with_dicts_or_defaults_accepts_unknown_key():
    dataset = fl.Dataset.from_sequence([{"ids": [1], "labels": [1], "tags": [2]}])
    packed = pack_to_lists(dataset.pack(3, eos_id={"ids": 9, "tags": 5}, pad_id={"tags": -1}))
    assert [packed[key] for key in ("ids", "labels", "tags")] == [[1, 9, 0], [1, 0, 0], [2, 5, -1]]
    packed = pack_to_lists(dataset.pack(2))
    assert [packed[key] for key in ("ids", "labels", "tags")] == [[1, 0], [1, -100], [2, 0]]


def test_pack_at_stream_version_1_applies_scalars_to_every_key():
    row = {"ids": [1], "labels": [-100], "loss_mask": [0], "tags": [2]}
    dataset = fl.Dataset.from_sequence([row]).pack(3, eos_id=9, pad_id=7)
    packed = pack_to_lists(fl.Dataset(apply_stream_version(node_of(dataset), 1)))
    assert {key: packed[key] for key in row} == {key: [*row[key], 9, 7] for key in row}
