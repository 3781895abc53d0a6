"""Ops that choose, repeat and reorder elements."""

import numpy as np

SIZES = (0, 3, "unknown", "infinite")

PIPELINES = [
    lambda t, size=SIZES, n=(0, 1, 9, -1): t.sized(size).take(n),
    lambda t, size=SIZES, n=(0, 2, 9): t.sized(size).skip(n),
    lambda t, size=(0, 3, "unknown"), n=(-1, -2): t.sized(size).skip(n),
    lambda t, size=SIZES, n=(0, 2, None): t.sized(size).repeat(n),
    lambda t, n=(1, -1, -2): t.range(2).repeat(n).take(5),
    lambda t: t.range(3).take(-2),
    lambda t: t.range(3).filter(lambda x: x > 5).repeat(),
    lambda t: t.range(2).repeat(2).repeat(3),
    lambda t, op=("take", "skip", "repeat", "enumerate"), n=(1.5, "2", [1, 2]): getattr(
        t.range(3), op
    )(n),
    lambda t: t.range(3).take(None),
    lambda t: t.range(3).take(np.int64(2)).skip(np.array(1)),
    lambda t, size=(0, 2, 7, "unknown", "infinite"), a=((1, 0), (3, 0), (3, 2)): t.sized(
        size
    ).shard(*a),
    lambda t, a=((0, 0), (-1, 0), (2, 2), (2, -1), (1.5, 0)): t.range(4).shard(*a),
    lambda t, size=SIZES: t.sized(size).enumerate().take(4),
    lambda t, start=(5, -2): t.data("dict").enumerate(start),
    lambda t, size=(0, 1, 6, "unknown"), n=(1, 3, 100): t.sized(size).shuffle(n, seed=1),
    lambda t, n=(0, -3, 1.5, "2"): t.range(4).shuffle(n),
    lambda t, size=(5, "unknown"): t.sized(size).shuffle(t.sized(size).cardinality()),
    lambda t, again=(True, False, None): t.range(4).shuffle(4, 1, again).repeat(2),
    lambda t, size=(6, "unknown"): t.sized(size).shuffle(1),
    lambda t: t.range(3).repeat(2).shuffle(4, -1),
    lambda t: t.range(3).shuffle(3, seed="a"),
    lambda t, kind=("nested", "rows", "sparse", "ragged"): t.data(kind).shuffle(5),
    lambda t, kind=("nested", "bytes", "sparse", "ragged"): (
        t.data(kind).repeat(2).skip(3).shard(2, 1)
    ),
    lambda t, size=SIZES: t.sized(size).cache().take(5),
    lambda t, kind=("nested", "str", "sparse", "ragged"): t.data(kind).cache().repeat(2),
    lambda t: t.range(4).cache().take(2).repeat(2),
    lambda t, n=(0, 1, 100, -1, None, -2, 1.5): t.range(3).prefetch(n),
    lambda t: t.counter().prefetch(2).take(3),
    lambda t: t.range(4).apply(lambda ds: ds.skip(1).batch(2)),
    lambda t: t.range(4).apply(lambda ds: 1),
    lambda t: t.range(4).apply(1),
    lambda t, size=SIZES: np.int64(len(t.sized(size))),
]
