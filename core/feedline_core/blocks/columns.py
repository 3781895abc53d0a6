"""Columns: the same leaf, or the same nest, of many elements.

Two rules hold throughout. `take` is lazy, so that a chain of reorderings costs one copy, made
where the data is finally wanted. And `to_list` gives values that the caller owns: a column that
came from `take` copies them out of what it borrowed, and any other hands over its own.
"""

import itertools
import math
from abc import abstractmethod
from collections import Counter
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from feedline_core.abstract import Abstract
from feedline_core.arrays import Array, Ints, inverse_of, object_array, offsets_of
from feedline_core.nest import Container
from feedline_core.ownership import own

# From this size on, a row is cheaper to keep by reference than to copy with its neighbours.
LARGE_ROW_BYTES = 8192
_SAMPLED_VALUES = 4


class Column(Abstract):
    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, rows: Ints) -> Column: ...

    @abstractmethod
    def to_list(self) -> list[Any]: ...

    @property
    @abstractmethod
    def nbytes(self) -> int: ...

    @property
    def layout(self) -> Hashable:
        """Columns of one layout can be merged."""
        return type(self)

    @classmethod
    @abstractmethod
    def merge(cls, columns: Sequence[Self]) -> Column: ...

    @property
    def has_objects(self) -> bool:
        """Whether it may hold something that only a pickle can carry."""
        return False


class Objects(Column):
    """Python values that have no columnar form."""

    def __init__(self, items: list[Any], borrowed: bool = False) -> None:
        self.items = items
        self.borrowed = borrowed

    def __len__(self) -> int:
        return len(self.items)

    def take(self, rows: Ints) -> Self:
        items = self.items
        return type(self)([items[row] for row in rows.tolist()], borrowed=True)

    def to_list(self) -> list[Any]:
        return list(map(own, self.items)) if self.borrowed else self.items

    @property
    def nbytes(self) -> int:
        return sum(getattr(item, "nbytes", 0) + 256 for item in self.items)

    @classmethod
    def merge(cls, columns: Sequence[Self]) -> Self:
        items = [item for column in columns for item in column.items]
        return cls(items, any(column.borrowed for column in columns))

    @property
    def has_objects(self) -> bool:
        return True


