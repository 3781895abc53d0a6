"""The ways to start a dataset."""

from collections import OrderedDict

import numpy as np

from tests.differential.libraries import KINDS, Point

# Two `tf.Example` records: {"n": [1, 2]} and {"n": [3]}.
EXAMPLES = [
    b"\n\r\n\x0b\n\x01n\x12\x06\x1a\x04\n\x02\x01\x02",
    b"\n\x0c\n\n\n\x01n\x12\x05\x1a\x03\n\x01\x03",
]


def one_then_error():
    yield 1
    raise ValueError("no more")


LISTS = ([1, 2], [1.5, 2], [True, False], [], [[], []], [[1, 2], [3, 4]], [(1, 2), (3, 4)])
UNSLICEABLE = (1, b"ab", None, (), {}, ([1, 2], [1]), {"a": [1], "b": 2}, [[1], [2, 3]], [1, b"a"])

PIPELINES = [
    lambda t, a=((0,), (1,), (4,), (-3,), (2, 5), (5, 2), (1, 8, 3), (5, -2, -3), (1, 5, -1)): (
        t.range(*a)
    ),
    lambda t, a=((), (1, 5, 0), (1, 2, 3, 4), ("3",), (None,), (2.5,), ([1, 2],), (2**63,)): (
        t.range(*a)
    ),
    lambda t: t.range(2**63 - 3, 2**63 - 1),
    lambda t: t.range(2**40).skip(2).take(2),
    lambda t: t.range(np.int16(3)),
    lambda t, d=("int32", "uint8", "float32", "float64"): t.range(1, 4, output_type=t.dtype(d)),
    lambda t: t.range(3, output_type="no such type"),
    lambda t, a=((), (5,), (5, -2), (3, 0)): t.counter(*a).take(3),
    lambda t: t.counter(),
    lambda t, d=("int32", "float64"): t.counter(start=2, step=3, dtype=t.dtype(d)).take(3),
    lambda t: t.counter(0.5, 0.25, t.dtype("float64")).take(3),
    lambda t: t.counter("a"),
    lambda t, kind=KINDS: t.data(kind),
    lambda t, kind=KINDS: t.from_tensors(t.five(kind)),
    lambda t, v=(1, 1.5, True, b"a\0", None, [], [1, 2], [[1.5], [2.5]], [b"a", b"bc"], (), {}): (
        t.from_tensors(v)
    ),
    lambda t, v=((1, [2, 3]), {"a": None, "b": 1}, [(1, 2), (3, 4)], [[1], [2, 3]], [1, b"a"]): (
        t.from_tensors(v)
    ),
    lambda t, v=LISTS: t.slices(v),
    lambda t, v=UNSLICEABLE: t.slices(v),
    lambda t, v=(([1, 2], ()), ([1, 2], None), [None, None], [{"a": 1}, {"a": 2}]): t.slices(v),
    lambda t, d=("int8", "int32", "uint64", "float32", "complex64"): t.slices(
        np.arange(3).astype(d)
    ),
    lambda t: t.slices(np.zeros((0, 3))),
    lambda t: t.slices(np.array([np.nan, np.inf, -0.0])),
    lambda t: t.slices(np.array([b"a", b"bcd"])),
    lambda t: t.slices(np.array(t.five("str"))),
    lambda t: t.from_tensors(np.array([b"a", b"bcd"])),
    lambda t: t.slices(np.arange(12).reshape(3, 4).T[::-1]),
    lambda t: t.slices(range(3)),
    lambda t: t.slices([np.arange(2), np.arange(2) + 2]),
    lambda t: t.slices(OrderedDict(b=[1, 2], a=[3, 4])),
    lambda t: t.slices(Point([1, 2], [b"a", b"b"])),
    lambda t: t.slices(t.SparseTensor([[1], [3]], np.array([1.5, 2.5]), [4])),
    lambda t: t.slices(t.SparseTensor([[0, 1, 1], [1, 0, 2]], [b"a", b"b"], [3, 2, 3])),
    lambda t: t.slices(t.SparseTensor(np.zeros((0, 2), np.int64), np.zeros(0), [2, 3])),
    lambda t: t.slices(t.RaggedTensor(np.arange(6).reshape(3, 2), [0, 1, 1, 3])),
    lambda t: t.slices(t.RaggedTensor([b"a", b"b", b"c"], [0, 2, 2, 3])),
    lambda t: t.slices((t.five("sparse"), t.five("rows"), t.five("scalars"))),
    lambda t: t.slices((t.five("sparse"), np.arange(4))),
    lambda t: t.slices((t.five("rows"), np.arange(4))),
    lambda t, v=((), (1, 2), (1, [2]), (1, b"a"), (1, None)): t.stream((), np.int64, *v),
    lambda t, shape=([2], [None], None, [None, None]): t.stream(shape, np.uint8, [1, 2], [3]),
    lambda t: t.stream((), np.float32, 1, 2.5),
    lambda t: t.stream([None], bytes, [b"a", b"bc"], []),
    lambda t: t.generated(one_then_error, t.TensorSpec((), np.int64)),
    lambda t: t.generated(lambda a, b: range(a, b), t.TensorSpec((), np.int64), args=(2, 5)),
    lambda t: t.generated(lambda: range(2), t.TensorSpec((), np.int64)).repeat(2),
    lambda t, v=((1, {"a": [2.5]}), (1, {"b": [2.5]}), (1,), 1): t.generated(
        lambda: [v], (t.TensorSpec((), np.int16), {"a": t.TensorSpec([1], np.float64)})
    ),
    lambda t: t.generated(lambda: [t.five("sparse")], t.SparseTensorSpec([5, None], np.int64)),
    lambda t: t.generated(lambda: [t.five("rows")], t.RaggedTensorSpec([None, None], np.int64)),
    lambda t: t.generated(iter([1]), t.TensorSpec((), np.int64)),
    lambda t: t.generated(lambda: 1, t.TensorSpec((), np.int64)),
    lambda t: t.generated(lambda: [1], np.int64),
    lambda t, p=("*.txt", "?.*", "*/*.txt", "[ab].txt", "a.txt", "*.none"): t.files(t.path(p)),
    lambda t: t.files([t.path("a.txt"), t.path("*.csv")]),
    lambda t: t.files([t.path("a.txt"), t.path("*.none")]),
    lambda t: t.files([]),
    lambda t: t.parse(t.slices(EXAMPLES).batch(2), {"n": t.VarLenFeature(t.dtype("int64"))}),
    lambda t: t.parse(t.slices(EXAMPLES).batch(2), {"n": t.RaggedFeature(t.dtype("int64"))}),
    lambda t: t.parse(t.slices(EXAMPLES).batch(1), {"n": t.FixedLenFeature([2], t.dtype("int64"))}),
    lambda t, default=(None, 7): t.parse(
        t.slices(EXAMPLES).batch(2, True), {"m": t.FixedLenFeature([], t.dtype("int64"), default)}
    ),
    lambda t: t.parse(t.range(2).batch(2), {"n": t.VarLenFeature(t.dtype("int64"))}),
]
