"""One line for each op. `k.n` elements pass through it, and the cost is per one of those."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

import feedline as fl
from benchmarks.ops.kits import Kit, filled

Build = Callable[[Kit], Any]
BATCH = 256
# The larger of the two sizes, by how long the slower library takes for an element.
_FAST, _MEDIUM, _CALLS, _SLOW = 500_000, 100_000, 50_000, 10_000
_INNER = 100
_INT = tf.TensorSpec((), tf.int64)


@dataclass(frozen=True)
class Case:
    size: int
    feedline: Build
    tensorflow: Build | None = None
    batched: bool = False  # Otherwise `.batch(BATCH)` follows, on both sides.


def _both(size: int, build: Build, batched: bool = False) -> Case:
    return Case(size, build, build, batched)


def _increment(x: Any) -> Any:
    return x + 1


def _add(total: Any, x: Any) -> Any:
    return total + x


def _inner(k: Kit) -> Callable[[Any], Any]:
    return lambda _: k.Dataset.range(_INNER)


def _choices(k: Kit) -> Any:
    return k.Dataset.from_tensor_slices(np.arange(k.n) % 2)


def _buckets(k: Kit, length: Callable[[Any], Any]) -> Any:
    return k.sequences.bucket_by_sequence_length(length, [8, 16, 24], [BATCH] * 4)


def _tf_pool(k: Kit) -> Any:
    options = tf.data.Options()
    options.threading.private_threadpool_size = 2
    return k.range.map(_increment, 2).with_options(options)


def _tf_csv(k: Kit) -> Any:
    types = [tf.int64, tf.float64, tf.float64, tf.string]
    return tf.data.experimental.CsvDataset(k.file("csv"), types, header=True)


def _listed(k: Kit, **options: Any) -> Iterator[Any]:
    # Both libraries list at the call, so the call must be inside the timed iteration.
    pattern = k.file("folder") + "/*"
    return (batch for _ in [0] for batch in k.Dataset.list_files(pattern, **options).batch(BATCH))


def _aggregated(k: Kit) -> Any:
    return k.range.latency_stats("t").with_stats_aggregator(fl.StatsAggregator())


# fmt: off
CASES = {
    "range": _both(_FAST, lambda k: k.range),
    "counter": _both(_CALLS, lambda k: k.Dataset.counter().take(k.n)),
    "from_tensors": _both(_FAST, lambda k: k.Dataset.from_tensors(np.ones(8)).repeat(k.n)),
    "from_tensor_slices": _both(_FAST, lambda k: k.Dataset.from_tensor_slices(np.ones((k.n, 8)))),
    "from_sequence": Case(_FAST, lambda k: k.Dataset.from_sequence(list(range(k.n)))),
    "from_generator": Case(
        _SLOW, lambda k: k.Dataset.from_generator(lambda: iter(range(k.n))),
        lambda k: k.Dataset.from_generator(lambda: iter(range(k.n)), output_signature=_INT)),
    "from_functions": Case(
        _MEDIUM, lambda k: k.Dataset.from_functions(lambda: iter(range(k.n)), next, id)),
    "list_files": Case(_SLOW, _listed, lambda k: _listed(k, shuffle=False), True),
    "zip": _both(_FAST, lambda k: k.Dataset.zip(k.range, k.range)),
    "concatenate": _both(_FAST, lambda k: k.part(2).concatenate(k.part(2))),
    "choose_from_datasets": _both(
        _MEDIUM, lambda k: k.Dataset.choose_from_datasets([k.part(2), k.part(2)], _choices(k))),
    "sample_from_datasets": _both(
        _CALLS, lambda k: k.Dataset.sample_from_datasets([k.part(2), k.part(2)], [0.5, 0.5])),
    "choose_fastest": Case(_FAST, lambda k: k.Dataset.choose_fastest([k.range, k.range])),

    "read_text": Case(
        _MEDIUM, lambda k: fl.read_text(k.file("txt")),
        lambda k: tf.data.TextLineDataset(k.file("txt"))),
    "read_tfrecord": Case(
        _MEDIUM, lambda k: fl.read_tfrecord(k.file("tfrecord")),
        lambda k: tf.data.TFRecordDataset(k.file("tfrecord"))),
    "read_tfrecord-gzip": Case(
        _CALLS, lambda k: fl.read_tfrecord(k.file("tfrecord.gz")),
        lambda k: tf.data.TFRecordDataset(k.file("tfrecord.gz"), "GZIP")),
    "read_csv": Case(_MEDIUM, lambda k: fl.read_csv(k.file("csv")), _tf_csv),
    "read_jsonl": Case(_MEDIUM, lambda k: fl.read_jsonl(k.file("jsonl"))),
    "read_parquet": Case(_FAST, lambda k: fl.read_parquet(k.file("parquet"))),
    "read_webdataset": Case(_SLOW, lambda k: fl.read_webdataset(k.file("tar"))),

    "map": _both(_CALLS, lambda k: k.range.map(_increment)),
    "map-threads": _both(_CALLS, lambda k: k.range.map(_increment, 2)),
    "random_map": Case(
        _CALLS, lambda k: k.range.random_map(lambda x, rng: rng.random()),
        lambda k: k.range.map(lambda x: tf.random.uniform((), dtype=tf.float64))),
    "map_and_batch": Case(
        _MEDIUM, lambda k: k.range.map_and_batch(_increment, BATCH),
        lambda k: k.range.apply(tf.data.experimental.map_and_batch(_increment, BATCH)), True),
    "filter": _both(_CALLS, lambda k: k.range.filter(lambda x: x % 2 == 0)),
    "flat_map": _both(_MEDIUM, lambda k: k.part(_INNER).flat_map(_inner(k))),
    "interleave": _both(_MEDIUM, lambda k: k.part(_INNER).interleave(_inner(k), 16)),
    "take_while": _both(_CALLS, lambda k: k.range.take_while(lambda x: x >= 0)),
    "unique": _both(_MEDIUM, lambda k: k.range.unique()),
    "scan": _both(_CALLS, lambda k: k.range.scan(np.int64(0), lambda sum_, x: (sum_ + x, sum_))),
    "reduce": _both(_CALLS, lambda k: (k.range.reduce(np.int64(0), _add) for _ in [0]), True),
    "group_by_window": _both(
        _CALLS, lambda k: k.range.group_by_window(lambda x: x % 8, lambda _, w: w, _INNER)),
    "ignore_errors": _both(_FAST, lambda k: k.range.ignore_errors()),
    "parse_example": Case(
        _CALLS, lambda k: k.examples.batch(BATCH).parse_example(k.features),
        lambda k: k.examples.batch(BATCH).map(lambda x: tf.io.parse_example(x, k.features)), True),
    "parse_example-single": Case(
        _SLOW, lambda k: k.examples.parse_example(k.features),
        lambda k: k.examples.map(lambda x: tf.io.parse_single_example(x, k.features))),

    "shuffle": _both(_FAST, lambda k: k.range.shuffle(k.n)),
    "shuffle-local": Case(
        _FAST, lambda k: k.range.shuffle(1024, local=True), lambda k: k.range.shuffle(1024)),
    "shuffle-file": Case(
        _MEDIUM, lambda k: fl.read_text(k.file("txt")).shuffle(4096),
        lambda k: tf.data.TextLineDataset(k.file("txt")).shuffle(4096)),
    "repeat": _both(_FAST, lambda k: k.Dataset.range(_INNER).repeat(k.n // _INNER)),
    "take": _both(_FAST, lambda k: k.Dataset.range(2 * k.n).take(k.n)),
    "skip": _both(_FAST, lambda k: k.range.skip(k.n // 2)),
    "shard": _both(_FAST, lambda k: k.range.shard(2, 1)),
    "enumerate": _both(_FAST, lambda k: k.range.enumerate()),
    "random_split": Case(_FAST, lambda k: k.range.random_split([0.8, 0.2])[0]),
    "with_seed": Case(_FAST, lambda k: k.range.with_seed(1)),

    "batch": _both(_FAST, lambda k: k.range.batch(BATCH), True),
    "batch-collate_fn": Case(
        _FAST, lambda k: k.range.batch(BATCH, collate_fn=np.array), None, True),
    "batch-pad_remainder": Case(
        _FAST, lambda k: k.range.batch(BATCH, pad_remainder=True), None, True),
    "unbatch": _both(_FAST, lambda k: k.range.batch(_INNER).unbatch()),
    "rebatch": _both(_FAST, lambda k: k.range.batch(_INNER).rebatch(BATCH), True),
    "rebatch-num_workers": Case(
        _FAST, lambda k: k.range.batch(4 * BATCH).rebatch(num_workers=4), None, True),
    "padded_batch": _both(_CALLS, lambda k: k.sequences.padded_batch(BATCH), True),
    "ragged_batch": _both(_CALLS, lambda k: k.sequences.ragged_batch(BATCH), True),
    "bucket_by_sequence_length": Case(
        _CALLS, lambda k: _buckets(k, len), lambda k: _buckets(k, tf.size), True),
    "pack": Case(_MEDIUM, lambda k: k.sequences.pack(128)),
    "window": _both(_SLOW, lambda k: k.range.window(8).flat_map(lambda w: w.batch(8))),
    "sliding_window_batch": Case(
        _SLOW, lambda k: k.range.sliding_window_batch(8),
        lambda k: k.range.window(8, 1, drop_remainder=True).flat_map(lambda w: w.batch(8))),

    "cache-fill": _both(_FAST, lambda k: k.range.cache()),
    "cache-read": _both(_MEDIUM, lambda k: filled(k.range.cache())),
    "materialize": Case(_FAST, lambda k: k.range.materialize()),
    "prefetch": _both(_MEDIUM, lambda k: k.range.prefetch(tf.data.AUTOTUNE)),
    "sleep": Case(_SLOW, lambda k: k.range.sleep(1)),
    "with_thread_pool": Case(
        _CALLS, lambda k: k.range.map(_increment, 2).with_thread_pool(fl.ThreadPool(2)), _tf_pool),
    "latency_stats": Case(_FAST, lambda k: k.range.latency_stats("t")),
    "bytes_produced_stats": Case(_FAST, lambda k: k.range.bytes_produced_stats("t")),
    "with_stats_aggregator": Case(_FAST, _aggregated),
}
# fmt: on
