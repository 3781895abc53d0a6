"""User code that recorded graphs ship as source. Workers cannot import it in any other way."""

import collections
import dataclasses
import random

import numpy as np

import feedline as fl

SCALE = 1  # The recorder changes it after the import.

Pair = collections.namedtuple("Pair", ["first", "second"])


@dataclasses.dataclass
class Sample:
    index: int


class Settings:
    offset = 0  # The recorder changes it after the import.


class Adder:
    def __init__(self, amount):
        self.amount = amount

    def __call__(self, x):
        return x + self.amount


class SquareDataset:
    def __len__(self):
        return 12

    def __getitem__(self, index):
        return index**2


def apply_settings(x):
    return x * SCALE + Settings.offset


def add_noise(x):
    return x, random.randrange(1000), np.random.randint(1000)


def add_rng_noise(x, rng):
    return x + 1000 * rng.integers(1000)


def is_odd(x):
    return x % 2 == 1


def fail_on_multiples_of_5(x):
    if x % 5 == 0:
        raise ValueError(f"x={x} is a multiple of 5.")
    return x


def create_tokens(x):
    return np.arange(x, x + 1 + x * 5 % 7, dtype=np.int32)


def create_token_dict(x):
    tokens = create_tokens(x)
    return {"input_ids": tokens, "attention_mask": np.ones_like(tokens), "labels": tokens + 100}


def accumulate_total(total, x):
    return total + x, total


def pop_or_stop(items):
    if not items:
        raise StopIteration
    return items.pop()


def batch_window(window):
    return window.batch(100)


def batch_group(key, window):
    return window.batch(100)


def build_range(stop):
    return fl.Dataset.range(stop)


def build_objects(x):
    return fl.Dataset.from_sequence([Sample(x), Sample(-x)])


def create_lambda():
    return lambda x: 3 * x + 1