class Values(Objects):
    """What a function returned, not yet sorted into columns: the next op may be a function too."""

    @property
    def nbytes(self) -> int:
        """An estimate from a few of them, as all would cost a call for each."""
        sample = self.items[:: len(self) // _SAMPLED_VALUES + 1]
        return sum(map(_bytes_within, sample)) * len(self) // max(len(sample), 1)


def _bytes_within(value: Any, depth: int = 4) -> int:
    if isinstance(value, str | bytes):
        return len(value)
    if type(value) is list and value and depth:
        return len(value) * _bytes_within(value[0], depth - 1)
    if isinstance(value, tuple | dict) and depth:
        items = value.values() if isinstance(value, dict) else value
        return sum(_bytes_within(item, depth - 1) for item in items)
    nbytes = getattr(value, "nbytes", 8) if hasattr(type(value), "nbytes") else 8
    return nbytes if type(nbytes) is int else 8


class Nones(Column):
    def __init__(self, length: int) -> None:
        self.length = length

    def __len__(self) -> int:
        return self.length

    def take(self, rows: Ints) -> Column:
        return Nones(len(rows))

    def to_list(self) -> list[Any]:
        return [None] * self.length

    @property
    def nbytes(self) -> int:
        return 0

    @classmethod
    def merge(cls, columns: Sequence[Self]) -> Column:
        return Nones(sum(map(len, columns)))


class Dense(Column):
    """Arrays of one shape and dtype: `base[rows]`, or all of `base`.

    `rows` may have several dimensions, which is how batching stays lazy. `base` is an array, or a
    list of large arrays. `form` says what a scalar element is: "numpy", "python" or "array".
    """

    def __init__(
        self, base: Array | list[Array], rows: Ints | None = None, form: str = "numpy"
    ) -> None:
        self.base = base
        self.rows = rows
        self.form = form
        self.dtype: np.dtype[Any] = base[0].dtype if isinstance(base, list) else base.dtype
        cell = base[0].shape if isinstance(base, list) else base.shape[1:]
        self.shape: tuple[int, ...] = ((len(base),) if rows is None else rows.shape) + cell

    def __len__(self) -> int:
        return self.shape[0]

    def take(self, rows: Ints) -> Dense:
        return Dense(self.base, rows if self.rows is None else self.rows[rows], self.form)

    def grouped(self, *shape: int) -> Dense:
        """The same data, with the first dimension cut into those of `shape`."""
        if self.rows is not None:
            return Dense(self.base, self.rows.reshape(shape + self.rows.shape[1:]))
        if isinstance(self.base, list):
            return Dense(self.base, np.arange(len(self)).reshape(shape))
        return Dense(self.base.reshape(shape + self.shape[1:]))

    def array(self) -> Array:
        if self.rows is None and not isinstance(self.base, list):
            return self.base
        out = np.empty(self.shape, self.dtype)
        self.write(out)
        return out

    def write(self, out: Array) -> None:
        """Copies the data into a contiguous array of this shape."""
        base, rows = self.base, self.rows
        if not out.size:
            return
        if isinstance(base, list):
            cells = out.reshape(-1, *base[0].shape)
            for at, row in enumerate(range(len(base)) if rows is None else rows.ravel().tolist()):
                cells[at] = base[row]
        elif rows is None:
            out[...] = base
        elif base.flags.c_contiguous and base.flags.aligned:
            base.take(rows, axis=0, out=out, mode="clip")  # "raise" would write through a buffer.
        else:
            out[...] = base[rows]  # `take` would first copy all of `base`.

    def to_list(self) -> list[Any]:
        if isinstance(self.base, list) and self.rows is None:
            return self.base
        array = self.array()
        if self.form == "python":
            return array.tolist()  # type: ignore[no-any-return]
        if self.form == "array":
            return [array[row, ...] for row in range(len(array))]
        return list(array)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def layout(self) -> Hashable:
        return Dense, self.dtype, self.shape[1:], self.form

    @classmethod
    def merge(cls, columns: Sequence[Self]) -> Dense:
        first = columns[0]
        picks = [column.rows for column in columns if column.rows is not None]
        if len(picks) == len(columns):
            if all(column.base is first.base for column in columns):
                return Dense(first.base, np.concatenate(picks), first.form)
            large = len(first.shape) > 1 and first.nbytes >= LARGE_ROW_BYTES * len(first) > 0
            if large and all(rows.ndim == 1 for rows in picks):
                pairs = zip(columns, picks, strict=True)
                views = [column.base[row] for column, rows in pairs for row in rows.tolist()]
                return Dense(views, np.arange(len(views)))
        out = np.empty((sum(map(len, columns)), *first.shape[1:]), first.dtype)
        at = 0
        for column in columns:
            column.write(out[at : at + len(column)])
            at += len(column)
        return Dense(out, form=first.form)


class Struct(Column):
    """Containers of one kind, with a column for each key."""

    def __init__(self, container: Container, children: Sequence[Column], length: int) -> None:
        self.container = container
        self.children = children
        self.length = length

    def __len__(self) -> int:
        return self.length

    def take(self, rows: Ints) -> Column:
        return Struct(self.container, [child.take(rows) for child in self.children], len(rows))

    def to_list(self) -> list[Any]:
        if not self.children:
            return self.container.build_each([()] * self.length)
        return self.container.build_each(
            zip(*[child.to_list() for child in self.children], strict=True)
        )

    @property
    def nbytes(self) -> int:
        return sum(child.nbytes for child in self.children)

    @property
    def layout(self) -> Hashable:
        return self.container

    @classmethod
    def merge(cls, columns: Sequence[Self]) -> Column:
        by_key = zip(*[column.children for column in columns], strict=True)
        return Struct(columns[0].container, list(map(concat, by_key)), sum(map(len, columns)))

    @property
    def has_objects(self) -> bool:
        return any(child.has_objects for child in self.children)


class Mixed(Column):
    """Elements of several layouts. Row `i` is the next unread row of `children[tags[i]]`."""

    def __init__(self, children: Sequence[Column], tags: Ints) -> None:
        self.children = children
        self.tags = tags

    def __len__(self) -> int:
        return len(self.tags)

    def _by_child(self, tags: Ints) -> Ints:
        # NumPy sorts narrow integers by counting, which is many times faster.
        return np.argsort(tags.astype(np.min_scalar_type(len(self.children))), kind="stable")

    @cached_property
    def places(self) -> Ints:
        """Where each row would be if the children were joined."""
        return inverse_of(self._by_child(self.tags))

    def take(self, rows: Ints) -> Column:
        if not len(rows):
            return Nones(0)
        tags = self.tags[rows]
        counts = np.bincount(tags)
        present = np.flatnonzero(counts)
        places = self.places[rows[self._by_child(tags)]]
        firsts = offsets_of(list(map(len, self.children)))
        cuts = itertools.pairwise(offsets_of(counts[present]).tolist())
        parts = [
            self.children[tag].take(places[a:b] - firsts[tag])
            for tag, (a, b) in zip(present.tolist(), cuts, strict=True)
        ]
        return parts[0] if len(parts) == 1 else Mixed(parts, (np.cumsum(counts > 0) - 1)[tags])

    def to_list(self) -> list[Any]:
        values: list[Any] = []
        for child in self.children:
            values += child.to_list()
        return object_array(values)[self.places].tolist()  # type: ignore[no-any-return]

    @property
    def nbytes(self) -> int:
        return sum(child.nbytes for child in self.children) + self.tags.nbytes

    @classmethod
    def merge(cls, columns: Sequence[Column]) -> Column:
        if not any(isinstance(column, Mixed) for column in columns):
            return Mixed(columns, np.repeat(np.arange(len(columns)), list(map(len, columns))))
        # Children of one layout are joined, or each merge would add a level and more children.
        groups: dict[Hashable, tuple[int, list[Column]]] = {}
        tags = []
        for column in columns:
            mixed = column if isinstance(column, Mixed) else None
            seen: Counter[Hashable] = Counter()  # Siblings stay apart: their rows alternate.
            numbers = []
            for child in [column] if mixed is None else mixed.children:
                seen[layout := child.layout] += 1
                number, group = groups.setdefault((layout, seen[layout]), (len(groups), []))
                group.append(child)
                numbers.append(number)
            tags.append(
                np.repeat(numbers, len(column)) if mixed is None else np.take(numbers, mixed.tags)
            )
        return Mixed([concat(group) for _, group in groups.values()], np.concatenate(tags))

    @property
    def has_objects(self) -> bool:
        return any(child.has_objects for child in self.children)


def concat(columns: Sequence[Column]) -> Column:
    columns = [column for column in columns if len(column)]
    if len(columns) < 2:
        return columns[0] if columns else Nones(0)
    first = columns[0]
    layout = first.layout
    if all(column.layout == layout for column in columns):
        return type(first).merge(columns)
    if any(isinstance(column, Values) for column in columns):
        return Values([value for column in columns for value in column.to_list()])
    return Mixed.merge(columns)


def pair(first: Column, second: Column) -> Column:
    return Struct(Container("tuple", (0, 1)), [first, second], len(first))
