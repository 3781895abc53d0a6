import itertools
import random
from collections import Counter

import numpy as np
import pytest

import feedline as fl
from feedline import Dataset
from feedline_core.randomness.keys import key_of

AROUND_POWERS = [(1 << bits) + step for bits in range(9, 19) for step in (-1, 0, 1)]


def order(ds):
    return np.concatenate(list(ds.batch(1 << 16))).tolist()


def test_every_length_is_an_exact_permutation():
    for length in [*range(1, 301), *AROUND_POWERS]:
        found = order(Dataset.range(length).shuffle(seed=length))
        assert sorted(found) == list(range(length)), length


def test_a_length_too_large_for_a_table_is_shuffled():
    found = order(Dataset.range(10**15).shuffle().take(10_000))
    assert len(set(found)) == 10_000
    assert 0.45 < np.mean(found) / 10**15 < 0.55


@pytest.mark.parametrize("run", [1, 7, 64, 65, 1000])
def test_unknown_lengths_are_permuted_within_runs(run):
    found = order(Dataset.from_generator(range, args=(300,)).shuffle(run))
    assert [sorted(found[at : at + run]) for at in range(0, 300, run)] == [
        list(range(300))[at : at + run] for at in range(0, 300, run)
    ]
    assert (found == sorted(found)) == (run == 1)


def chi_square(counts):
    counts = np.asarray(counts, float)
    return ((counts - counts.mean()) ** 2 / counts.mean()).sum() / (counts.size - 1)


def test_all_orders_of_a_small_input_are_equally_likely():
    passes = Dataset.range(4).shuffle().repeat(24_000).batch(4)
    counts = Counter(tuple(each.tolist()) for each in passes)
    assert counts.keys() == set(itertools.permutations(range(4)))
    assert chi_square(list(counts.values())) < 2.2


@pytest.mark.parametrize("length", [33, 65, 100, 129])
def test_each_element_is_equally_likely_at_each_place_and_after_each_other(length):
    orders = np.reshape(order(Dataset.range(length).shuffle().repeat(4000)), (-1, length))
    places = np.bincount((orders * length + np.arange(length)).ravel())
    pairs = np.bincount((orders[:, :-1] * length + orders[:, 1:]).ravel())
    assert chi_square(places) < 1.15
    assert chi_square(pairs[pairs > 0]) < 1.15


@pytest.mark.parametrize("known", [True, False])
def test_seeds_epochs_and_passes_have_their_own_orders(known):
    source = Dataset.range(100) if known else Dataset.range(100).filter(lambda x: True)
    twice = source.shuffle().repeat(2).batch(100)
    orders = [batch.tolist() for ds in (twice, twice, twice.with_seed(1)) for batch in ds]
    orders += [order(source.shuffle(seed=seed)) for seed in (0, 1)]
    assert len(set(map(tuple, orders))) == 8
    twice.set_epoch(0)
    assert [batch.tolist() for batch in twice] == orders[:2]


def test_a_fixed_shuffle_repeats_itself():
    ds = Dataset.range(100).shuffle(reshuffle_each_iteration=False).repeat(2).batch(100)
    assert len({batch.tobytes() for _ in range(2) for batch in ds}) == 1


def test_a_repeat_beneath_is_shuffled_pass_by_pass():
    passes = Dataset.range(50).repeat().filter(lambda x: x % 2).shuffle().batch(25).take(3)
    assert [sorted(each) for each in passes] == [list(range(1, 50, 2))] * 3


def test_a_map_or_a_prefetch_changes_no_random_number():
    def noisy(ds):
        return order(ds.shuffle().random_map(lambda x, rng: x + rng.random()))

    assert noisy(Dataset.range(50)) == noisy(Dataset.range(50).map(int).prefetch())


@pytest.mark.parametrize(("files", "lines"), [(10, 30_000), (40, 3000), (1, 300_000)])
def test_files_sorted_by_class_are_mixed_in_the_first_batch(tmp_path, files, lines):
    labels = np.arange(files * lines) * 10 // (files * lines)
    for number, part in enumerate(labels.reshape(files, lines)):
        (tmp_path / f"{number:02}.txt").write_text("".join(f"{x}{'.' * 20}\n" for x in part))
    first = next(iter(fl.read_text(tmp_path / "*.txt").shuffle().batch(256)))
    counts = Counter(line[0] for line in first)
    assert len(counts) >= 7
    assert max(counts.values()) < 256 / 3


def test_the_constants_that_define_the_stream():
    """A change here changes every user's stream."""
    assert key_of("epoch", 0) == 7378576480439638243
    assert order(Dataset.range(8).shuffle()) == [6, 4, 3, 2, 0, 5, 7, 1]
    assert order(Dataset.range(1000).shuffle(seed=7).take(5)) == [713, 657, 532, 515, 892]
    found = order(Dataset.range(4).shuffle().repeat(2).with_seed(1))
    assert found == [3, 1, 2, 0, 0, 3, 2, 1]
    found = order(Dataset.range(40).filter(lambda x: x % 5 == 0).shuffle(4))
    assert found == [15, 25, 35, 30, 5, 20, 0, 10]
    found = order(Dataset.range(3).random_map(lambda _, rng: rng.integers(1000)))
    assert found == [84, 708, 940]
    found = order(Dataset.range(3).map(lambda _: random.randrange(1000)))
    assert found == [162, 185, 532]
    found = order(Dataset.range(3).map(lambda _: np.random.randint(1000)))
    assert found == [943, 768, 930]
    found = order(Dataset.sample_from_datasets([Dataset.range(4), Dataset.range(10, 14)]))
    assert found == [10, 0, 1, 11, 12, 13, 2, 3]
    found = order(Dataset.range(10).random_split([0.5, 0.5])[0])
    assert found == [4, 5, 3, 1, 6]
