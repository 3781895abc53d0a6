"""Columns whose elements differ in size: each is a run of rows of one flat column."""

import io
import itertools
import pickle
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from feedline_core.arrays import Array, Ints, expand_runs, object_array, offsets_of
from feedline_core.blocks.columns import LARGE_ROW_BYTES, Column, Dense, concat

# A step in Python for each run beats NumPy where runs are this long, or fewer than this.
_LONG_RUN_BYTES = 512
_FEW_RUNS = 48
# Runs of fewer items are copied through an index per item.
_SHORT_RUN = 6
_FRAMING_BYTES = 16
_NO_BYTES = Dense(np.empty(0, np.uint8))


def _copy_runs(source: Array, starts: Ints, lengths: Ints, out: Array) -> None:
    """Copies runs of one vector of bytes, one after another, into another."""
    targets = offsets_of(lengths)[:-1]
    # A run of w to 2w bytes is covered by its first w and its last w. So all the runs of such a
    # class are copied as items of one width, which NumPy can index.
    classes = np.frexp(np.minimum(lengths, _LONG_RUN_BYTES))[1]
    counts = np.bincount(classes)
    alone = counts < _FEW_RUNS
    alone[_LONG_RUN_BYTES.bit_length() :] = True
    for bits in (np.flatnonzero(~alone[1:]) + 1).tolist():
        rows, width = np.flatnonzero(classes == bits), 1 << bits - 1
        items, slots = (
            np.ndarray((len(each) - width + 1,), f"V{width}", each, strides=(1,))
            for each in (source, out)
        )
        at, to, tails = starts[rows], targets[rows], lengths[rows] - width
        slots[to] = items[at]
        slots[to + tails] = items[at + tails]
    if counts[alone].any():
        rows, from_, into = np.flatnonzero(alone[classes]), source.data, out.data
        for a, b, size in zip(*(x[rows].tolist() for x in (starts, targets, lengths)), strict=True):
            into[b : b + size] = from_[a : a + size]


def _bytes_of(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)


class Segments(Column):
    """Element `i` is `flat[starts[i]:stops[i]]`. The runs may overlap, or leave gaps."""

    def __init__(self, flat: Column, starts: Ints, stops: Ints) -> None:
        self.flat = flat
        self.starts = starts
        self.stops = stops
        self.borrowed = False

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def lengths(self) -> Ints:
        return self.stops - self.starts

    def _copy(self) -> Self:
        twin = object.__new__(type(self))  # `copy.copy` takes several times as long.
        vars(twin).update(vars(self))
        return twin

    def take(self, rows: Ints) -> Self:
        taken = self._copy()
        taken.starts, taken.stops, taken.borrowed = self.starts[rows], self.stops[rows], True
        return taken

    @property
    def _adjacent(self) -> bool:
        return bool((self.starts[1:] == self.stops[:-1]).all())

    @property
    def plain(self) -> Dense | None:
        """A column like `packed()` in all but its rows, if `write` can stand in for that."""
        flat = self.flat
        if not isinstance(flat, Dense) or flat.rows is not None or isinstance(flat.base, list):
            return None
        return flat if flat.base.flags.c_contiguous else None

    def write(self, out: Array) -> None:
        """Copies the runs of a `plain` column, one after another, into a contiguous array."""
        flat, starts = self.plain, self.starts
        if flat is None:
            raise TypeError("Only runs of one array can be written.")
        if not out.size:
            return
        if self._adjacent:
            out[...] = flat.array()[starts[0] : self.stops[-1]]
        elif len(out) < _SHORT_RUN * len(starts):
            flat.take(expand_runs(starts, self.lengths)).write(out)
        else:
            size = out.nbytes // len(out)
            _copy_runs(_bytes_of(flat.array()), starts * size, self.lengths * size, _bytes_of(out))

    def packed(self) -> Column:
        """The runs, one after another, owned by the caller."""
        flat, starts = self.flat, self.starts
        if not len(starts):
            return flat.take(starts)
        if not self.borrowed and self.stops[-1] - starts[0] == len(flat) and self._adjacent:
            return flat
        if (plain := self.plain) is not None:
            return _written([self], plain)
        return flat.take(expand_runs(starts, self.lengths))

    def _bounds(self) -> itertools.pairwise[tuple[int, int]]:
        return itertools.pairwise(offsets_of(self.lengths).tolist())

    @property
    def nbytes(self) -> int:
        share = int(self.lengths.sum()) / max(len(self.flat), 1)
        return round(self.flat.nbytes * share) + self.starts.nbytes

    @classmethod
    def merge(cls, columns: Sequence[Self]) -> Self:
        merged = columns[0]._copy()
        offsets = offsets_of(np.concatenate([column.lengths for column in columns]))
        plains = [column.plain for column in columns]
        if (
            plains[0] is not None
            and len({each if each is None else each.layout for each in plains}) == 1
        ):
            merged.flat = _written(columns, plains[0])
        else:
            parts = [column.packed() for column in columns]
            merged.flat = concat(parts) if offsets[-1] else parts[0]
        merged.starts, merged.stops, merged.borrowed = offsets[:-1], offsets[1:], False
        return merged

    @property
    def has_objects(self) -> bool:
        return self.flat.has_objects


