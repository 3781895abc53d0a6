"""`random_split` when an element fails in one read and not in another."""

import json
import logging

import numpy as np
import pytest

import feedline as fl
from feedline import Dataset
from feedline_core.checkpoints.state import _checksum
from feedline_core.randomness.keys import as_keys
from feedline_core.randomness.permutation import invert_permutation, permute

SIZE = 400
FAILING_INDEX = 3


@pytest.fixture(autouse=True)
def silence_skip_warnings(caplog):
    caplog.set_level(logging.ERROR, "feedline")


class FlakyLoader:
    """Raises for `FAILING_INDEX`, in any process, while its marker file exists."""

    def __init__(self, marker_path):
        self.marker_path = marker_path

    def start_failing(self):
        self.marker_path.touch()

    def __call__(self, index):
        if int(index) == FAILING_INDEX and self.marker_path.exists():
            raise TimeoutError("transient storage error")
        return int(index)


@pytest.fixture
def load(tmp_path):
    return FlakyLoader(tmp_path / "failing")


def build_skipping(load, size=SIZE):
    return Dataset.range(size).map(load).ignore_errors()


def build_reader(load):
    path = load.marker_path.with_name("numbers.txt")
    if not path.exists():
        path.write_text("".join(f"{index}\n" for index in range(SIZE)))
    return fl.read_text(str(path)).map(load).ignore_errors()


def duplicate(index):
    return [index, index + SIZE]


def is_kept(index):
    return index % 7 != 0


STABLE_INPUTS = {
    "map": build_skipping,
    "max_errors": lambda load: Dataset.range(SIZE).map(load).ignore_errors(5),
    "reader": build_reader,
    "generator": lambda load: Dataset.from_generator(range, args=(SIZE,)).map(load).ignore_errors(),
    "from_sequence": lambda load: Dataset.from_sequence(range(SIZE)).map(load).ignore_errors(),
    "filter_after": lambda load: build_skipping(load).filter(is_kept),
    "filter_between": lambda load: Dataset.range(SIZE).map(load).filter(is_kept).ignore_errors(),
    "failing_predicate": lambda load: (
        Dataset.range(SIZE).filter(lambda index: load(index) % 3).ignore_errors()
    ),
    "shuffles": lambda load: (
        Dataset.range(SIZE).shuffle().map(load).ignore_errors().shuffle().filter(is_kept).shuffle()
    ),
    "flat_map_after": lambda load: build_skipping(load).flat_map(duplicate),
    "failing_flat_map": lambda load: (
        Dataset.range(SIZE).flat_map(lambda index: duplicate(load(index))).ignore_errors()
    ),
    "failing_nested_map": lambda load: (
        Dataset.range(0, SIZE, 100)
        .interleave(lambda start: Dataset.range(start, start + 100).map(load))
        .ignore_errors()
    ),
    "concatenate": lambda load: build_skipping(load).concatenate(Dataset.range(SIZE, 2 * SIZE)),
    "mixture": lambda load: Dataset.sample_from_datasets(
        [build_skipping(load), Dataset.range(SIZE, 2 * SIZE)]
    ),
    "skip": lambda load: build_skipping(load).skip(1),
    "cache": lambda load: build_skipping(load).cache(),
    "cache_before": lambda load: Dataset.range(SIZE).map(load).cache().ignore_errors(),
    "materialize": lambda load: build_skipping(load).materialize(),
    "materialized_reader": lambda load: build_reader(load).materialize().shuffle(),
    "part": lambda load: build_skipping(load).random_split([0.8, 0.2])[0],
    "materialized_part": lambda load: (
        build_skipping(load).materialize().random_split([0.8, 0.2])[0]
    ),
    "distribute_before": lambda load: (
        Dataset.range(SIZE).map(load).distribute(processes=2).ignore_errors()
    ),
}


@pytest.mark.parametrize("name", STABLE_INPUTS)
def test_split_with_transient_error_keeps_other_members(run, load, name):
    def read_parts(place):
        parts = STABLE_INPUTS[name](load).random_split([0.75, 0.25])
        return [sorted(place(part)) for part in parts]

    all_elements = sorted(STABLE_INPUTS[name](load))
    train, test = read_parts(lambda part: part)
    assert sorted(train + test) == all_elements
    assert len(test) == pytest.approx(len(all_elements) / 4, rel=0.25)
    load.start_failing()
    remaining = set(STABLE_INPUTS[name](load))
    expected = [[index for index in part if index in remaining] for part in (train, test)]
    assert FAILING_INDEX not in remaining
    assert read_parts((lambda part: part) if name == "distribute_before" else run) == expected


def test_split_before_ignore_errors_keeps_other_members(run, load):
    parts = [part.ignore_errors() for part in Dataset.range(SIZE).map(load).random_split([0.5] * 2)]
    expected = [set(part) - {FAILING_INDEX} for part in parts]
    load.start_failing()
    assert [set(run(part)) for part in parts] == expected


@pytest.mark.parametrize("size", [10, SIZE, 20_000])
@pytest.mark.parametrize("store", [Dataset.prefetch, Dataset.cache, Dataset.materialize])
def test_split_without_errors_has_the_members_of_a_positional_split(size, store):
    stored = store(Dataset.range(size).map(abs).ignore_errors())
    positional = store(Dataset.range(size).filter(lambda _: True))
    _, test = stored.random_split([0.9, 0.1], seed=4)
    assert sorted(test) == sorted(positional.random_split([0.9, 0.1], seed=4)[1])


