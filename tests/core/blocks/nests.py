"""Random nests, and a plain-Python account of how they compare and batch."""

import collections
import itertools
import random
from collections.abc import Callable
from typing import Any

import numpy as np

from feedline_core.blocks.columns import Column, concat
from feedline_core.blocks.infer import columnize
from feedline_core.tensors import RaggedTensor, SparseTensor

Pair = collections.namedtuple("Pair", ["left", "right"])
Maker = Callable[[], Any]


def random_maker(rng: random.Random, depth: int = 2, odd: bool = True) -> Maker:
    """Makes elements of one kind. With `odd`, some parts are at times `None` or something else."""
    maker = _container(rng, depth, odd) if depth and rng.random() < 0.6 else _leaf(rng)
    if not odd or rng.random() < 0.6:
        return maker
    other = _leaf(rng) if rng.random() < 0.3 else lambda: None
    share = rng.choice([0.02, 0.3])
    return lambda: other() if rng.random() < share else maker()


def _container(rng: random.Random, depth: int, odd: bool) -> Maker:
    left, right = (random_maker(rng, depth - 1, odd) for _ in range(2))
    return rng.choice(
        [
            lambda: (left(), right()),
            lambda: {"a": left(), "b": right()},
            lambda: Pair(left(), right()),
        ]
    )


def _leaf(rng: random.Random) -> Maker:
    dtype = rng.choice(["u1", "<i8", "<f4", ">i2"])
    longest = rng.choice([3, 40, 1500, 20_000])
    inner = rng.choice([(), (2,), (0,)])
    letters = rng.choice(["ab\0\n", "aé\U0001f600", "a\ud800"])
    textual, nested = rng.random() < 0.3, rng.random() < 0.4
    most = rng.choice([1, 4])

    def array(*shape: int) -> Any:
        return np.resize(np.frombuffer(rng.randbytes(11), np.uint8), shape).astype(dtype)

    def values(count: int, *cell: int) -> Any:
        if textual:
            return np.array([rng.randbytes(rng.randrange(3)) for _ in range(count)], object)
        return array(count, *cell)

    def sparse() -> SparseTensor:
        count, rank = rng.randint(1 - most // 4, most), 1 + nested
        shape = [rng.randrange(256, 300) for _ in range(rank)]
        return SparseTensor(array(count, rank), values(count), shape)

    def ragged(rows: int, levels: int) -> RaggedTensor:
        splits = [0, *itertools.accumulate(rng.randrange(3) for _ in range(rows))]
        items = ragged(splits[-1], levels - 1) if levels else values(splits[-1], *inner)
        return RaggedTensor(items, np.array(splits, np.int32 if textual else np.int64))

    return rng.choice(
        [
            lambda: rng.randrange(-9, 9),
            rng.random,
            lambda: np.float32(rng.random()),
            lambda: rng.randbytes(rng.randrange(longest)),
            lambda: "".join(rng.choices(letters, k=3)) * rng.randrange(longest // 3 + 1),
            lambda: array(3, *inner),
            lambda: array(rng.randrange(min(longest, 200)), *inner),
            lambda: [rng.randrange(9) for _ in range(2)],
            lambda: [rng.randrange(9) for _ in range(rng.randrange(min(longest, 40)))],
            sparse,
            lambda: ragged(rng.randint(1 - most // 4, most), nested),
        ]
    )


def in_blocks(values: list[Any], rng: random.Random) -> Column:
    """The values, cut at random, each part taken from a larger shuffled column, and joined."""
    cuts = sorted(rng.choices(range(len(values) + 1), k=rng.randrange(4)))
    parts = []
    for start, stop in itertools.pairwise([0, *cuts, len(values)]):
        rows = list(range(start, stop))
        if rng.random() < 0.3:
            parts.append(columnize([values[row] for row in rows]))
            continue
        held = rows + rng.choices(range(len(values)), k=5)
        if rng.random() < 0.7:
            rng.shuffle(held)
        column = columnize([values[row] for row in held])
        parts.append(column.take(np.array([held.index(row) for row in rows], np.int64)))
    return concat(parts)


def exactly(value: Any) -> Any:
    """Equal for two values only if their types, shapes and bytes are."""
    if isinstance(value, np.ndarray | np.generic):
        objects = value.dtype == object
        data = exactly(value.ravel().tolist()) if objects else value.tobytes()
        return type(value), value.dtype.str, value.shape, data
    if isinstance(value, SparseTensor | RaggedTensor):
        return type(value), exactly(vars(value))
    if isinstance(value, dict):
        return dict, [(key, exactly(item)) for key, item in value.items()]
    if isinstance(value, tuple | list):
        return type(value), list(map(exactly, value))
    return type(value), value


def scribble(value: Any) -> None:
    """Changes all that can be changed in place."""
    if isinstance(value, np.ndarray):
        value[...] = 77
    elif isinstance(value, SparseTensor | RaggedTensor):
        scribble(vars(value))
    elif isinstance(value, dict | tuple | list):
        for item in value.values() if isinstance(value, dict) else value:
            scribble(item)
        if not isinstance(value, tuple):
            value.clear()


def batch_of(rows: list[Any]) -> Any:
    """The batch of elements that are of one kind, or `None`. Other rows raise `ValueError`."""
    first = rows[0]
    if any(row is None for row in rows) or isinstance(first, str | bytes):
        return np.fromiter(rows, object, len(rows))
    if isinstance(first, dict):
        return {key: batch_of([row[key] for row in rows]) for key in first}
    if isinstance(first, tuple):
        children = [batch_of(list(child)) for child in zip(*rows, strict=True)]
        return Pair(*children) if isinstance(first, Pair) else tuple(children)
    if isinstance(first, SparseTensor):
        indices = [[at, *index] for at, row in enumerate(rows) for index in row.indices.tolist()]
        shape = map(max, zip(*[row.dense_shape for row in rows], strict=True))
        return SparseTensor(indices, _joined([row.values for row in rows]), [len(rows), *shape])
    if isinstance(first, RaggedTensor):
        return RaggedTensor(_joined(rows), [0, *itertools.accumulate(map(len, rows))])
    return np.array(rows, first.dtype if isinstance(first, np.ndarray) else None)


def _joined(parts: list[Any]) -> Any:
    if not isinstance(parts[0], RaggedTensor):
        return np.concatenate(parts)
    lengths = [b - a for part in parts for a, b in itertools.pairwise(part.row_splits.tolist())]
    splits = [0, *itertools.accumulate(lengths)]
    return RaggedTensor(_joined([part.values for part in parts]), splits)
