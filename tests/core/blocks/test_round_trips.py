"""Random nests through columns and the codec, against plain lists."""

import pickle
import random

import numpy as np
import pytest

from feedline_core.blocks import origins
from feedline_core.blocks.block import Block
from feedline_core.blocks.codec import Encoding, decode
from feedline_core.blocks.columns import Mixed, concat
from feedline_core.blocks.infer import columnize
from feedline_core.blocks.segments import Text
from tests.core.blocks.nests import exactly, in_blocks, random_maker, scribble


def encoded(column):
    return Encoding(Block(column, origins.none(len(column))), origins=False).to_array()


def random_values(rng):
    maker = random_maker(rng)
    return [maker() for _ in range(rng.choice([1, 7, 150]))]


@pytest.mark.parametrize("seed", range(120))
def test_take_concat_and_the_codec_act_as_on_a_list(seed):
    rng = random.Random(seed)
    values = random_values(rng)
    column, expected = in_blocks(values, rng), list(map(exactly, values))
    for _ in range(2):
        rows = rng.choices(range(len(expected)), k=rng.randint(1, len(expected)))
        column = concat([column.take(np.array(rows)), column])
        expected = [expected[row] for row in rows] + expected
        if rng.random() < 0.5:
            column = decode(encoded(column)).values
        assert list(map(exactly, column.to_list())) == expected


@pytest.mark.parametrize("seed", range(60))
def test_what_is_taken_belongs_to_the_caller(seed):
    rng = random.Random(seed)
    values = random_values(rng)
    column, expected = in_blocks(values, rng), list(map(exactly, values))
    rows = np.arange(len(values))
    found = concat([column.take(rows), column.take(rows)]).to_list()
    scribble(found[: len(values)])
    assert list(map(exactly, found[len(values) :])) == expected
    assert list(map(exactly, column.take(rows).to_list())) == expected


@pytest.mark.parametrize("longest", [1, 2, 9, 70, 600, 3000, 40_000])
@pytest.mark.parametrize("gap", [0, 1, 16, 100])
def test_runs_of_bytes_are_encoded_without_their_neighbours(longest, gap):
    rng = random.Random(longest + gap)
    count = min(1500, 2_000_000 // longest)
    items = [rng.randbytes(rng.randint(0, longest)) for _ in range(count)]
    lengths = np.array(list(map(len, items)))
    stops = np.cumsum(lengths + gap) - gap
    text = Text.within((b"\xff" * gap).join(items), stops - lengths, stops, "bytes")
    for rows in (range(count), range(3, count // 2), rng.choices(range(count), k=count)):
        expected = [items[row] for row in rows] + items
        column = concat([text.take(np.array(rows)), text])
        assert column.to_list() == expected
        assert pickle.loads(pickle.dumps(column)).to_list() == expected
        bounds = zip(column.starts, column.stops, strict=True)
        assert [column.data[a:b].tobytes() for a, b in bounds] == expected
        assert encoded(column).tobytes() == encoded(columnize(expected)).tobytes()


def test_large_records_are_not_copied_by_a_join():
    data = np.zeros(60_000, np.uint8)
    text = Text.within(data, np.array([0, 30_000]), np.array([20_000, 60_000]), "bytes")
    assert all(np.shares_memory(np.asarray(run), data) for run in concat([text, text]).views())


def test_large_numpy_strings_are_plain_ones():
    values = [np.bytes_(b"a" * 10_000), np.bytes_(b"b" * 9_000)]
    for column in (columnize(values), decode(encoded(columnize(values))).values):
        assert exactly(column.to_list()) == exactly([b"a" * 10_000, b"b" * 9_000])


def test_joining_columns_with_nulls_keeps_two_children():
    column = columnize([1, None])
    for part in ([None, 2], [3], [None]):
        column = concat([column, columnize(part)])
    assert isinstance(column, Mixed)
    assert len(column.children) == 2
    assert column.to_list() == [1, None, None, 2, 3, None]
