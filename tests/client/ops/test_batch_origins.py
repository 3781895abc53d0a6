"""An error in a batch-level function names the records of the batch."""

import re

import numpy as np
import pytest

import feedline as fl
from feedline_core.blocks import origins
from feedline_core.blocks.block import Block
from feedline_core.blocks.codec import Encoding, decode
from feedline_core.blocks.columns import Nones
from feedline_core.blocks.origin_text import format_origin


def raise_on_77(batch):
    if 77 in np.asarray(batch):
        raise ValueError(" ".join(map(str, np.ravel(batch).tolist())))
    return [1]


def yield_then_raise_on_77(batch):
    yield 0
    raise_on_77(batch)


def get_first_error(dataset):
    with pytest.raises(fl.UserFunctionError) as raised:
        list(dataset)
    return raised.value


def parse_listed_numbers(origin):
    ranges = re.findall(r"(\d+)(?: to (\d+))?(?=,| of )", origin.partition(": ")[2])
    return [n for first, last in ranges for n in range(int(first), int(last or first) + 1)]


@pytest.fixture
def numbers_file(tmp_path):
    path = tmp_path / "numbers.txt"
    path.write_text("\n".join(map(str, range(100))))
    return path


@pytest.mark.parametrize(
    "apply",
    [
        lambda ds: ds.batch(32, collate_fn=raise_on_77),
        lambda ds: ds.batch(32).map(raise_on_77),
        lambda ds: ds.batch(32).filter(raise_on_77),
        lambda ds: ds.batch(32).flat_map(raise_on_77),
        lambda ds: ds.padded_batch(32).map(raise_on_77),
        lambda ds: ds.ragged_batch(32).map(raise_on_77),
        lambda ds: ds.sliding_window_batch(32, 32).map(raise_on_77),
        lambda ds: ds.window(32).map(lambda window: raise_on_77(list(window))),
        lambda ds: ds.batch(32).filter(len).shuffle().repeat(2).map(raise_on_77),
        lambda ds: ds.map(lambda n: [n]).pack(32).map(lambda row: raise_on_77(row["tokens"])),
    ],
    ids=[
        "collate",
        "map",
        "filter",
        "flat_map",
        "padded",
        "ragged",
        "sliding",
        "window",
        "stage",
        "pack",
    ],
)
def test_origin_of_batch_names_record_range(run, numbers_file, apply):
    error = get_first_error(run(apply(fl.read_text(numbers_file).map(int))))
    assert error.origin == f"a batch of 32 elements: records 64 to 95 of {numbers_file}"


@pytest.mark.parametrize(
    "apply",
    [
        lambda ds: ds.shuffle().batch(32),
        lambda ds: ds.shuffle().batch(8).filter(len).shuffle().batch(5).filter(len),
        lambda ds: ds.bucket_by_sequence_length(lambda n: n % 3, [1, 2], [4, 8, 16]),
    ],
    ids=["shuffled", "nested", "buckets"],
)
def test_origin_of_batch_lists_scattered_elements(cluster, apply):
    batches = apply(fl.Dataset.range(200))
    for dataset in (
        batches.map(raise_on_77),
        batches.map(raise_on_77).distribute(cluster.address),
        batches.distribute(cluster.address).map(raise_on_77),
    ):
        error = get_first_error(dataset)
        assert parse_listed_numbers(error.origin) == sorted(
            map(int, error.original_message.split())
        )
        assert error.origin.endswith(" of range")


def test_origin_of_batch_names_each_source(run):
    dataset = fl.Dataset.range(70).concatenate(fl.Dataset.from_tensor_slices(np.arange(70, 80)))
    error = get_first_error(run(dataset.batch(16).map(raise_on_77)))
    assert error.origin == (
        "a batch of 16 elements: elements 64 to 69 of range; elements 0 to 9 of from_tensor_slices"
    )


def test_origin_of_output_of_batch_names_batch(run):
    batches = fl.Dataset.range(100).batch(32)
    expected = "a batch of 32 elements: elements 64 to 95 of range"
    error = get_first_error(run(batches.flat_map(yield_then_raise_on_77)))
    assert error.origin == f"output 1 of {expected}"
    error = get_first_error(run(batches.unbatch().map(raise_on_77)))
    assert error.origin == f"output 13 of {expected}"
    error = get_first_error(run(batches.rebatch(10).map(raise_on_77)))
    assert error.origin == "a batch of 10 elements, made from elements 64 to 95 of range"


def test_origin_of_large_scattered_batch_counts_unlisted_elements():
    error = get_first_error(fl.Dataset.range(2000).shard(2, 1).batch(1000).map(raise_on_77))
    assert error.origin.endswith(", 509, 511 of range; and 744 more")


def test_origin_of_huge_stored_batch_names_first_and_last_element(cluster):
    batches = fl.Dataset.range(50_000).batch(50_000).distribute(cluster.address)
    assert get_first_error(batches.map(raise_on_77)).origin == (
        "a batch of 50000 elements, whose first is element 0 of range and whose last is element "
        "49999 of range"
    )


def test_batch_origins_keep_key_of_first_member():
    members = origins.of_source(0, np.arange(6), np.ones(1, np.uint64))
    batches = origins.build_batch_origins(members, starts=np.array([0, 4]), sizes=np.array([4, 2]))
    assert batches[origins.KEY].tolist() == members[origins.KEY, [0, 4]].tolist()


def test_origin_taken_from_chunk_outlives_its_memory():
    members = origins.of_source(0, np.arange(4), np.ones(1, np.uint64))
    batches = origins.build_batch_origins(members, starts=np.array([0]), sizes=np.array([4]))
    memory = Encoding(Block(Nones(1), batches)).to_array()
    origin = decode(memory, pickles=True).take(np.array([0])).origins[:, 0]
    memory[:] = 255
    text = format_origin(origin, lambda _, position: f"element {position} of range")
    assert text == "a batch of 4 elements: elements 0 to 3 of range"