def test_moved_split_without_errors_has_the_stream_of_a_positional_split(run):
    def build(stage):
        noisy = Dataset.range(50).random_map(lambda index, rng: index + rng.random())
        part = stage(noisy).random_split([0.5, 0.5])[0]
        return run(part.random_map(lambda value, rng: (value, rng.random())))

    moved, positional = build(Dataset.ignore_errors), build(lambda ds: ds.filter(lambda _: True))
    assert [list(moved), list(moved)] == [list(positional), list(positional)]


def test_part_of_materialized_dataset_has_length_and_indexing(run, load, journal):
    load.start_failing()
    stored = build_skipping(load).map(journal.passing).flat_map(duplicate).materialize()
    parts = [run(part.shuffle()) for part in stored.random_split([0.75, 0.25])]
    lengths = [len(part) for part in parts]
    assert sum(lengths) == 2 * (SIZE - 1)
    for part, length in zip(parts, lengths, strict=True):
        elements = list(part)
        assert (len(elements), elements[-1]) == (length, part[-1])
    assert len(journal.read()) == SIZE - 1


def generate_loaded(load):
    for index in range(SIZE):
        yield load(index)


def interleave_nested(load, build_nested):
    return Dataset.range(0, SIZE, 100).interleave(
        lambda start: build_nested(Dataset.range(start, start + 100).map(load))
    )


UNSTABLE_INPUTS = {
    "filter": lambda load: Dataset.range(SIZE).map(load).filter(is_kept),
    "predicate": lambda load: Dataset.range(SIZE).filter(load),
    "flat_map": lambda load: Dataset.range(SIZE).flat_map(lambda index: duplicate(load(index))),
    "generator": lambda load: Dataset.from_generator(lambda: generate_loaded(load)),
    "batch": lambda load: build_skipping(load).batch(4).map(tuple),
    "unbatch": lambda load: build_skipping(load).batch(4).unbatch(),
    "zip": lambda load: Dataset.zip(build_skipping(load), Dataset.counter()),
    "nested_ignore_errors": lambda load: interleave_nested(load, Dataset.ignore_errors),
    "nested_filter": lambda load: interleave_nested(
        load, lambda nested: nested.filter(is_kept)
    ).ignore_errors(),
}


@pytest.mark.parametrize("name", UNSTABLE_INPUTS)
def test_split_whose_members_would_move_raises_at_the_error(run, load, name):
    parts = UNSTABLE_INPUTS[name](load).random_split([0.75, 0.25])
    parts = [run(part.ignore_errors()) for part in parts]
    assert sorted([*parts[0], *parts[1]]) == sorted(UNSTABLE_INPUTS[name](load))
    load.start_failing()
    for part in parts:
        with pytest.raises(fl.NondeterminismError, match=r"(?s)TimeoutError.*random_split"):
            list(part)


def test_split_over_nested_map_error_keeps_other_members(run, load):
    parts = interleave_nested(load, lambda nested: nested).random_split([0.5, 0.5])
    expected = [set(part) - {FAILING_INDEX} for part in parts]
    load.start_failing()
    assert [set(run(part.ignore_errors())) for part in parts] == expected


def test_split_over_bad_records_before_batch_does_not_raise(run, tmp_path):
    path = tmp_path / "rows.jsonl"
    path.write_text('{"x": 1}\n{"x": 2}\nnot json\n{"x": 3}\n{"x": 4}\n')
    batches = fl.read_jsonl(str(path)).ignore_errors().batch(2)
    parts = [run(part) for part in batches.random_split([0.5, 0.5])]
    assert sorted(batch["x"].tolist() for part in parts for batch in part) == [[1, 2], [3, 4]]


@pytest.mark.parametrize("name", ["map", "flat_map_after", "cache", "materialize"])
def test_split_of_registered_dataset_has_the_same_members(cluster, load, name):
    expected = set(STABLE_INPUTS[name](load).random_split([0.5, 0.5])[0])
    expected -= set(duplicate(FAILING_INDEX))
    load.start_failing()
    dataset_id = fl.register_dataset(cluster.address, STABLE_INPUTS[name](load))
    part, _ = fl.from_dataset_id(cluster.address, dataset_id).random_split([0.5, 0.5])
    assert set(part) == expected


def create_version_1_state(dataset):
    state = json.loads(json.dumps(iter(dataset).state_dict())) | {"stream_version": 1}
    return state | {"checksum": _checksum(state)}


def test_version_1_state_on_filled_materialized_part_has_positional_members(run, load):
    load.start_failing()
    remaining = Dataset.range(SIZE).filter(lambda index: index != FAILING_INDEX)
    for index, part in enumerate(build_skipping(load).random_split([0.5, 0.5])):
        stored = part.materialize()
        assert len(stored) in (SIZE // 2 - 1, SIZE // 2)
        iterator = iter(run(stored))
        iterator.load_state_dict(create_version_1_state(stored))
        assert list(iterator) == list(remaining.random_split([0.5, 0.5])[index])


def test_version_1_state_on_registered_replanned_split_raises(cluster, load):
    part, _ = build_skipping(load).random_split([0.5, 0.5])
    state = create_version_1_state(part)
    iterator = iter(fl.from_dataset_id(cluster.address, fl.register_dataset(cluster.address, part)))
    with pytest.raises(fl.CheckpointError, match="registered under version 2"):
        iterator.load_state_dict(state)
        next(iterator)


@pytest.mark.parametrize("length", [1, 2, 64, 65, 1000, 16_384, 70_001])
def test_invert_permutation_undoes_permute(length):
    positions, key = np.arange(length), as_keys(length)
    images = permute(positions, length, key)
    np.testing.assert_array_equal(invert_permutation(images, length, key), positions)
