"""Datasets that are distributed or rebuilt inside an epoch loop."""

import pickle

import pytest

import feedline as fl
from feedline import Dataset, repeated_epochs


def build_shuffled():
    return Dataset.range(24).shuffle()


@pytest.fixture(scope="module")
def expected_epochs():
    dataset = build_shuffled()
    return [list(dataset) for _ in range(6)]


@pytest.fixture
def count_warnings(caplog, monkeypatch):
    monkeypatch.setattr(repeated_epochs, "_read_counts", {})
    return lambda: sum("set_epoch" in message for message in caplog.messages)


def test_distribute_in_loop_gives_consecutive_epochs(cluster, expected_epochs, count_warnings):
    dataset = build_shuffled()
    assert [list(dataset.distribute(processes=2)) for _ in range(3)] == expected_epochs[:3]
    assert [list(dataset.distribute(cluster.address)) for _ in range(3)] == expected_epochs[:3]
    assert list(dataset) == expected_epochs[0]
    assert count_warnings() == 0


def test_distribute_in_loop_with_result_kept_gives_consecutive_epochs(expected_epochs):
    dataset, results = build_shuffled(), []
    for epoch in range(3):
        results.append(dataset.distribute(processes=2))
        assert list(results[-1]) == expected_epochs[epoch]


def test_distribute_after_dropped_result_gives_next_epoch(expected_epochs):
    dataset = build_shuffled()
    first = list(dataset.distribute(processes=2))
    second = list(dataset.distribute(processes=2))
    assert [first, second] == expected_epochs[:2]


def test_distribute_in_loop_that_breaks_gives_consecutive_epochs(expected_epochs):
    dataset = build_shuffled()
    first_elements = [next(iter(dataset.distribute(processes=2))) for _ in range(4)]
    assert first_elements == [epoch[0] for epoch in expected_epochs[:4]]


def test_distribute_in_loop_follows_set_epoch(expected_epochs):
    dataset = build_shuffled()
    for epoch in (3, 3, 0):
        dataset.set_epoch(epoch)
        assert list(dataset.distribute(processes=2)) == expected_epochs[epoch]
    dataset.set_epoch(4)
    assert [list(dataset.distribute(processes=2)) for _ in range(2)] == expected_epochs[4:]


def test_distribute_in_loop_continues_after_resumed_epoch(expected_epochs):
    saved = build_shuffled()
    saved.set_epoch(2)
    state, dataset, epochs = iter(saved).state_dict(), build_shuffled(), []
    for _ in range(2):
        iterator = iter(dataset.distribute(processes=2))
        if not epochs:
            iterator.load_state_dict(state)
        epochs.append(list(iterator))
    assert epochs == expected_epochs[2:4]


def test_kept_distribute_results_count_separately(expected_epochs):
    dataset = build_shuffled()
    first, second = (dataset.distribute(processes=2) for _ in range(2))
    assert [list(first), list(first), list(second)] == [*expected_epochs[:2], expected_epochs[0]]
    assert list(dataset.distribute(processes=2)) == expected_epochs[0]


def test_distribute_for_each_rank_in_loop_gives_equal_epochs():
    dataset = build_shuffled().batch(4)
    epochs = [
        [iter(dataset.distribute(rank=rank, world_size=2)).epoch for rank in range(2)]
        for _ in range(2)
    ]
    assert epochs == [[0, 0], [1, 1]]


def test_dataset_pickles_after_distribute(expected_epochs):
    dataset = build_shuffled()
    dataset.distribute()
    assert list(pickle.loads(pickle.dumps(dataset))) == expected_epochs[0]


REBUILT_PIPELINES = {
    "shuffle": lambda ds: ds.shuffle().batch(8),
    "random_map": lambda ds: ds.random_map(lambda index, rng: rng.random()),
    "mixture": lambda ds: Dataset.sample_from_datasets([ds, ds]),
    "distribute": lambda ds: ds.shuffle().map(abs).distribute(processes=2),
    "new_source": lambda _: Dataset.from_tensor_slices(list(range(24))).shuffle(),
}


@pytest.mark.parametrize("build", REBUILT_PIPELINES.values(), ids=REBUILT_PIPELINES)
def test_rebuilt_random_pipeline_logs_once(build, count_warnings):
    source, counts = Dataset.range(24), []
    for _ in range(3):
        list(build(source))
        counts.append(count_warnings())
    assert counts == [0, 1, 1]


def build_with_epoch(epoch):
    dataset = build_shuffled()
    dataset.set_epoch(epoch)
    return dataset


def resume_shuffled(_):
    iterator = iter(build_shuffled())
    iterator.load_state_dict(iter(build_shuffled()).state_dict())
    return iterator


def read_nested(index):
    return sum(build_shuffled())


QUIET_PIPELINES = {
    "set_epoch": lambda _: build_with_epoch(0),
    "resume": resume_shuffled,
    "no_random_op": lambda _: Dataset.range(24).map(abs),
    "fixed_shuffle": lambda _: Dataset.range(24).shuffle(reshuffle_each_iteration=False),
    "cached_shuffle": lambda _: build_shuffled().cache(),
    "own_seed": lambda index: Dataset.range(24).shuffle(seed=index),
    "with_seed": lambda index: build_shuffled().with_seed(index),
    "rank": lambda index: build_shuffled().batch(4).distribute(rank=index, world_size=2),
    "nested": lambda _: Dataset.range(3).flat_map(lambda _: build_shuffled()),
    "read_in_function": lambda _: Dataset.range(3).map(read_nested).map(read_nested, 2),
    "local_then_distributed": lambda index: (
        build_shuffled().distribute(processes=2) if index else build_shuffled()
    ),
}


@pytest.mark.parametrize("build", QUIET_PIPELINES.values(), ids=QUIET_PIPELINES)
def test_pipeline_that_repeats_no_epoch_by_accident_logs_nothing(build, count_warnings):
    for index in range(2):
        assert list(build(index))
    assert count_warnings() == 0


def test_rebuilt_reader_of_other_files_logs_nothing(tmp_path, count_warnings):
    for name in ("train.txt", "test.txt"):
        (tmp_path / name).write_text("a\nb\n")
        assert len(list(fl.read_text(str(tmp_path / name)).shuffle())) == 2
    assert count_warnings() == 0


def test_ops_after_distribute_in_loop_give_new_epochs():
    ds = Dataset.range(20).shuffle()
    epochs = [list(ds.distribute(processes=1).map(int).prefetch()) for _ in range(3)]
    assert epochs == [list(ds) for _ in range(3)]
