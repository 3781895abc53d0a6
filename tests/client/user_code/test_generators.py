"""Every generator that a function draws from is seeded."""

import functools
import pickle
import random
import threading

import cv2
import numpy as np
import pytest

import feedline as fl
from feedline import Dataset

MODULE_RNG = np.random.default_rng()


def draw_from_module(*_):
    return MODULE_RNG.random()


class Noise:
    __slots__ = ("generators",)

    def __init__(self, *generators):
        self.generators = {"noise": list(generators)}

    def __call__(self, *_):
        return sum(each.random() for each in self.generators["noise"])


class LazyNoise:
    rng = None

    def __call__(self, *_):
        self.rng = self.rng or np.random.default_rng()
        return self.rng.random()


def build_cached_draw():
    get_rng = functools.cache(lambda: np.random.default_rng())
    return lambda *_: get_rng().random()


def build_closure(draw):
    return lambda *_: draw()


FUNCTIONS = {
    "Generator": lambda: Noise(np.random.default_rng()),
    "RandomState": lambda: Noise(np.random.RandomState()),
    "Random": lambda: Noise(random.Random()),
    "module": lambda: draw_from_module,
    "partial": lambda: functools.partial(lambda *_, rng: rng.random(), rng=random.Random()),
    "spawn": lambda: lambda *_, rng=np.random.default_rng(): rng.spawn(1)[0].random(),  # noqa: B008
    "cached": build_cached_draw,
    "bound method": lambda: build_closure(np.random.default_rng().random),
    "imported from random": lambda: build_closure(random.random),
    "imported from numpy": lambda: build_closure(np.random.uniform),
    "OpenCV": lambda: lambda *_: cv2.randu(np.zeros(1), 0, 1).item(),
}
PIPELINES = {
    "map": lambda draw: Dataset.range(100).map(draw),
    "threads": lambda draw: Dataset.range(100).map(draw, num_parallel_calls=4),
    "prefetch": lambda draw: Dataset.range(100).map(draw).prefetch(),
    "flat_map": lambda draw: Dataset.range(4).flat_map(lambda _: map(draw, range(25))),
    "nested": lambda draw: Dataset.range(4).interleave(lambda _: Dataset.range(25).map(draw), 2),
    "generator": lambda draw: Dataset.from_generator(lambda: map(draw, range(50))).repeat(2),
    "arguments": lambda draw: Dataset.from_generator(map, args=(draw, range(100))),
    "scan": lambda draw: Dataset.range(100).scan(0, lambda state, _: (state, draw())),
}
CASES = [
    *((function, "map") for function in FUNCTIONS),
    *((function, op) for function in ("Generator", "OpenCV") for op in PIPELINES if op != "map"),
    ("imported from numpy", "threads"),
]


@pytest.mark.parametrize(("function_name", "pipeline_name"), CASES)
def test_draws_are_distinct_equal_everywhere_and_resumable(
    distribute, function_name, pipeline_name
):
    def build():
        return PIPELINES[pipeline_name](FUNCTIONS[function_name]())

    local, ds = build(), distribute(build())
    expected = [list(local), list(local)]
    assert len({*expected[0], *expected[1]}) == 200
    assert list(ds) == expected[0]
    iterator, resumed = iter(ds), iter(distribute(build()))
    assert [next(iterator) for _ in range(60)] == expected[1][:60]
    resumed.load_state_dict(iterator.state_dict())
    assert list(resumed) == expected[1][60:]


def test_generator_made_on_first_use_is_seeded(distribute):
    expected = list(Dataset.range(100).map(LazyNoise()))
    assert len(set(expected)) == 100
    assert list(distribute(Dataset.range(100).map(LazyNoise()))) == expected


def test_generators_draw_alike_only_if_seeded_alike(distribute):
    image, mask, other = map(np.random.default_rng, (1, 1, 2))
    ds = Dataset.range(50).map(lambda _: (image.random(), mask.random(), other.random()))
    assert all(first == second != third for first, second, third in distribute(ds))


def test_trainers_generator_is_left_as_it_was(distribute):
    rng = np.random.default_rng(0)
    state = pickle.dumps(rng.bit_generator.state)
    list(distribute(Dataset.range(50).map(Noise(rng))))
    list(distribute(Dataset.from_generator(lambda: rng.permutation(50))))
    assert pickle.dumps(rng.bit_generator.state) == state


def test_constructor_draws_the_same_from_its_arguments(distribute):
    class Offset:
        def __init__(self, rng):
            self.offset = rng.random()

        def __call__(self, _):
            return self.offset

    def build():
        return Dataset.range(200).map(Offset, init_args=(np.random.default_rng(),))

    assert len({*build(), *distribute(build())}) == 1


def test_rare_draw_in_threads_is_exact_and_keeps_the_threads():
    def load_sample(x):
        return random.random() if x == 3 else threading.current_thread() is threading.main_thread()

    expected = list(Dataset.range(4).map(load_sample))[3]
    rows = list(Dataset.range(5000).map(load_sample, num_parallel_calls=4))
    assert (rows[3], rows[-1]) == (expected, False)


def test_too_many_generators_are_refused():
    function = Noise(*map(random.Random, range(2000)))
    with pytest.raises(fl.InvalidArgumentError, match=r"2000 random generators.*random_map"):
        list(Dataset.range(1).map(function))


def test_renamed_functions_resume_the_same_stream(distribute):
    def augment(_):
        return random.random()

    def augment_v2(_):
        return random.random()

    def build(function):
        nested = Dataset.range(3).flat_map(lambda _: Dataset.range(2).map(function))
        return distribute(Dataset.zip(Dataset.range(6).map(function), nested))

    original, renamed = build(augment), build(augment_v2)
    iterator, resumed = iter(original), iter(renamed)
    next(iterator)
    resumed.load_state_dict(iterator.state_dict())
    assert [list(resumed), list(renamed)] == [list(iterator), list(original)]
