"""The conformance table. An op joins the suite with one line.

Each case turns a stream of whole numbers into another, so that cases can be chained at random.
`expected` does the same to a list. A case without one is random, and has to agree with the
in-process stream; the tests of that op say what that stream must be.
"""

import itertools
import random
import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import feedline as fl
from feedline import Dataset
from tests.core.conformance import reference as ref


class Case(NamedTuple):
    build: Callable
    expected: Callable | None = None


def code(*parts):
    """One number for any nest of numbers, which changes if they or their order do."""
    return zlib.crc32(repr(_plain(parts)).encode()) % 1000


def _plain(value):
    value = value.tolist() if hasattr(value, "tolist") else value
    return [_plain(each) for each in value] if isinstance(value, list | tuple) else value


def codes(values):
    return [code(each) for each in values]


def spread(x):
    return [int(x) + at for at in range(x % 4)]


def spreads(xs):
    return [spread(x) for x in xs]


def array(x):
    return np.array(spread(x), np.int64)


def keep(x):
    return x % 3 > 0


def fragile(x):
    return 1000 // int(x % 5) + x


def mended(xs):
    return [fragile(x) for x in xs if x % 5]


def evens(xs):
    return [x for x in xs if x % 2 == 0]


def even(ds):
    return ds.filter(lambda x: x % 2 == 0)


