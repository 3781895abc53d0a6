"""Splits made with `take` and `skip`, and bools passed as counts."""

import numpy as np
import pytest

import feedline as fl
from feedline import Dataset


def add_noise(index, rng):
    return index + rng.random()


def is_low(value):
    return value % 1 < 0.5


CHANGING_ORDERS = {
    "shuffle": lambda ds: ds.shuffle(),
    "seeded_shuffle": lambda ds: ds.shuffle(seed=1),
    "map_and_batch": lambda ds: ds.shuffle().map(abs).batch(2),
    "filter": lambda ds: ds.shuffle().filter(bool),
    "mixture": lambda ds: Dataset.sample_from_datasets([ds, ds]),
    "random_filter": lambda ds: ds.random_map(add_noise).filter(is_low),
    "ignore_errors": lambda ds: ds.map(abs).ignore_errors(),
    "shuffled_cache": lambda ds: ds.cache().shuffle(),
    "fixed_over_changing": lambda ds: ds.shuffle().shuffle(reshuffle_each_iteration=False),
    "shuffled_part": lambda ds: ds.shuffle().random_split([0.9, 0.1])[0],
    "distribute": lambda ds: ds.shuffle().distribute(),
}
FIXED_ORDERS = {
    "source": lambda ds: ds,
    "no_reshuffle": lambda ds: ds.shuffle(reshuffle_each_iteration=False),
    "cache": lambda ds: ds.shuffle().cache(),
    "materialize": lambda ds: ds.shuffle().map(abs).ignore_errors().materialize(),
    "random_map": lambda ds: ds.filter(lambda _: True).random_map(add_noise).map(int),
    "part": lambda ds: ds.shuffle().filter(lambda _: True).random_split([1.0])[0],
}


@pytest.mark.parametrize("methods", [("take", "skip"), ("skip", "take")])
@pytest.mark.parametrize("name", CHANGING_ORDERS)
def test_take_and_skip_of_changing_order_raises(name, methods):
    dataset = CHANGING_ORDERS[name](Dataset.range(100))
    getattr(dataset, methods[0])(10)
    with pytest.raises(fl.InvalidArgumentError, match="random_split"):
        getattr(dataset, methods[1])(10)


@pytest.mark.parametrize(
    ("select_first", "select_second"),
    [
        (lambda ds: ds.take(70), lambda ds: ds.skip(70).take(15)),
        (lambda ds: ds.take(70), lambda ds: ds.skip(85)),
        (lambda ds: ds.take(85).skip(70), lambda ds: ds.skip(85)),
        (lambda ds: ds.skip(70).take(15), lambda ds: ds.skip(70).skip(15)),
        (lambda ds: ds.map(abs).take(20), lambda ds: ds.random_map(add_noise).skip(20)),
        (lambda ds: ds.take(20), lambda ds: ds.batch(10).skip(2)),
    ],
)
def test_disjoint_ranges_of_one_shuffle_raise(select_first, select_second):
    shuffled = Dataset.range(100).shuffle()
    select_first(shuffled)
    with pytest.raises(fl.InvalidArgumentError, match="random_split"):
        select_second(shuffled)


@pytest.mark.parametrize(("take_count", "skip_count"), [(1, 50), (60, 40), (100, 100), (0, 0)])
def test_peek_overlap_or_empty_range_of_shuffle_is_allowed(take_count, skip_count):
    shuffled = Dataset.range(100).shuffle()
    head, tail, order = shuffled.take(take_count), shuffled.skip(skip_count), list(shuffled)
    assert (list(head), list(tail)) == (order[:take_count], order[skip_count:])


@pytest.mark.parametrize("name", FIXED_ORDERS)
def test_take_and_skip_of_fixed_order_stay_disjoint(name):
    dataset = FIXED_ORDERS[name](Dataset.range(100))
    test, train = dataset.take(10), dataset.skip(10).shuffle()
    test_elements = list(test)
    for _ in range(3):
        assert sorted([*train, *test_elements]) == list(range(100))


@pytest.mark.parametrize("name", ["no_reshuffle", "cache"])
@pytest.mark.parametrize(
    "change_keys",
    [lambda ds: ds.with_seed(1), lambda ds: Dataset.range(5).shuffle().concatenate(ds)],
)
def test_part_read_with_other_seed_than_its_sibling_raises(name, change_keys):
    dataset = FIXED_ORDERS[name](Dataset.range(100))
    train, test = change_keys(dataset.skip(10)), dataset.take(10)
    list(test)
    with pytest.raises(fl.InvalidArgumentError, match=r"another seed.*random_split"):
        list(train)


def test_parts_with_equal_seeds_stay_disjoint_in_loop_over_seeds():
    dataset = Dataset.range(100).shuffle(reshuffle_each_iteration=False)
    parts = dataset.take(70), dataset.skip(70).take(15), dataset.skip(85)
    for seed in range(3):
        train, validation, test = (part.with_seed(seed) for part in parts)
        epochs = [[*train, *validation] for _ in range(2)]
        assert sorted([*epochs[1], *test]) == list(range(100))


def test_with_seed_on_one_part_of_shuffle_with_own_seed_is_allowed():
    dataset = Dataset.range(100).random_map(add_noise).map(int).shuffle(100, 1, False)
    train, test = dataset.skip(10).shuffle().with_seed(5), dataset.take(10)
    assert sorted([*train, *test]) == list(range(100))


def test_ranges_in_nested_datasets_are_allowed(run):
    shared = Dataset.range(12).map(abs).ignore_errors()
    pages = Dataset.range(3).flat_map(lambda page: shared.skip(4 * page).take(4))
    assert list(run(pages)) == list(range(12))


@pytest.mark.parametrize("value", [True, False, np.True_, np.array(False)])
@pytest.mark.parametrize("method", ["shuffle", "repeat", "take", "skip", "shard"])
def test_bool_as_count_raises(method, value):
    arguments = (value, 0) if method == "shard" else (value,)
    with pytest.raises(fl.InvalidTypeError, match="not a bool"):
        getattr(Dataset.range(10), method)(*arguments)
