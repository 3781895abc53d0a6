"""Ways to divide a dataset into training and validation sets.

Never change a pipeline, a function name or a name within a lambda: see catalog.py.
"""

import functools

import feedline as fl
from feedline import Dataset
from tests.compatibility.pipelines.case import Case
from tests.compatibility.pipelines.composite import build_odd_numbers
from tests.compatibility.pipelines.ops import fail_on_multiples_of_5


def build_without_errors():
    return Dataset.range(90).map(fail_on_multiples_of_5).ignore_errors()


def build_split(build_input, split_index):
    return build_input().random_split([0.6, 0.4], seed=9)[split_index]


SPLIT_INPUTS = {
    "known_length": lambda: Dataset.range(60),
    "shuffle_random_map": lambda: (
        Dataset.range(60).shuffle().random_map(lambda x, rng: (x, rng.integers(1000)))
    ),
    "reader": lambda: fl.read_text("small-*.txt"),
    "ignore_errors": build_without_errors,
    "ignore_errors_filter": lambda: build_without_errors().filter(lambda x: x % 3),
    "ignore_errors_flat_map": lambda: build_without_errors().flat_map(lambda x: [x, -x]),
    "ignore_errors_materialize": lambda: build_without_errors().materialize(),
    "filter_ignore_errors": lambda: (
        Dataset.range(90).map(fail_on_multiples_of_5).filter(lambda x: x % 3).ignore_errors()
    ),
    "flat_map_ignore_errors": lambda: (
        Dataset.range(90).map(fail_on_multiples_of_5).flat_map(lambda x: [x, -x]).ignore_errors()
    ),
    "materialize_ignore_errors": lambda: (
        Dataset.range(90).map(fail_on_multiples_of_5).materialize().ignore_errors()
    ),
}

CASES = {
    f"random_split_{split_index}_of_{name}": Case(
        functools.partial(build_split, build, split_index)
    )
    for name, build in SPLIT_INPUTS.items()
    for split_index in range(2)
} | {
    "seeded_shuffle_take": Case(lambda: Dataset.range(60).shuffle(seed=1).take(40)),
    "seeded_shuffle_skip": Case(lambda: Dataset.range(60).shuffle(seed=1).skip(40)),
    "seeded_shuffle_take_unknown_length": Case(
        lambda: build_odd_numbers(60).shuffle(seed=1).take(40)
    ),
    "seeded_shuffle_skip_unknown_length": Case(
        lambda: build_odd_numbers(60).shuffle(seed=1).skip(40)
    ),
}
