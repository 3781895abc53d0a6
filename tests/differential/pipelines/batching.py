"""Batches, taken apart and put together again, and windows."""

import numpy as np

from tests.differential.libraries import KINDS

WITH_ROWS_OR_NOT = (
    "scalars",
    "matrices",
    "no columns",
    "tuple",
    "byte rows",
    "rows",
    "sparse",
    "ragged",
)
WINDOWS = ((1,), (3,), (9,), (3, 1), (2, 4), (3, 2, 2), (2, None, 3), (3, 1, 9))

PIPELINES = [
    lambda t, size=(0, 6, "unknown"), n=(1, 4, 9), drop=(False, True): t.sized(size).batch(n, drop),
    lambda t: t.counter().batch(3).take(2),
    lambda t, n=(0, -1, 1.5, None, "2", [2]): t.range(4).batch(n),
    lambda t, kind=KINDS: t.data(kind).batch(2),
    lambda t, kind=("nested", "sparse", "ragged"): t.data(kind).batch(2, True).batch(2, True),
    lambda t: t.range(7).batch(2).batch(2),
    lambda t: t.sequences(2, 2, 1, 3).batch(2),
    lambda t: t.grids(None, (1,), (1, 1)).batch(2),
    lambda t: t.from_tensors((1, None)).repeat(3).batch(2),
    lambda t: (
        t.from_tensors(t.SparseTensor([[1]], [5], [2]))
        .concatenate(t.from_tensors(t.SparseTensor([[3]], [6], [4])))
        .batch(2)
    ),
    lambda t, n=(1, 3, 0), drop=(False, True): t.map_and_batch(
        t.range(5), lambda x: x * 2, n, drop_remainder=drop
    ),
    lambda t: t.map_and_batch(t.data("tuple"), lambda a, b: {"s": a + 1}, 2, num_parallel_calls=2),
    lambda t, kind=KINDS: t.data(kind).batch(3).unbatch(),
    lambda t, kind=WITH_ROWS_OR_NOT: t.data(kind).take(3).unbatch(),
    lambda t, size=(0, 7, "unknown", "infinite"): t.sized(size).batch(3, True).unbatch(),
    lambda t: t.from_tensors((np.arange(2), np.arange(3))).unbatch(),
    lambda t: t.zip(t.sequences(1, 2), t.sequences(1, 3)).unbatch(),
    lambda t: t.grids(None, (2,), ()).unbatch(),
    lambda t: t.from_tensors((np.arange(2), None)).unbatch(),
    lambda t, n=(1, 2, 3, 20, [2, 1], [1, 5], [2, 2]), drop=(False, True): (
        t.range(7).batch(4).rebatch(n, drop)
    ),
    lambda t, n=(2, 3, 8, [2, 2], [3, 1]), drop=(False, True): (
        t.range(8).batch(4, True).rebatch(n, drop)
    ),
    lambda t, n=([], [2, 0], [[2]], 1.5, None): t.range(6).batch(3).rebatch(n),
    lambda t, size=(0, "unknown", "infinite"): t.sized(size).batch(3).rebatch(2).take(5),
    lambda t, kind=("nested", "byte rows", "str", "no columns"): t.data(kind).batch(2).rebatch(3),
    # TensorFlow never ends with a lone size of 0 or -1, so it has no answer for those.
    lambda t: t.range(4).rebatch(2),
    lambda t: t.sequences(2, 0, 3, 1).rebatch(np.array([1, 3])),
    lambda t, a=WINDOWS, drop=(False, True): t.range(7).window(*a, drop_remainder=drop),
    lambda t, size=(0, "unknown", "infinite"), drop=(False, True): (
        t.sized(size).window(3, 2, 1, drop).take(5)
    ),
    lambda t, a=((0,), (-1,), (2, 0), (2, -1), (2, 1, 0), (1.5,), (None,)): t.range(4).window(*a),
    lambda t, kind=("tuple", "nested", "str", "rows", "sparse", "ragged"): t.data(kind).window(3),
    lambda t: t.range(7).window(3, 2).flat_map(lambda w: w.batch(3)),
    lambda t: t.range(7).window(3).flat_map(lambda w: w),
    lambda t: t.data("tuple").window(2).flat_map(lambda a, b: t.zip(a.batch(2), b.batch(2))),
    lambda t: t.data("dict").window(2).flat_map(lambda d: t.zip(d).batch(2)),
    lambda t: t.range(7).window(3).map(lambda w: w.reduce(np.int64(0), lambda s, x: s + x)),
    lambda t: t.range(7).window(3).map(lambda w: w.cardinality()),
    lambda t: t.sequences(1, 3, 2).window(2).flat_map(lambda w: w.padded_batch(2)),
    lambda t, a=((1,), (3,), (3, 2), (2, 3), (3, 1, 2), (7,), (8,), (0,), (2, 0), (2, 1, 0)): (
        t.sliding(t.range(7), *a)
    ),
]
