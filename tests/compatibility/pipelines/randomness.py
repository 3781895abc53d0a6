"""User functions that draw random numbers, in every op that calls one.

Never change a pipeline, a function name or a name within a lambda: see catalog.py.
"""

import random
from functools import partial

import numpy as np

from feedline import Dataset
from tests.compatibility.pipelines.case import Case


def draw_pair(limit=1000):
    return random.randrange(limit), int(np.random.randint(limit))


def add_noise(x, limit=1000):
    return x, *draw_pair(limit)


def add_python_noise(x):
    return x + 1000 * random.randrange(1000)


def add_numpy_noise(x):
    return x + 1000 * np.random.randint(1000)


def add_late_noise(x):
    return add_noise(x) if x >= 50 else (x, 0, 0)


def is_sampled(x, limit=3):
    return sum(draw_pair(limit)) > 1


def generate_noise(count=40):
    for index in range(count):
        yield add_noise(index)


def accumulate_noise(total, x, limit=1000):
    return total + sum(draw_pair(limit)), (total, x)


def collate_with_noise(rows, limit=1000):
    return np.array([*rows, *draw_pair(limit)])


def build_noisy_range(start, count=6):
    return Dataset.range(start, start + count).shuffle().filter(is_sampled).map(add_noise)


def generate_from_local_rng():
    rng = np.random.default_rng(7)
    for _ in range(40):
        yield rng.integers(1000)


def build_generator_with_captured_rng():
    rng = np.random.default_rng(7)

    def generate_from_captured_rng():
        for _ in range(40):
            yield rng.integers(1000)

    return Dataset.from_generator(generate_from_captured_rng)


def build_branches():
    """Uses one function twice in a chain, and one node twice in the graph."""
    shared = Dataset.range(30).map(add_python_noise).map(add_python_noise)
    return Dataset.zip(shared, shared.map(add_numpy_noise), Dataset.range(30).map(add_python_noise))


class NoiseAdder:
    def __init__(self, limit=1000):
        self.limit = limit
        self.offset = draw_pair(limit)

    def __call__(self, x):
        return x, *self.offset, *draw_pair(self.limit)


class RandomPredicate:
    def __call__(self, x):
        return is_sampled(x)


class NoisyDataset:
    def __len__(self):
        return 40

    def __getitem__(self, index):
        return add_noise(index)


class SeededGenerator:
    def __init__(self):
        self.rng = np.random.default_rng(7)

    def __call__(self):
        for _ in range(40):
            yield self.rng.integers(1000)


def build_cases(op_name, build, functions):
    return {
        f"random_{kind}_in_{op_name}": Case(partial(build, function))
        for kind, function in functions.items()
    }


MAP_FUNCTIONS = {
    "function": add_noise,
    "lambda": lambda x: (x, random.randrange(1000), np.random.randint(1000)),
    "partial": partial(add_noise, limit=50),
    "class": NoiseAdder,
}
PREDICATES = {
    "function": is_sampled,
    "lambda": lambda x: random.random() + np.random.rand() > 0.8,
    "partial": partial(is_sampled, limit=4),
    "class": RandomPredicate,
    "instance": RandomPredicate(),
}
GENERATORS = {
    "function": generate_noise,
    "lambda": lambda: ((random.randrange(1000), np.random.randint(1000)) for _ in range(40)),
    "partial": partial(generate_noise, 30),
}
SCAN_FUNCTIONS = {
    "function": accumulate_noise,
    "lambda": lambda total, x: (total + random.randrange(9) + np.random.randint(9), (total, x)),
    "partial": partial(accumulate_noise, limit=50),
}
COLLATE_FUNCTIONS = {
    "function": collate_with_noise,
    "lambda": lambda rows: (sum(rows), random.randrange(1000), np.random.randint(1000)),
    "partial": partial(collate_with_noise, limit=50),
}
INTERLEAVE_FUNCTIONS = {
    "function": build_noisy_range,
    "lambda": lambda x: Dataset.range(4).map(lambda y: (x, y, random.random(), np.random.rand())),
    "partial": partial(build_noisy_range, count=8),
    "class": lambda x: Dataset.range(x, x + 4).map(NoiseAdder, init_args=(50,)),
    "generator": generate_noise,
    "from_generator": lambda x: Dataset.from_generator(generate_noise, args=(x,)),
}

CASES = {
    **build_cases("map", lambda fn: Dataset.range(50).map(fn), MAP_FUNCTIONS),
    **build_cases("filter", lambda fn: Dataset.range(50).filter(fn), PREDICATES),
    **build_cases("from_generator", Dataset.from_generator, GENERATORS),
    **build_cases("scan", lambda fn: Dataset.range(40).scan(0, fn), SCAN_FUNCTIONS),
    **build_cases(
        "collate_fn", lambda fn: Dataset.range(50).batch(3, collate_fn=fn), COLLATE_FUNCTIONS
    ),
    **build_cases(
        "interleave", lambda fn: Dataset.range(8).interleave(fn, 3, 2), INTERLEAVE_FUNCTIONS
    ),
    "random_class_in_from_sequence": Case(lambda: Dataset.from_sequence(NoisyDataset()).shuffle()),
    "random_class_with_init_args": Case(
        lambda: Dataset.range(40).map(NoiseAdder, init_args=(50,)).with_seed(11)
    ),
    "random_function_in_flat_map": Case(lambda: Dataset.range(8).flat_map(build_noisy_range)),
    "random_function_in_bucket": Case(
        lambda: Dataset.range(60).bucket_by_sequence_length(is_sampled, [1], [2, 3], run=25)
    ),
    "random_function_in_from_functions": Case(
        lambda: Dataset.from_functions(draw_pair, add_noise, len).take(30)
    ),
    "random_function_in_branches": Case(build_branches),
    "random_function_drawing_late": Case(lambda: Dataset.range(70).map(add_late_noise)),
    "random_function_before_repeat": Case(
        lambda: Dataset.range(12).map(add_noise).shuffle().repeat(3), position=15
    ),
    "random_function_around_cache": Case(
        lambda: Dataset.range(30).map(add_numpy_noise).cache().map(add_numpy_noise)
    ),
    "random_function_around_materialize": Case(
        lambda: Dataset.range(30).map(add_python_noise).materialize().map(add_python_noise)
    ),
    "random_function_world_size_2": Case(
        lambda: Dataset.range(60).map(add_noise).batch(4), world_size=2
    ),
    "random_map": Case(
        lambda: Dataset.range(40).random_map(
            lambda x, rng: (x, rng.integers(1000)), seed=12, num_parallel_calls=2
        )
    ),
    "generator_with_local_rng": Case(
        lambda: Dataset.from_generator(generate_from_local_rng), epoch=0
    ),
    "generator_with_captured_rng": Case(
        build_generator_with_captured_rng, epoch=0, has_reproducible_next_epoch=False
    ),
    "generator_with_rng_attribute": Case(
        lambda: Dataset.from_generator(SeededGenerator()),
        epoch=0,
        has_reproducible_next_epoch=False,
    ),
}