def choices(count):
    return Dataset.range(count).map(lambda at: at * at // 3 % 2)


CHOICES = [at * at // 3 % 2 for at in range(40)]

# fmt: off
SOURCES = {
    "range": Case(lambda n: Dataset.range(3, 3 + 2 * n, 2), lambda n: list(range(3, 3 + 2 * n, 2))),
    "counter": Case(lambda n: Dataset.counter(5).take(n), lambda n: list(range(5, 5 + n))),
    "from_tensors": Case(lambda n: Dataset.from_tensors(7).repeat(n), lambda n: [7] * n),
    "from_tensor_slices": Case(lambda n: Dataset.from_tensor_slices(np.arange(n) * 7), lambda n: list(range(0, 7 * n, 7))),
    "from_sequence": Case(lambda n: Dataset.from_sequence(list(range(n))), lambda n: list(range(n))),
    "from_generator": Case(lambda n: Dataset.from_generator(range, args=(n,)), lambda n: list(range(n))),
    "from_functions": Case(lambda n: Dataset.from_functions(lambda: iter(range(n)), next, id), lambda n: list(range(n))),
}

OPS = {
    "map": Case(lambda ds: ds.map(code), codes),
    "map with threads": Case(lambda ds: ds.map(code, 2).with_thread_pool(fl.ThreadPool(2)), codes),
    "random_map": Case(lambda ds: ds.random_map(lambda x, rng: x + rng.integers(100))),
    "map with global generators": Case(lambda ds: ds.map(lambda x: x + random.randrange(9) + np.random.randint(9))),
    "map that raises": Case(lambda ds: ds.map(fragile)),
    "filter": Case(lambda ds: ds.filter(keep), lambda xs: list(filter(keep, xs))),
    "flat_map of lists": Case(lambda ds: ds.flat_map(spread), lambda xs: ref.flat(spreads(xs))),
    "flat_map of iterators": Case(lambda ds: ds.flat_map(lambda x: iter(spread(x))), lambda xs: ref.flat(spreads(xs))),
    "flat_map that draws": Case(lambda ds: ds.flat_map(lambda x: (random.randrange(99) for _ in spread(x)))),
    "flat_map of datasets": Case(lambda ds: ds.flat_map(lambda x: Dataset.range(x, x + x % 4)), lambda xs: ref.flat(spreads(xs))),
    "interleave": Case(lambda ds: ds.interleave(lambda x: iter(spread(x)), 3, 2), lambda xs: ref.interleave(spreads(xs), 3, 2)),
    "interleave of datasets": Case(lambda ds: ds.interleave(lambda x: Dataset.from_sequence(spread(x)).map(code)), lambda xs: codes(ref.interleave(spreads(xs), 16, 1))),
    "shuffle": Case(lambda ds: ds.shuffle(5)),
    "local shuffle": Case(lambda ds: ds.shuffle(4, seed=1, local=True)),
    "repeat": Case(lambda ds: ds.repeat(2), lambda xs: xs * 2),
    "endless repeat": Case(lambda ds: ds.repeat().take(25), lambda xs: (xs * 25)[:25]),
    "take": Case(lambda ds: ds.take(7), lambda xs: xs[:7]),
    "skip": Case(lambda ds: ds.skip(4), lambda xs: xs[4:]),
    "shard": Case(lambda ds: ds.shard(3, 1), lambda xs: xs[1::3]),
    "enumerate": Case(lambda ds: ds.enumerate(2).map(code), lambda xs: [code(*each) for each in enumerate(xs, 2)]),
    "zip": Case(lambda ds: Dataset.zip(ds, even(ds)).map(code), lambda xs: list(map(code, xs, evens(xs), strict=False))),
    "concatenate": Case(lambda ds: even(ds).concatenate(ds), lambda xs: evens(xs) + xs),
    "choose_from_datasets": Case(lambda ds: Dataset.choose_from_datasets([ds, even(ds)], choices(40)), lambda xs: ref.choose([xs, evens(xs)], CHOICES, True)),
    "choose past an end": Case(lambda ds: Dataset.choose_from_datasets([ds, even(ds)], choices(40), False), lambda xs: ref.choose([xs, evens(xs)], CHOICES, False)),
    "sample_from_datasets": Case(lambda ds: Dataset.sample_from_datasets([ds, Dataset.range(9)], [3, 1])),
    "sample to an end": Case(lambda ds: Dataset.sample_from_datasets([ds, Dataset.counter()], stop_on_empty_dataset=True)),
    "choose_fastest": Case(lambda ds: Dataset.choose_fastest([Dataset.range(5)] * 2).concatenate(ds), lambda xs: [*range(5), *xs]),
    "random_split": Case(lambda ds: ds.random_split([0.4, 0.6])[1]),
    "random_split moved upstream": Case(lambda ds: ds.map(fragile).filter(keep).ignore_errors().random_split([0.4, 0.6])[1]),
    "random_split by origin": Case(lambda ds: ds.map(fragile).flat_map(spread).ignore_errors().random_split([0.4, 0.6])[1]),
    "random_split of a cache": Case(lambda ds: ds.map(fragile).ignore_errors().cache().random_split([0.4, 0.6])[1]),
    "random_split materialized": Case(lambda ds: ds.map(fragile).ignore_errors().materialize().random_split([0.4, 0.6])[1]),
    "batch": Case(lambda ds: ds.batch(3).map(code), lambda xs: codes(ref.batches(xs, 3))),
    "batch dropping": Case(lambda ds: ds.batch(3, True).map(code), lambda xs: codes(ref.batches(xs, 3, True))),
    "batch collated": Case(lambda ds: ds.batch(3, collate_fn=code), lambda xs: codes(ref.batches(xs, 3))),
    "batch padded out": Case(lambda ds: ds.batch(3, pad_remainder=True).map(lambda x, mask: code(x[mask])), lambda xs: codes(ref.batches(xs, 3))),
    "map_and_batch": Case(lambda ds: ds.map_and_batch(code, 2).map(code), lambda xs: codes(ref.batches(codes(xs), 2))),
    "padded_batch": Case(lambda ds: ds.map(spread).padded_batch(3).map(code), lambda xs: codes(map(ref.padded, ref.batches(spreads(xs), 3)))),
    "ragged_batch": Case(lambda ds: ds.map(array).ragged_batch(3).map(code), lambda xs: codes(ref.batches(spreads(xs), 3))),
    "unbatch": Case(lambda ds: ds.map(array).unbatch(), lambda xs: ref.flat(spreads(xs))),
    "rebatch": Case(lambda ds: ds.batch(4).rebatch([3, 1]).map(code), lambda xs: codes(ref.cyclic_batches(xs, [3, 1]))),
    "rebatch for workers": Case(lambda ds: ds.batch(5).rebatch(num_workers=2).map(code), lambda xs: codes(ref.flat(ref.split(b, 2) for b in ref.batches(xs, 5)))),
    "sliding_window_batch": Case(lambda ds: ds.sliding_window_batch(3, 1, 2).map(code), lambda xs: codes(ref.windows(xs, 3, 1, 2, True))),
    "window": Case(lambda ds: ds.window(3, 2).flat_map(lambda w: w.batch(3)).map(code), lambda xs: codes(ref.windows(xs, 3, 2, 1, False))),
    "window with gaps": Case(lambda ds: ds.window(2, 5).flat_map(lambda w: w), lambda xs: ref.flat(ref.windows(xs, 2, 5, 1, False))),
    "bucket_by_sequence_length": Case(lambda ds: ds.map(spread).bucket_by_sequence_length(len, [2], [2, 2], run=7).map(code), lambda xs: codes(ref.padded(g) for run in ref.batches(spreads(xs), 7) for g in ref.groups(run, lambda s: len(s) >= 2, 2))),
    "pack": Case(lambda ds: ds.map(spread).pack(4, eos_id=1, run=5).map(lambda row: code(row["tokens"])), lambda xs: codes(row for run in ref.batches(spreads(xs), 5) for row in ref.packed(run, 4, 1))),
    "scan": Case(lambda ds: ds.scan(0, lambda total, x: (total + x, total)), lambda xs: list(itertools.accumulate(xs, initial=0))[:-1]),
    "take_while": Case(lambda ds: ds.take_while(lambda x: x % 13 != 12), lambda xs: list(itertools.takewhile(lambda x: x % 13 != 12, xs))),
    "unique": Case(lambda ds: ds.map(lambda x: x % 11).unique(), lambda xs: list(dict.fromkeys(x % 11 for x in xs))),
    "group_by_window": Case(lambda ds: ds.group_by_window(lambda x: x % 3, lambda _, w: w.batch(2), 2).map(code), lambda xs: codes(ref.groups(xs, lambda x: x % 3, 2))),
    "ignore_errors": Case(lambda ds: ds.map(fragile).ignore_errors(), mended),
    "ignore some errors": Case(lambda ds: ds.map(fragile).ignore_errors(1000), mended),
    "cache": Case(lambda ds: ds.cache().repeat(2), lambda xs: xs * 2),
    "materialize": Case(lambda ds: ds.materialize(), list),
    "prefetch": Case(lambda ds: ds.prefetch(2), list),
    "sleep": Case(lambda ds: ds.sleep(0), list),
    "stats": Case(lambda ds: ds.latency_stats("a").bytes_produced_stats("b").with_stats_aggregator(fl.StatsAggregator()), list),
    "with_seed": Case(lambda ds: ds.with_seed(3).apply(lambda same: same), list),
}
# fmt: on