def _written(columns: Sequence[Segments], like: Dense) -> Dense:
    offsets = offsets_of([column.lengths.sum() for column in columns]).tolist()
    out = np.empty((offsets[-1], *like.shape[1:]), like.dtype)
    for column, (start, stop) in zip(columns, itertools.pairwise(offsets), strict=True):
        column.write(out[start:stop])
    return Dense(out, form=like.form)


class Lists(Segments):
    def to_list(self) -> list[Any]:
        items = self.packed().to_list()
        return [items[a:b] for a, b in self._bounds()]


class Arrays(Segments):
    """Arrays of one dtype and rank. Over anything but plain numbers, they are object arrays."""

    def __init__(
        self, flat: Column, starts: Ints, stops: Ints, shapes: Ints, objects: bool = False
    ) -> None:
        super().__init__(flat, starts, stops)
        self.shapes = shapes
        self.objects = objects

    @classmethod
    def of(cls, flat: Column, shapes: Ints, objects: bool = False) -> Arrays:
        offsets = offsets_of(shapes.prod(axis=1))
        return cls(flat, offsets[:-1], offsets[1:], shapes, objects)

    def take(self, rows: Ints) -> Self:
        taken = super().take(rows)
        taken.shapes = self.shapes[rows]
        return taken

    def to_list(self) -> list[Any]:
        flat = self.packed()
        plain = isinstance(flat, Dense) and not self.objects
        items = flat.array() if isinstance(flat, Dense) and plain else object_array(flat.to_list())
        runs = [items[a:b] for a, b in self._bounds()]
        if self.shapes.shape[1] == 1:
            return runs
        return [run.reshape(shape) for run, shape in zip(runs, self.shapes.tolist(), strict=True)]

    @property
    def layout(self) -> Hashable:
        return Arrays, self.shapes.shape[1], self.objects or self.flat.layout

    @classmethod
    def merge(cls, columns: Sequence[Self]) -> Self:
        merged = super().merge(columns)
        merged.shapes = np.concatenate([column.shapes for column in columns])
        return merged


