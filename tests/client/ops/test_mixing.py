"""Choosing among datasets, sampling from them, and splitting one."""

import itertools
from collections import Counter

import numpy as np
import pytest

import feedline as fl
from tests.client.ops.support import Journal, marked, outcomes, unsized

Dataset = fl.Dataset


def constant(value, count=None):
    return Dataset.from_tensors(value).repeat(count)


@pytest.mark.parametrize(
    "mix",
    [
        Dataset.sample_from_datasets,
        Dataset.choose_fastest,
        lambda datasets: Dataset.choose_from_datasets(datasets, Dataset.range(2)),
    ],
    ids=["sample", "fastest", "choose"],
)
@pytest.mark.parametrize("other", [1.5, (1, 2), {"x": 1}, "text"])
def test_specs_must_be_compatible(mix, other):
    with pytest.raises(fl.InvalidTypeError, match="compatible"):
        mix([constant(1, 4), constant(other, 4)])


def test_a_mix_loosens_the_sizes_that_differ():
    mix = Dataset.sample_from_datasets([constant(np.zeros((2, 3))), constant(np.zeros((4, 3)))])
    assert mix.element_spec == fl.TensorSpec([None, 3], np.float64)


@pytest.mark.parametrize("choice", [2, -1])
def test_a_choice_out_of_range_is_an_error_in_its_place(run, choice):
    choices = Dataset.from_tensor_slices([0, choice, 1, 0])
    dataset = Dataset.choose_from_datasets([Dataset.range(5), Dataset.range(10, 15)], choices)
    first, error, *rest = outcomes(run(dataset))
    assert [first, *rest] == [0, 10, 1]
    assert isinstance(error, fl.InvalidArgumentError)
    assert f"choice {choice}" in str(error)


@pytest.mark.parametrize(("stop", "expected"), [(True, [0, 10, 1]), (False, [0, 10, 1, 2, 3])])
def test_choosing_from_an_input_that_has_run_out(run, stop, expected):
    inputs = [Dataset.range(4), Dataset.range(10, 11)]
    dataset = Dataset.choose_from_datasets(inputs, Dataset.range(2).repeat(), stop)
    assert list(run(dataset)) == expected


@pytest.mark.parametrize("weights", [[0.7, 0.2, 0.1], [1, 0, 3], [0.005, 0.495, 0.5]])
def test_weights_are_met_exactly_in_each_run(run, weights):
    mix = Dataset.sample_from_datasets([constant(n) for n in range(3)], weights)
    runs = list(run(mix.take(2000).batch(200)))
    quotas = [round(200 * weight / sum(weights)) for weight in weights]
    assert [np.bincount(each, minlength=3).tolist() for each in runs] == [quotas] * 10
    assert len({each.tobytes() for each in runs}) == 10


def test_weights_too_fine_for_one_run_are_met_over_many(run):
    mix = Dataset.sample_from_datasets([constant(0), constant(1)], [0.999, 0.001])
    assert sum(batch.sum() for batch in run(mix.take(20_000).batch(1000))) == 20


@pytest.mark.parametrize("hide", [lambda ds: ds, unsized], ids=["known", "unknown"])
def test_sampling_drains_every_input_in_order_and_logs_one_that_runs_out(run, hide, caplog):
    inputs = [hide(Dataset.range(150)), hide(Dataset.range(1000, 2000))]
    found = list(run(Dataset.sample_from_datasets(inputs)))
    assert [x for x in found if x < 1000] == list(range(150))
    assert [x for x in found if x >= 1000] == list(range(1000, 2000))
    assert caplog.text.count("Input 0 of sample_from_datasets ran out after 150 elements") == 1


def test_the_log_numbers_inputs_as_the_caller_does(run, caplog):
    inputs = [constant(0), constant(1, 10), constant(2)]
    list(run(Dataset.sample_from_datasets(inputs, [0, 1, 1]).take(400)))
    assert "Input 1 of sample_from_datasets ran out" in caplog.text


