"""Epochs, seeds, and the global generators."""

import pickle
import random

import numpy as np
import pytest

import feedline as fl

Dataset = fl.Dataset


def noise(count=20, seed=None):
    return Dataset.range(count).random_map(lambda x, rng: rng.random(), seed)


def test_each_iterator_starts_the_next_epoch(run):
    dataset = run(noise())
    iterators = [iter(dataset) for _ in range(3)]
    assert [each.epoch for each in iterators] == [0, 1, 2]
    epochs = [list(each) for each in iterators]
    assert len(set(np.ravel(epochs))) == 60
    here = noise()
    here.set_epoch(2)
    assert list(here) == epochs[2]


def test_after_set_epoch_only_a_finished_iterator_moves_on(run):
    dataset = run(noise())
    dataset.set_epoch(5)
    with iter(dataset) as peek:
        first = next(peek)
    next(iter(dataset))
    elements = list(whole := iter(dataset))
    assert (whole.epoch, elements[0]) == (5, first)
    assert [iter(dataset).epoch for _ in range(2)] == [6, 6]


def test_each_pass_has_new_numbers(run):
    assert len(set(run(noise().repeat(2).repeat(2)))) == 80


def test_the_seed_is_0_until_it_is_set(run):
    assert list(run(noise())) == list(noise().with_seed(0))
    assert list(run(noise().with_seed(1))) == list(run(noise()).with_seed(1))
    assert not set(run(noise().with_seed(1))) & set(noise())


def test_with_seed_reaches_the_ops_after_it(run):
    after = Dataset.range(20).with_seed(1).random_map(lambda x, rng: rng.random())
    assert list(run(after)) == list(noise().with_seed(1))


def test_an_ops_own_seed_outranks_the_datasets(run):
    assert list(run(noise(seed=3).with_seed(1))) == list(noise(seed=3))


def test_with_seed_reaches_beneath_a_cache_but_not_a_materialize(run):
    cached = noise().cache()
    assert list(run(cached.with_seed(1))) == list(noise().with_seed(1))
    assert list(run(cached)) == list(noise())
    assert list(run(noise().materialize().with_seed(1))) == list(noise())


def test_branches_are_independent_unless_given_one_seed(run):
    assert all(a != b for a, b in run(Dataset.zip(noise(), noise())))
    assert all(a == b for a, b in run(Dataset.zip(noise(seed=3), noise(seed=3))))
    assert len(set(run(noise().concatenate(noise())))) == 40


def test_cached_branches_are_independent(run):
    assert all(a != b for a, b in run(Dataset.zip(noise().cache(), noise().cache())))
    assert all(a != b for a, b in run(Dataset.zip(noise().materialize(), noise())))


def test_ops_in_a_row_are_independent_even_with_one_seed(run):
    assert all(run(noise(seed=3).random_map(lambda x, rng: x != rng.random(), 3)))


def test_the_copies_of_an_element_get_numbers_of_their_own(run):
    copies = Dataset.range(5).flat_map(lambda x: [x] * 4)
    assert len(set(run(copies.random_map(lambda x, rng: rng.random())))) == 20
    assert len(set(run(Dataset.range(5).flat_map(lambda _: noise(4))))) == 20


def test_threads_do_not_change_the_numbers(run):
    threaded = Dataset.range(100).random_map(lambda x, rng: rng.random(), num_parallel_calls=4)
    assert list(run(threaded)) == list(noise(100))


def test_rng_can_spawn_generators(run):
    def spawning():
        return Dataset.range(20).random_map(lambda x, rng: rng.spawn(1)[0].random())

    found = list(run(spawning()))
    assert len(set(found)) == 20
    assert found == list(spawning())


def draw(*_):
    return random.random() + np.random.normal()


class Drawing:
    def __len__(self):
        return 200

    def __getitem__(self, index):
        return draw()


class DrawsWhenBuilt:
    def __init__(self):
        self.offset = draw()

    def __call__(self, x):
        return x + self.offset


GLOBAL = {
    "map": lambda: Dataset.range(200).map(draw),
    "two maps": lambda: Dataset.range(200).map(draw).map(lambda x: x + draw()),
    "filter": lambda: Dataset.range(200).filter(lambda _: draw() > 0.5),
    "flat_map": lambda: Dataset.range(3).flat_map(lambda _: map(draw, range(100))),
    "interleave": lambda: Dataset.range(4).interleave(lambda _: Dataset.range(50).map(draw), 2),
    "from_sequence": lambda: Dataset.from_sequence(Drawing()),
    "from_generator": lambda: Dataset.from_generator(lambda: map(draw, range(200))),
    "scan": lambda: Dataset.range(200).scan(0, lambda state, x: (state, draw())),
    "collate_fn": lambda: Dataset.range(200).batch(4, collate_fn=draw),
    "prefetch": lambda: Dataset.range(200).map(draw).prefetch(),
    # What has been seen of a function is kept with its code, so these two share none.
    "rarely": lambda: Dataset.range(3000).map(lambda x: draw() if x == 2900 else x),
    "rarely, with prefetch": lambda: (
        Dataset.range(3000).map(lambda x: draw() if x == 2900 else x).prefetch()
    ),
    "in a later input, with prefetch": lambda: (
        Dataset.range(100).map(float).concatenate(Dataset.range(100).map(draw)).prefetch()
    ),
}


def global_states():
    return pickle.dumps((random.getstate(), np.random.get_state()))


@pytest.mark.parametrize("build", GLOBAL.values(), ids=GLOBAL)
def test_global_generators_are_seeded_and_the_trainers_untouched(run, build):
    expected = list(build())
    random.seed()
    np.random.seed()
    before, dataset = global_states(), run(build())
    assert list(dataset) == expected
    assert list(dataset) != expected
    assert len(set(expected)) == len(expected)
    assert global_states() == before


def test_global_generators_follow_the_seed(run):
    assert not set(run(GLOBAL["map"]().with_seed(1))) & set(GLOBAL["map"]())


def test_a_constructor_draws_the_same_in_every_process(run):
    before = global_states()
    found = list(run(Dataset.range(500).map(DrawsWhenBuilt)))
    assert found == list(Dataset.range(500).map(DrawsWhenBuilt))
    assert global_states() == before


@pytest.mark.parametrize("prefetch", [0, 4])
def test_the_trainer_draws_between_reads_as_if_alone(run, prefetch):
    random.seed(1)
    np.random.seed(1)
    alone = [draw() for _ in range(200)]
    random.seed(1)
    np.random.seed(1)
    steps = [(x, draw()) for x in run(Dataset.range(200).map(draw).prefetch(prefetch))]
    assert [own for _, own in steps] == alone
    assert [x for x, _ in steps] == list(Dataset.range(200).map(draw))


@pytest.mark.parametrize("threads", [None, 2])
def test_a_lazy_result_keeps_its_own_generator(run, threads):
    def views(x, rng):
        yield from (rng.random(), rng.random())

    lazy = Dataset.range(200).random_map(views, num_parallel_calls=threads).map(list)
    eager = Dataset.range(200).random_map(lambda x, rng: list(views(x, rng)))
    assert list(run(lazy)) == list(eager)
