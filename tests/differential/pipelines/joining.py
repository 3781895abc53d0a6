"""Ops that put several datasets together."""

from collections import OrderedDict

from tests.differential.libraries import Point

SIZES = (0, 3, "unknown", "infinite")


def three(t):
    return [t.range(2), t.range(10, 14), t.range(20, 21)]


CHOICES = ((), (0, 1, 2, 1), (0, 0, 0, 1, 1), (2, 2, 0, 2, 1), (1, 3, 1), (1, -1, 1))

PIPELINES = [
    lambda t, a=SIZES, b=SIZES: t.zip(t.sized(a), t.sized(b)),
    lambda t: t.zip(t.range(2)),
    lambda t: t.zip((t.range(2),)),
    lambda t: t.zip((t.range(3), (t.range(1, 9), {"k": t.data("bytes")}))),
    lambda t: t.zip(Point(t.data("sparse"), t.data("ragged"))),
    lambda t: t.zip(OrderedDict(b=t.range(2), a=t.data("dict"))),
    lambda t: t.zip([t.range(2), t.range(2)]),
    lambda t: t.zip(t.range(2), ()),
    lambda t, other=(1, None, [1, 2]): t.zip(t.range(2), other),
    lambda t, a=((), ((),), ({},)): t.zip(*a),
    lambda t: t.zip(t.range(2), datasets=t.range(2)),
    lambda t, a=SIZES, b=SIZES: t.sized(a).concatenate(t.sized(b)),
    lambda t, kind=("nested", "str", "rows", "sparse", "ragged"): (
        t.data(kind).take(2).concatenate(t.data(kind).skip(4))
    ),
    lambda t, kind=("bools", "bytes", "tuple", "dict", "rows", "sparse"): t.range(2).concatenate(
        t.data(kind)
    ),
    lambda t: t.range(4).batch(2, True).concatenate(t.range(3).batch(3, True)),
    lambda t, key=("a", "b"): t.zip({"a": t.range(1)}).concatenate(t.zip({key: t.range(1)})),
    lambda t: t.slices({"a": [1], "b": [2]}).concatenate(t.slices({"b": [3], "a": [4]})).batch(2),
    lambda t: t.slices(Point([1], [2])).concatenate(t.slices(([3], [4]))),
    lambda t: t.range(2).concatenate(t.range(2).map(lambda x: x / 2)),
    lambda t: t.range(2).concatenate([1, 2]),
    lambda t, choices=CHOICES, stop=(True, False): t.choose_from_datasets(
        three(t), t.ints(*choices), stop
    ),
    lambda t, stop=(True, False): t.choose_from_datasets(three(t), t.range(3).repeat(), stop),
    lambda t, stop=(True, False): t.choose_from_datasets(
        [t.range(0), t.range(2)], t.range(2).repeat(), stop
    ),
    lambda t: t.choose_from_datasets(three(t), t.ints(2, 2, 0)),
    lambda t: t.choose_from_datasets([t.counter(), t.counter(50)], t.range(2).repeat()).take(5),
    lambda t: t.choose_from_datasets([t.range(3)], t.ints(0, 0)),
    lambda t, kind=("nested", "sparse", "ragged"): t.choose_from_datasets(
        [t.data(kind), t.data(kind).skip(2)], t.ints(1, 0, 1)
    ),
    lambda t, kind=("bytes", "tuple", "rows"): t.choose_from_datasets(
        [t.range(2), t.data(kind)], t.ints(0, 1)
    ),
    lambda t, kind=("bools", "bytes", "tuple", "rows"): t.choose_from_datasets(
        three(t), t.data(kind)
    ),
    lambda t: t.choose_from_datasets(three(t), t.range(2, output_type=t.dtype("int32"))),
    lambda t: t.choose_from_datasets(three(t), [0, 1]),
    lambda t, datasets=([], [1, 2], None): t.choose_from_datasets(datasets, t.range(1)),
    lambda t, weights=(None, [0.5, 0.25, 0.25], [2.0, 1.0, 5.0], [0.0, 1.0, 0.0]): (
        t.sample_from_datasets(three(t), weights, seed=1)
    ),
    lambda t, stop=(True, False): t.sample_from_datasets(three(t), [0.0, 1.0, 0.0], 1, stop),
    lambda t, weights=([0.5, 0.5], [], 0.5, ["a", "b", "c"], [[0.5], [0.25], [0.25]], [1, 1, 2]): (
        t.sample_from_datasets(three(t), weights)
    ),
    lambda t, stop=(True, False): t.sample_from_datasets([t.range(0), t.range(0)], None, 1, stop),
    lambda t: t.sample_from_datasets([t.range(0), t.range(3)]),
    lambda t: t.sample_from_datasets([t.range(3)]),
    lambda t: t.sample_from_datasets([t.ints(1).repeat(), t.ints(1).repeat()]).take(4),
    lambda t, kind=("nested", "sparse"): t.sample_from_datasets(
        [t.data(kind).take(2), t.data(kind).skip(3)]
    ),
    lambda t: t.sample_from_datasets([t.range(2), t.data("bytes")]),
    lambda t, datasets=([], [1, 2]): t.sample_from_datasets(datasets),
]