def test_sampling_can_stop_with_the_first_input_that_runs_out(run):
    inputs = [constant(0, 130), constant(1)]
    found = list(run(Dataset.sample_from_datasets(inputs, stop_on_empty_dataset=True)))
    endless = list(Dataset.sample_from_datasets([constant(0), constant(1)]).take(400))
    assert Counter(found)[0] == 130
    assert [*found, 0] == endless[: len(found) + 1]


@pytest.mark.parametrize("weights", [[1], [1, -1], [0, 0], [1, np.nan], Dataset.range(2)])
def test_bad_weights_are_refused(weights):
    with pytest.raises(fl.InvalidArgumentError, match="weights"):
        Dataset.sample_from_datasets([constant(0), constant(1)], weights)


@pytest.mark.parametrize("step", [1, -1])
def test_choose_fastest_times_its_inputs_and_then_reads_one(run, tmp_path, step):
    slow, fast = Journal(tmp_path / "slow"), Journal(tmp_path / "fast")
    source = Dataset.range(50)
    inputs = [source.map(slow.passing).sleep(100_000), source.map(fast.passing)]
    dataset = run(Dataset.choose_fastest(inputs[::step], num_experiments=2))
    tried = slow.read()
    assert set(tried) == set(fast.read()) == {"0", "1"}
    assert list(dataset) == list(dataset) == list(range(50))
    assert slow.read() == tried


def test_choose_fastest_needs_one_cardinality():
    with pytest.raises(fl.InvalidArgumentError, match="cardinality"):
        Dataset.choose_fastest([Dataset.range(3), Dataset.range(4)])


SPLIT = {
    "plain": lambda ds: ds,
    "shuffled": lambda ds: ds.shuffle(),
    "unknown length": unsized,
    "shuffled beneath a filter": lambda ds: unsized(ds.shuffle()),
    "shuffled beneath batches": lambda ds: ds.shuffle().batch(7).unbatch(),
    "cached": lambda ds: ds.shuffle().cache(),
    "mixed": lambda ds: Dataset.sample_from_datasets([ds.take(300), ds.skip(300)]),
}


@pytest.mark.parametrize("before", SPLIT.values(), ids=SPLIT)
def test_splits_are_disjoint_and_the_same_in_every_epoch(run, before):
    parts = before(Dataset.range(1000)).random_split([0.7, 0.2, 0.1])
    members = [sorted(part) for part in parts]
    assert [len(each) for each in members] == [700, 200, 100]
    assert sorted(itertools.chain(*members)) == list(range(1000))
    dataset = run(parts[1].shuffle().repeat(2).with_seed(1))
    dataset.set_epoch(3)
    assert sorted(dataset) == sorted(members[1] * 2)


def test_splits_of_an_unknown_length_span_runs(run):
    batches = Dataset.range(40_000).batch(1000)
    train, test = (list(run(part)) for part in batches.unbatch().random_split([0.75, 0.25]))
    assert len(test) == 10_000
    assert sorted(train + test) == list(range(40_000))


def test_a_split_follows_its_own_seed():
    first, same, other = (
        list(Dataset.range(100).random_split([0.5, 0.5], seed)[0]) for seed in (1, 1, 2)
    )
    assert first == same
    assert set(first) != set(other)


def test_a_split_keeps_augmenting_afresh(run):
    noisy = Dataset.range(20).random_map(lambda x, rng: (x, rng.random()))
    part = run(noisy.random_split([0.5, 0.5])[0])
    first, second = dict(iter(part)), dict(iter(part))
    assert first.keys() == second.keys()
    assert not set(first.values()) & set(second.values())


def test_a_split_before_or_after_distribute_is_one_split():
    shuffled = unsized(Dataset.range(200).shuffle())
    train, test = shuffled.distribute(processes=2).random_split([0.5, 0.5])
    list(train)
    assert sorted(marked(train) + marked(test)) == list(range(200))
    assert set(test) == set(shuffled.random_split([0.5, 0.5])[1])
