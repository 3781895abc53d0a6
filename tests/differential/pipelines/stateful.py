"""Ops that carry state from each element to the next."""

import numpy as np

from tests.differential.libraries import Point

ZERO = np.int64(0)


def batch_of_three(key, window):
    return window.batch(3)


ODD_SCANS = (
    lambda s, x: s,
    lambda s, x: (s, x, x),
    lambda s, x: [s, x],
    lambda s, x: ((s, s), x),
    lambda s, x: ({"a": s}, x),
    lambda s, x: (x / 2, x),
    lambda s, x: (b"a", x),
    lambda s: (s, s),
    1,
)
KEYS = (lambda x: 0, lambda x: x / 2, lambda x: x > 1, lambda x: b"a", lambda x: (x, x))
REDUCERS = (
    lambda k, w: w,
    lambda k, w: w.take(0),
    lambda k, w: w.map(lambda x: (k, x)),
    lambda k, w: k,
)

PIPELINES = [
    lambda t, size=(0, 1, 5, "unknown", "infinite"): (
        t.sized(size).scan(ZERO, lambda s, x: (s + x, s)).take(9)
    ),
    lambda t: t.range(6).scan((ZERO, ZERO + 1), lambda s, x: ((s[1], s[0] + s[1]), s[0])),
    lambda t: t.range(3).scan({"n": ZERO}, lambda s, x: ({"n": s["n"] + x}, (s, x))),
    lambda t: t.range(3).scan(Point(ZERO, b""), lambda s, x: (Point(x, s.y + b"a"), s)),
    lambda t: t.data("tuple").scan(np.zeros(3, np.int16), lambda s, x: (s + x[1][0], s)),
    lambda t: t.range(4).scan(np.arange(1), lambda s, x: (t.arange(x), s)),
    lambda t: t.range(3).scan(0, lambda s, x: (s + 1, s)),
    lambda t: t.range(3).scan(None, lambda s, x: (s, x)),
    lambda t: t.data("sparse").scan(ZERO, lambda s, x: (s + 1, x)),
    lambda t: t.range(3).scan(ZERO, lambda s, x: (s + x, s + x)).repeat(2),
    lambda t, fn=ODD_SCANS: t.range(3).scan(ZERO, fn),
    lambda t: t.failing(5, 2).scan(ZERO, lambda s, x: (s + x, s + x)).ignore_errors(),
    lambda t, size=(0, 1, 5, "unknown"): t.sized(size).reduce(ZERO + 3, lambda s, x: s + x),
    lambda t: t.range(4).reduce(0, lambda s, x: s + 1),
    lambda t: t.range(4).reduce({"n": ZERO, "p": (ZERO,)}, lambda s, x: {"n": x, "p": (s["n"],)}),
    lambda t: t.data("tuple").reduce(np.zeros((2, 3), np.int16), lambda s, x: s + x[1]),
    lambda t: t.data("bytes").reduce(b"", lambda s, x: s + x),
    lambda t: t.range(4).reduce(np.arange(1), lambda s, x: t.arange(x)),
    lambda t, fn=(lambda s, x: (s, x), lambda s, x: x / 2, lambda s, x: None, lambda s: s, 1): (
        t.range(3).reduce(ZERO, fn)
    ),
    lambda t: t.failing(4, 2).reduce(ZERO, lambda s, x: s + x),
    lambda t, size=(0, 5, "unknown", "infinite"), n=(0, 3, 9): t.sized(size).take_while(
        lambda x: x < n
    ),
    lambda t: t.ints(1, 2, 9, 1).take_while(lambda x: x < 5).repeat(2),
    lambda t: t.data("tuple").take_while(lambda a, b: a < 2),
    lambda t, fn=(lambda x: x + 1, lambda x: None, 1): t.range(3).take_while(fn),
    lambda t: t.range(4).batch(2).take_while(lambda x: x < 9),
    lambda t, at=(1, 4): t.failing(6, at).take_while(lambda x: x < 2),
    lambda t, v=((), (1,), (3, 1, 3, 2, 1, -1), (2, 2, 2)): t.ints(*v).unique(),
    lambda t, d=("int32", "uint8", "float64", "bool"): t.slices(np.array([1, 0, 1], d)).unique(),
    lambda t, kind=("bytes", "str", "tuple", "dict", "matrices", "sparse"): (
        t.data(kind).repeat(2).unique()
    ),
    lambda t: t.slices([b"a", b"a\0", b"a"]).unique(),
    lambda t: t.ints(1, 2, 1).unique().repeat(2),
    lambda t: t.counter().map(lambda x: x // 3).unique().take(3),
    lambda t: t.range(3).map(lambda x: x / 2).unique(),
    lambda t, size=(0, 1, 8, "unknown"), n=(1, 2, 20): t.sized(size).group_by_window(
        lambda x: x % 3, batch_of_three, n
    ),
    lambda t: t.ints(5, -1, 3, 5, -7, 3, 9).group_by_window(lambda x: x, batch_of_three, 3),
    lambda t: t.counter().group_by_window(lambda x: x % 2, batch_of_three, 3).take(3),
    lambda t, fn=(lambda k: k + 1, lambda k: k, lambda k: k - 1, lambda k: k / 2): t.range(
        1, 9
    ).group_by_window(lambda x: x % 3, batch_of_three, window_size_func=fn),
    lambda t, a=((), (0,), (-1,), (1.5,), (2, lambda k: k)): t.range(4).group_by_window(
        lambda x: x % 2, batch_of_three, *a
    ),
    lambda t, key=KEYS: t.range(4).group_by_window(key, batch_of_three, 2),
    lambda t, fn=REDUCERS: t.range(5).group_by_window(lambda x: x % 2, fn, 2),
    lambda t: t.data("tuple").group_by_window(lambda a, b: a % 2, batch_of_three, 2),
    lambda t: t.data("nested").group_by_window(lambda d: d["p"].x % 2, batch_of_three, 2),
    lambda t: t.sequences(1, 4, 2, 3).group_by_window(
        lambda x: t.cast(t.length(x) // 3, "int64"), lambda k, w: w.padded_batch(2), 2
    ),
]
