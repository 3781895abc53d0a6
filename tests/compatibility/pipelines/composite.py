"""Long chains of ops. tests/client/iterators/saved/version-1.jsonl has these case names too.

Never change a pipeline, a function name or a name within a lambda: see catalog.py.
"""

import numpy as np

import feedline as fl
from feedline import Dataset
from tests.compatibility.pipelines.case import Case


def build_odd_numbers(count):
    """Returns a dataset whose length is unknown until it is read."""
    return Dataset.range(2 * count).filter(lambda x: x % 2)


def build_shuffled_arrays():
    columns = {"x": np.arange(200.0), "name": [f"n{i}" for i in range(200)]}
    rows = Dataset.from_tensor_slices(columns).shuffle()
    return rows.random_map(lambda row, rng: row["x"] + rng.integers(9)).batch(4).with_seed(5)


def build_sharded_interleave():
    rows = build_odd_numbers(90).interleave(lambda x: iter(range(x % 7)), 4, 3)
    return rows.shard(2, 1).enumerate()


def build_zipped_repeat():
    repeated = build_odd_numbers(5).concatenate(build_odd_numbers(7).shuffle(4, seed=2)).repeat()
    return Dataset.zip(repeated, Dataset.from_sequence(list(range(999))).skip(3))


def build_bucketed_split():
    rows = build_odd_numbers(300).random_split([0.7, 0.3])[0].map(lambda x: [x] * (x % 5))
    return rows.bucket_by_sequence_length(len, [2], [3, 2], run=20)


def build_rebatched_windows():
    rows = Dataset.range(400).batch(7).rebatch([2, 3]).flat_map(list).ignore_errors()
    return rows.sliding_window_batch(3, 2).map(sum).padded_batch(2).take(90)


def build_cached_scan():
    totals = Dataset.from_generator(range, args=(200,)).scan(0, lambda total, x: (total + x, total))
    return totals.cache().filter(lambda x: x % 3).batch(1, pad_remainder=True)


def build_packed_text(weights):
    sources = [
        fl.read_text(f"{name}-*.txt")
        .filter(lambda line: len(line) % 7 > 0)
        .shuffle(100)
        .map(lambda line, sign=sign: sign * np.array(line.split(), np.int64))
        .repeat()
        for name, sign in (("web", 1), ("books", -1))
    ]
    return Dataset.sample_from_datasets(sources, weights).pack(16, eos_id=0, run=64).batch(2)


CASES = {
    "arrays": Case(build_shuffled_arrays, position=41),
    "lanes": Case(build_sharded_interleave, position=41),
    "passes": Case(build_zipped_repeat, position=41, tail_limit=40),
    "buckets": Case(build_bucketed_split, position=41),
    "regrouped": Case(build_rebatched_windows, position=41),
    "serial": Case(build_cached_scan, position=41),
    "language": Case(lambda: build_packed_text((3, 1)), position=41, tail_limit=30),
    "reweighed": Case(
        lambda: build_packed_text((1, 4)),
        position=61,
        tail_limit=30,
        build_previous=lambda: build_packed_text((3, 1)),
        previous_position=20,
    ),
}
