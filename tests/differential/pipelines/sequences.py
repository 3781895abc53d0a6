"""Ops for elements that differ in length."""

import numpy as np

from tests.differential.libraries import KINDS, Point


def lengths(t):
    return t.sequences(1, 5, 2, 0, 3, 4, 2, 6, 1)


def pairs(t):
    return t.zip(t.sequences(2, 1, 3), t.stream([None], bytes, [b"a"], [b"b", b"c"], [b"d"]))


SHAPES = ([None], [-1], [4], 4, (4,), [2], [0], [], [3, 3], [-2], [1.5], "a", np.array([4]))
VALUES = (np.int64(-1), 1.5, b"a", [1], (1, 2), 2**70)
VALUE_PAIRS = ((np.int64(9), b"-"), (None, b"-"), (np.int64(9), "-"), (b"-", 9), 9, (9,))
BUCKETS = (
    ([3], [2, 2]),
    ([2, 4], [3, 2, 1]),
    ([], [4]),
    ([1], [9, 9]),
    ([9], [1, 1]),
    ([3, 3], [2, 2, 2]),
)
BAD_BUCKETS = (([3], [2]), ([3], [2, 2, 2]), ([3], [0, 2]), ([3], [2, -1]), (3, [2, 2]), ([3], 2))

PIPELINES = [
    lambda t, n=(1, 2, 9, 0, -1), drop=(False, True): t.sequences(1, 3, 0, 0, 2).padded_batch(
        n, drop_remainder=drop
    ),
    lambda t, kind=KINDS: t.data(kind).padded_batch(3),
    lambda t, shape=SHAPES: t.sequences(1, 2, 3).padded_batch(2, shape),
    lambda t, value=VALUES: t.sequences(1, 2, 3).padded_batch(2, padding_values=value),
    lambda t, shape=(None, [3, None], [None, 4], [2, 2], [3]): t.grids(
        [None, None], (1, 3), (2, 1), (0, 2)
    ).padded_batch(2, shape),
    lambda t, shape=([2, 4], [None, None], [1, 3]): (
        t.data("matrices").take(2).padded_batch(2, shape)
    ),
    lambda t, shape=(None, [None]): t.grids(None, (1,), (2,)).padded_batch(2, shape),
    lambda t, shapes=(None, ([4], [None]), ([4],), [4], {"a": [4]}): pairs(t).padded_batch(
        2, shapes
    ),
    lambda t, values=VALUE_PAIRS: pairs(t).padded_batch(2, padding_values=values),
    lambda t: t.zip({"a": t.sequences(1, 2), "b": t.range(2)}).padded_batch(
        2, {"b": [], "a": [3]}, {"b": None, "a": np.int64(-1)}
    ),
    lambda t: t.zip(Point(t.sequences(1, 2), t.sequences(2, 0))).padded_batch(
        2, Point([3], [None]), np.int64(-1)
    ),
    lambda t: t.zip(t.sequences(1, 2), t.range(2)).padded_batch(2, ([3], ())),
    lambda t, d=("bool", "uint8", "float32"): t.stream(
        [None], np.dtype(d), [1], [1, 1]
    ).padded_batch(2),
    lambda t: t.stream([None], np.float64, [1], [1, 1]).padded_batch(2, None, np.float64(-np.inf)),
    lambda t: t.stream([None], bytes, [], []).padded_batch(2, [1]),
    lambda t: t.stream([None], bytes, [], [b"a"]).padded_batch(2),
    lambda t: t.stream([None], np.int32, [1], [2, 3]).padded_batch(2, padding_values=-1),
    lambda t: t.sequences().padded_batch(2),
    lambda t: t.range(5).map(lambda x: t.arange(x)).padded_batch(2),
    lambda t, n=(1, 2, 9, 0), drop=(False, True): t.sequences(1, 3, 0, 0, 2).ragged_batch(n, drop),
    lambda t, kind=KINDS: t.data(kind).ragged_batch(3),
    lambda t, d=("int32", "int64", "int16"): t.sequences(1, 2).ragged_batch(
        2, row_splits_dtype=t.dtype(d)
    ),
    lambda t, shape=([None, 2], [None, None], None): t.grids(
        shape, (1, 2), (3, 2), (0, 2)
    ).ragged_batch(2),
    lambda t, shape=([2, None], [None, None]): t.grids(shape, (2, 1), (2, 3)).ragged_batch(2),
    lambda t, shape=([None, 2, None], [None, None, 1]): t.grids(
        shape, (1, 2, 1), (2, 2, 1)
    ).ragged_batch(2),
    lambda t: pairs(t).ragged_batch(2),
    lambda t: t.sequences().ragged_batch(2),
    lambda t: t.sequences(1, 0, 2).ragged_batch(2).unbatch(),
    lambda t: t.sequences(1, 0, 2).ragged_batch(2).batch(2),
    lambda t: t.sequences(1, 0, 2).ragged_batch(2).ragged_batch(2),
    lambda t: t.range(4).map(lambda x: (x, t.arange(x))).ragged_batch(3),
    lambda t, a=BUCKETS, drop=(False, True): lengths(t).bucket_by_sequence_length(
        t.length, *a, drop_remainder=drop
    ),
    lambda t, a=BAD_BUCKETS: lengths(t).bucket_by_sequence_length(t.length, *a),
    lambda t, edges=([3, 7], [3, 6]), shape=(None, [None], [8]): lengths(
        t
    ).bucket_by_sequence_length(t.length, edges, [2, 2, 2], shape, pad_to_bucket_boundary=True),
    lambda t, shape=([7], [5]): lengths(t).bucket_by_sequence_length(
        t.length, [3], [2, 2], shape, np.int64(-1)
    ),
    lambda t, sizes=((1, 3, 1, 3, 3), (1, 1, 3, 4)): t.sequences(*sizes).bucket_by_sequence_length(
        t.length, [2], [2, 2], no_padding=True
    ),
    lambda t, plain=(False, True): t.data("sparse").bucket_by_sequence_length(
        lambda s: t.length(s.values), [1], [2, 2], no_padding=plain
    ),
    lambda t: pairs(t).bucket_by_sequence_length(lambda a, b: t.length(a), [3], [2, 2]),
    lambda t: t.zip({"a": t.sequences(1, 4, 2), "n": t.range(3)}).bucket_by_sequence_length(
        lambda d: t.length(d["a"]), [3, 5], [2, 2, 2], pad_to_bucket_boundary=True
    ),
    lambda t: t.sequences().bucket_by_sequence_length(t.length, [3], [2, 2]),
    lambda t: t.data("matrices").repeat().bucket_by_sequence_length(t.length, [3], [2, 3]).take(3),
    lambda t, fn=(lambda x: x, lambda x: b"a", 1): t.sequences(2, 3).bucket_by_sequence_length(
        fn, [3], [2, 2]
    ),
]
