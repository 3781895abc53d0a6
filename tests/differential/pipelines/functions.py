"""Ops that call a function on each element, and what becomes of errors."""

import numpy as np

from tests.differential.libraries import KINDS, Point

RESULTS = (
    lambda x: x / 2,
    lambda x: x > 1,
    lambda x: 1,
    lambda x: 1.5,
    lambda x: b"a",
    lambda x: None,
    lambda x: (),
    lambda x: (x, None),
    lambda x: [x, x + 1],
    lambda x: {"a": x, "b": (x, -x)},
    lambda x: {"a": [x, x]},
    lambda x: Point(x, x + 1),
    lambda x: np.ones((2, 1), np.uint8),
)
PREDICATES = (
    lambda x: x % 2 == 0,
    lambda x: True,
    lambda x: False,
    lambda x: x,
    lambda x: None,
    lambda x: b"a",
    lambda x: (True, True),
    1,
)
OPS = ("take", "skip", "batch", "padded_batch", "window", "repeat", "prefetch", "enumerate")

PIPELINES = [
    lambda t, size=(0, 3, "unknown", "infinite"): t.sized(size).map(lambda x: x * x).take(9),
    lambda t, kind=KINDS: t.data(kind).map(lambda *parts: parts),
    lambda t, fn=RESULTS: t.range(3).map(fn),
    lambda t, fn=(lambda x: 1, lambda x: 1.5, lambda x: b"a", lambda x: (x, None)): (
        t.range(3).map(fn).batch(2)
    ),
    lambda t, fn=(1, None, lambda: 1, lambda a, b: a, lambda x: x.missing): t.range(3).map(fn),
    lambda t, n=(1, 3, -1, 0, -2, 1.5): t.range(5).map(lambda x: x + 1, n),
    lambda t: t.data("tuple").map(lambda a, b: (b, a)),
    lambda t: t.data("tuple").map(lambda a: a),
    lambda t: t.data("namedtuple").map(lambda p: p.x),
    lambda t: t.data("namedtuple").map(lambda x, y: x),
    lambda t: t.data("dict").map(lambda d: {**d, "c": d["b"] * 2}),
    lambda t: t.data("bytes").map(lambda s: s + b"!"),
    lambda t: t.data("sparse").map(lambda s: s.values),
    lambda t: t.data("ragged").map(lambda r: r.row_splits),
    lambda t: t.range(3).map(lambda x: t.cast(x, "float32") * 2),
    lambda t: t.range(3).map(lambda x: t.range(x)),
    lambda t: t.range(5).batch(2).map(lambda x: t.sum(x)),
    lambda t, fn=PREDICATES: t.range(5).filter(fn),
    lambda t, n=(1, 2): t.range(4).batch(n, True).filter(lambda x: x > 0),
    lambda t: t.range(0).filter(lambda x: x > 0),
    lambda t: t.counter().filter(lambda x: x % 3 == 1).take(3),
    lambda t: t.data("tuple").filter(lambda a, b: a != 2),
    lambda t: t.data("dict").filter(lambda d: d["a"] != b""),
    lambda t: t.data("sparse").filter(lambda s: t.length(s.values) > 0),
    lambda t, size=(0, 1, 4, "unknown", "infinite"): (
        t.sized(size).flat_map(lambda x: t.range(x)).take(9)
    ),
    lambda t: t.range(3).flat_map(lambda x: t.range(0)),
    lambda t: t.range(3).flat_map(lambda x: t.counter(x)).take(3),
    lambda t: t.range(3).flat_map(lambda x: t.from_tensors((x, {"a": x})).repeat(2)),
    lambda t: t.range(4).flat_map(lambda x: t.range(x).flat_map(lambda y: t.range(y, x))),
    lambda t, kind=("matrices", "byte rows", "rows", "ragged", "scalars"): t.data(kind).flat_map(
        t.slices
    ),
    lambda t, fn=(lambda x: x, lambda x: None, 1): t.range(3).flat_map(fn),
    lambda t, cycle=(1, 2, 3, 9), block=(1, 2, 5): t.ints(3, 0, 1, 4, 2).interleave(
        lambda x: t.range(10 * x, 11 * x), cycle, block
    ),
    lambda t, cycle=(2, 3), calls=(1, 2, -1): t.ints(0, 0, 2, 3, 0, 1, 4).interleave(
        lambda x: t.range(10 * x, 11 * x), cycle, 2, calls
    ),
    lambda t, a=((0,), (-2,), (1.5,), (2, 0), (2, -1), (2, 1, 0), (2, 1, -2), (2, 1, 3)): t.range(
        3
    ).interleave(t.range, *a),
    lambda t: t.range(18).interleave(lambda x: t.from_tensors(x).repeat(2), t.default_cycle),
    lambda t: t.range(0).interleave(t.range, 2),
    lambda t: t.counter().interleave(t.range, 3, 2).take(12),
    lambda t: t.range(3).interleave(lambda x: t.counter(10 * x), 2, 2).take(7),
    lambda t: t.data("tuple").interleave(lambda a, b: t.zip(t.counter(a), t.slices(b)), 2),
    lambda t: t.range(3).interleave(lambda x: x, 2),
    lambda t: t.range(4).interleave(lambda x: t.range(x).interleave(t.range, 2), 2),
    lambda t, at=((0,), (2,), (4,)): t.failing(5, *at),
    lambda t, at=((), (0,), (1, 2), (0, 1, 2, 3, 4)): t.failing(5, *at).ignore_errors(),
    lambda t, op=OPS: getattr(t.failing(6, 3), op)(2),
    lambda t: t.failing(6, 1).skip(2),
    lambda t, index=(0, 1): t.failing(6, 3).shard(2, index),
    lambda t: t.failing(6, 3).filter(lambda x: x != 3),
    lambda t: t.failing(6, 3).cache(),
    lambda t: t.failing(7, 3).ignore_errors().batch(2),
    lambda t: t.failing(7, 3).batch(2).ignore_errors(),
    lambda t: t.failing(7, 2).batch(2).ignore_errors(),
    lambda t: t.failing(5, 1).enumerate().ignore_errors(),
    lambda t: t.failing(5, 1).take(3).ignore_errors(),
    lambda t: t.zip(t.failing(4, 1), t.range(4)).ignore_errors(),
    lambda t: t.range(2).flat_map(lambda x: t.failing(3, 1)),
    lambda t: t.range(2).flat_map(lambda x: t.failing(3, 1)).ignore_errors(),
    lambda t: t.failing(5, 3).interleave(t.range, 2),
    lambda t: t.sequences(1, 2, 2, 2).batch(2).ignore_errors(),
]
