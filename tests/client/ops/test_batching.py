"""Cutting batches, windows and state, at sizes that span many blocks."""

import itertools

import numpy as np
import pytest

import feedline as fl
from tests.client.ops.support import lists, marked, outcomes, unsized

LENGTHS = pytest.mark.parametrize("hide", [lambda ds: ds, unsized], ids=["known", "unknown"])


@pytest.mark.parametrize("count", [24, 21, 17])
def test_rebatch_cuts_as_array_split_does(run, count):
    dataset = run(fl.Dataset.range(count).batch(8).rebatch(num_workers=4))
    batches = np.split(np.arange(count), [8, 16])
    expected = [part.tolist() for batch in batches for part in np.array_split(batch, 4)]
    assert lists(dataset) == expected
    assert dataset.cardinality() == 12
    assert dataset.element_spec == fl.TensorSpec([None], np.int64)


def test_rebatch_divides_a_static_size_in_every_leaf(run):
    rows = {"x": np.arange(60, dtype=np.float32).reshape(20, 3), "name": list("abcde") * 4}
    dataset = run(fl.Dataset.from_tensor_slices(rows).batch(6, True).rebatch(num_workers=3))
    assert dataset.element_spec == {"x": fl.TensorSpec([2, 3]), "name": fl.TensorSpec([2], str)}
    parts = list(dataset)
    assert len(parts) == len(dataset) == 9
    assert np.array_equal(np.concatenate([part["x"] for part in parts]), rows["x"][:18])
    assert [name for part in parts for name in part["name"]] == rows["name"][:18]


def test_rebatch_refuses_scalars_and_an_uneven_static_size(run):
    with pytest.raises(fl.InvalidArgumentError, match="scalar"):
        fl.Dataset.range(8).rebatch(num_workers=2)
    with pytest.raises(fl.InvalidArgumentError, match="evenly"):
        fl.Dataset.range(8).batch(4, True).rebatch(num_workers=3)
    with pytest.raises(fl.DataError, match="scalar"):
        list(run(fl.Dataset.range(8).map(int).rebatch(num_workers=2)))


def test_rebatch_computes_each_element_once(run, journal):
    dataset = fl.Dataset.range(424).map(journal.passing).batch(8).rebatch(num_workers=4)
    assert len(list(run(dataset))) == 212
    assert journal.has_each_once(424)


@LENGTHS
def test_shards_of_uneven_batches(run, hide):
    batches = hide(fl.Dataset.range(1003)).batch(10)
    whole = lists(batches)
    for index in range(3):
        shard = run(batches.shard(3, index))
        assert lists(shard) == whole[index::3]
        assert shard.element_spec == batches.element_spec
        assert shard.cardinality() == (fl.UNKNOWN if hide is unsized else len(whole[index::3]))


@LENGTHS
@pytest.mark.parametrize(("size", "shift", "stride"), [(5, 1, 1), (4, 3, 2), (2, 7, 1)])
def test_sliding_windows_span_blocks(run, hide, size, shift, stride):
    dataset = hide(fl.Dataset.range(5000)).sliding_window_batch(size, shift, stride)
    span = (size - 1) * stride + 1
    assert lists(run(dataset)) == [
        list(range(start, start + span, stride)) for start in range(0, 5001 - span, shift)
    ]


def test_overlapping_windows_compute_each_element_once(run, journal):
    dataset = fl.Dataset.range(500).map(journal.passing).sliding_window_batch(8)
    assert len(list(run(dataset))) == 493
    assert journal.has_each_once(500)


def test_windows_span_the_pieces_of_a_file(run, tmp_path):
    (tmp_path / "lines.txt").write_text("".join(f"{n:0200d}\n" for n in range(2000)))
    numbers = fl.read_text(tmp_path / "lines.txt").map(int)
    expected = [list(range(start, min(start + 90, 2000))) for start in range(0, 2000, 70)]
    assert lists(run(numbers.window(90, 70).flat_map(lambda each: each.batch(90)))) == expected
    assert lists(run(numbers.sliding_window_batch(90, 70))) == expected[:-1]


def test_a_window_is_a_nest_of_datasets(run):
    pairs = fl.Dataset.from_tensor_slices({"x": np.arange(5), "y": list("abcde")})
    joined = pairs.window(2).map(lambda each: (int(sum(each["x"])), "".join(each["y"])))
    assert list(run(joined)) == [(1, "ab"), (5, "cd"), (4, "e")]


@LENGTHS
def test_scan_carries_its_state_over_blocks_and_starts_each_pass_afresh(run, hide):
    totals = hide(fl.Dataset.range(8000)).scan(0, lambda total, x: (total + x, total + x))
    assert list(run(totals.repeat(2))) == list(itertools.accumulate(range(8000))) * 2


def test_scan_may_change_its_state_in_place(run):
    def add(state, x):
        state["total"] += x
        return state, state["total"]

    initial = {"total": np.zeros(1, np.int64)}
    dataset = run(fl.Dataset.range(4).scan(initial, add))
    assert lists(dataset) == lists(dataset) == [[0], [1], [3], [6]]
    assert initial["total"] == 0


@pytest.mark.parametrize(
    ("initial", "changed"), [(0, (0, 0)), ((0, 0), (0, 0, 0)), ({"a": 0}, {"b": 0}), ((0,), 0)]
)
def test_scan_refuses_a_state_of_another_structure(run, initial, changed):
    dataset = fl.Dataset.range(3).scan(initial, lambda s, x: (changed if x == 1 else s, x))
    first, error, last = outcomes(run(dataset))
    assert (first, last) == (0, 2)
    assert "structure" in str(error)


@pytest.mark.parametrize("drop", [False, True])
def test_map_and_batch_is_map_then_batch(run, drop):
    def noisy(x):
        return 1000 // (int(x) - 5) + np.random.random()

    source = fl.Dataset.range(22)
    fused = marked(run(source.map_and_batch(noisy, 4, drop_remainder=drop)))
    assert fused == marked(source.map(noisy).batch(4, drop))
    assert (len(fused), fused[1]) == (6 - drop, "error")


def test_pad_remainder_gives_one_size_and_a_mask(run):
    pairs = list(run(fl.Dataset.range(10).batch(4, pad_remainder=True)))
    assert [batch.shape for batch, _ in pairs] == [(4,)] * 3
    assert np.concatenate([batch[mask] for batch, mask in pairs]).tolist() == list(range(10))