class Text(Segments):
    """Runs of bytes. `form` says what they spell: "bytes", "str", "int" (in hex) or "pickle"."""

    def __init__(self, flat: Column, starts: Ints, stops: Ints, form: str) -> None:
        super().__init__(flat, starts, stops)
        self.form = form

    @classmethod
    def within(cls, data: Any, starts: Ints, stops: Ints, form: str) -> Text:
        """Runs of any buffer, with no copy. "str" runs must be valid UTF-8."""
        return cls(Dense(np.frombuffer(data, np.uint8)), starts, stops, form)

    @classmethod
    def of(cls, items: Sequence[Any], form: str) -> Text:
        """The items are `str`, or buffers of bytes that never change."""
        data = None
        if form == "str" and (joined := "".join(items)).isascii():
            data = joined.encode()
        elif form == "str":
            items = [item.encode("utf-8", "surrogatepass") for item in items]
        offsets = offsets_of(np.fromiter(map(len, items), np.int64, len(items)))
        if data is None and offsets[-1] >= LARGE_ROW_BYTES * len(items) > 0:
            return LongText(list(items), form)
        return Text.within(
            b"".join(items) if data is None else data, offsets[:-1], offsets[1:], form
        )

    @property
    def data(self) -> Array:
        """The bytes that `starts` and `stops` point into."""
        if not isinstance(self.flat, Dense):
            raise TypeError("A text column is made of bytes.")
        return self.flat.array()

    def packed_bytes(self) -> Array:
        """The runs, one after another. Unlike `packed()`, it may be a view."""
        if len(self) and self._adjacent:
            return self.data[self.starts[0] : self.stops[-1]]
        return _written([self], _NO_BYTES).array()

    def views(self) -> Iterable[bytes | memoryview]:
        """Each run, with no copy. Many views alive at once would keep the collector busy."""
        view = self.data.data
        return (view[a:b] for a, b in zip(self.starts.tolist(), self.stops.tolist(), strict=True))

    def to_list(self) -> list[Any]:
        lengths = self.lengths
        if len(self) < _FEW_RUNS or lengths.sum() >= _LONG_RUN_BYTES * len(self):
            return self._spelled(self.views())
        # A file's `read` cuts runs off in C, at a quarter of the cost of a slice for each.
        runs = map(io.BytesIO(self.packed_bytes().data).read, lengths.tolist())
        if self.form == "bytes":
            return list(runs)
        if self.form != "str":
            return self._spelled(runs)
        try:
            return list(map(bytes.decode, runs))
        except UnicodeDecodeError:  # Naming an error handler would slow every other string.
            return self._spelled(self.views())

    def _spelled(self, runs: Iterable[bytes | memoryview]) -> list[Any]:
        if self.form == "str":
            return [str(run, "utf-8", "surrogatepass") for run in runs]
        if self.form == "int":
            return [int(bytes(run), 16) for run in runs]
        return list(map(pickle.loads, runs) if self.form == "pickle" else map(bytes, runs))

    @classmethod
    def merge(cls, columns: Sequence[Text]) -> Text:
        form, lengths = columns[0].form, np.concatenate([column.lengths for column in columns])
        if lengths.sum() >= LARGE_ROW_BYTES * len(lengths):
            return LongText([run for column in columns for run in column.views()], form)
        spans = [column.span() for column in columns]
        offsets = offsets_of([len(data) for data, _ in spans])
        starts = np.concatenate([at + offset for (_, at), offset in zip(spans, offsets)])  # noqa: B905
        return Text(
            Dense(np.concatenate([data for data, _ in spans])), starts, starts + lengths, form
        )

    def span(self) -> tuple[Array, Ints]:
        """Few more bytes than the runs need, and where in those each run starts."""
        lengths = self.lengths
        low, high = self.starts.min(), self.stops.max()
        # Records as they were read have only their framing between them: copy that along.
        if high - low <= lengths.sum() + _FRAMING_BYTES * len(self):
            return self.data[low:high], self.starts - low
        return self.packed_bytes(), offsets_of(lengths)[:-1]

    @property
    def layout(self) -> Hashable:
        return Text, self.form

    @property
    def has_objects(self) -> bool:
        return self.form == "pickle"


class LongText(Text):
    """Large runs, each left where it is, so that they are copied only to where they are wanted.

    `starts` and `stops` say where the runs would lie if they were joined, which `flat` does.
    """

    def __init__(self, runs: list[bytes | memoryview], form: str) -> None:
        offsets = offsets_of(np.fromiter(map(len, runs), np.int64, len(runs)))
        self.starts, self.stops = offsets[:-1], offsets[1:]
        self.borrowed = False
        self.form = form
        self._runs = runs

    def __reduce__(self) -> tuple[Any, ...]:
        return LongText, (list(map(bytes, self._runs)), self.form)

    @cached_property
    def flat(self) -> Column:  # type: ignore[override]
        return self.packed()

    def take(self, rows: Ints) -> Self:
        return type(self)(list(map(self._runs.__getitem__, rows.tolist())), self.form)

    @property
    def plain(self) -> Dense:
        return _NO_BYTES

    def write(self, out: Array) -> None:
        into = out.data
        for run, (start, stop) in zip(self._runs, self._bounds(), strict=True):
            into[start:stop] = run

    def packed(self) -> Column:
        return _written([self], _NO_BYTES)

    def views(self) -> Sequence[bytes | memoryview]:
        return self._runs

    def to_list(self) -> list[Any]:
        return self._spelled(self._runs)

    @property
    def nbytes(self) -> int:
        return int(self.lengths.sum()) + self.starts.nbytes
