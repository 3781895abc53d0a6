"""The adapter that a pipeline gets as `t`: Feedline or TensorFlow, behind the same names.

What it does not define is the library's own: `t.range` is `Dataset.range`, and `t.AUTOTUNE` and
`t.SparseTensor` come from its top level.
"""

import collections
import importlib
from pathlib import Path

import numpy as np

import feedline as fl

Point = collections.namedtuple("Point", ["x", "y"])

KINDS = (
    "scalars", "matrices", "no columns", "bools", "tuple", "dict", "namedtuple", "nested", "bytes",
    "byte rows", "str", "rows", "sparse", "ragged",
)  # fmt: skip


class Library:
    def __init__(self, folder: Path):
        self.folder = folder
        for name in ("b.txt", "a.txt", "c.csv", "sub/d.txt", "a10.txt"):
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).touch()

    def __getattr__(self, name):
        for scope in self.scopes:
            if hasattr(scope, name):
                return getattr(scope, name)
        raise AttributeError(name)

    def path(self, name):
        return str(self.folder / name)

    def slices(self, tensors):
        return self.from_tensor_slices(tensors)

    def ints(self, *values):
        return self.slices(np.array(values, np.int64))

    def data(self, kind):
        """Five elements of one of `KINDS`. No function makes them, so their spec is exact."""
        return self.slices(self.five(kind))

    def five(self, kind):
        scalars, matrices = np.arange(5), np.arange(30, dtype=np.int16).reshape(5, 2, 3)
        words = np.array([b"a", b"", b"c\0", b"dd", b"\xff"], object)
        rows = self.RaggedTensor(np.arange(1, 9), [0, 2, 2, 5, 6, 8])
        return {
            "scalars": scalars,
            "matrices": matrices,
            "no columns": np.zeros((5, 0), np.uint8),
            "bools": scalars % 2 == 0,
            "tuple": (scalars, matrices),
            "dict": {"b": scalars / 2, "a": words},
            "namedtuple": Point(scalars, scalars.astype(np.float16)),
            "nested": {"p": Point(scalars, (words, {"m": matrices})), "q": (scalars,)},
            "bytes": words,
            "byte rows": np.stack([words, words[::-1]], axis=1),
            "str": ["a", "", "né", "dd", "a"],
            "rows": rows,
            "sparse": self.SparseTensor([[0, 1], [2, 0], [2, 2], [3, 1]], np.arange(1, 5), [5, 3]),
            "ragged": self.RaggedTensor(rows, [0, 2, 2, 3, 3, 5]),
        }[kind]

    def sized(self, size):
        """`size` numbers; or seven that cannot be counted in advance; or no end of them."""
        if size == "unknown":
            return self.range(7).filter(lambda x: x >= 0)
        return self.counter() if size == "infinite" else self.range(size)

    def stream(self, shape, dtype, *values):
        """These values, with a stated spec."""
        return self.generated(lambda: iter(values), self.TensorSpec(shape, dtype))

    def sequences(self, *lengths):
        """Vectors of these lengths. Each is filled with its position, counted from 1."""
        return self.stream([None], np.int64, *(np.full(n, i + 1) for i, n in enumerate(lengths)))

    def grids(self, shape, *shapes):
        """Arrays of `shapes`, whose spec says `shape`."""
        arrays = (np.arange(np.prod(each, dtype=int)).reshape(each) + 1 for each in shapes)
        return self.stream(shape, np.int64, *arrays)

    def failing(self, size, *at):
        """`range(size)`, with errors in place of some numbers."""
        return self.range(size).map(lambda x: self.fail_at(x, at), **self.stating((), np.int64))


class Feedline(Library):
    scopes = (fl.Dataset, fl)
    refusal = fl.FeedlineError
    default_cycle = None

    arange = staticmethod(np.arange)
    length = staticmethod(len)
    sum = staticmethod(np.sum)

    def dtype(self, name):
        return np.dtype(name)

    def cast(self, value, dtype):
        return np.asarray(value).astype(dtype)[()]

    def fail_at(self, value, bad):
        if value in bad:
            raise ValueError("a bad element")
        return value

    def stating(self, shape, dtype):
        return {"output_spec": fl.TensorSpec(shape, dtype)}

    def generated(self, fn, spec, args=()):
        return fl.Dataset.from_generator(fn, spec, args)

    def files(self, pattern):
        return fl.Dataset.list_files(pattern)

    def map_and_batch(self, dataset, *args, **kwargs):
        return dataset.map_and_batch(*args, **kwargs)

    def sliding(self, dataset, *args):
        return dataset.sliding_window_batch(*args)

    def parse(self, dataset, features):
        return dataset.parse_example(features)


class TensorFlow(Library):
    refusal = Exception
    default_cycle = 16  # Its own default is the number of cores.

    def __init__(self, folder: Path):
        super().__init__(folder)
        tf = self.tf = importlib.import_module("tensorflow")
        self.scopes = (tf.data.Dataset, tf.data, tf.io, tf)
        self.arange, self.sum, self.cast = tf.range, tf.reduce_sum, tf.cast
        self.dtype = tf.as_dtype

    def TensorSpec(self, shape, dtype):
        return self.tf.TensorSpec(shape, self.tf.string if dtype in (bytes, str) else dtype)

    def RaggedTensor(self, values, row_splits):
        return self.tf.RaggedTensor.from_row_splits(values, np.array(row_splits, np.int64))

    def length(self, value):
        return self.tf.shape(value)[0]

    def fail_at(self, value, bad):
        good = self.tf.reduce_all(value != self.tf.constant(bad, value.dtype))
        with self.tf.control_dependencies([self.tf.Assert(good, ["a bad element"])]):
            return self.tf.identity(value)

    def stating(self, shape, dtype):
        return {}  # Tracing finds the spec.

    def generated(self, fn, spec, args=()):
        return self.from_generator(fn, output_signature=spec, args=args)

    def files(self, pattern):
        return self.list_files(pattern, shuffle=False)

    def map_and_batch(self, dataset, *args, **kwargs):
        return dataset.apply(self.tf.data.experimental.map_and_batch(*args, **kwargs))

    def sliding(self, dataset, size, shift=1, stride=1):
        """What TensorFlow says to write, now that it has dropped `sliding_window_batch`."""
        windows = dataset.window(size, shift, stride, drop_remainder=True)
        return windows.flat_map(lambda window: window.batch(size, drop_remainder=True))

    def parse(self, dataset, features):
        return dataset.apply(self.tf.data.experimental.parse_example_dataset(features))
