"""A block as bytes: a length, a msgpack header with its structure, then raw aligned buffers.

The same bytes lie in shared memory, in spill files and on the wire. Decoding copies nothing.
"""

import functools
import math
import struct
from collections.abc import Callable
from typing import Any

import msgpack
import numpy as np

from feedline_core.arrays import Array, Keys, offsets_of
from feedline_core.blocks import origins as origins_
from feedline_core.blocks.block import Block
from feedline_core.blocks.checks import MAX_NESTING, TOO_DEEP, check_block
from feedline_core.blocks.columns import Column, Dense, Mixed, Nones, Objects, Struct
from feedline_core.blocks.failure import Failure
from feedline_core.blocks.instances import ClassReference, Instances
from feedline_core.blocks.segments import Arrays, Lists, Segments, Text
from feedline_core.decoding import decoding
from feedline_core.errors import SerializationError
from feedline_core.extras import require
from feedline_core.nest import Container
from feedline_core.pickling import dumps

_LENGTH = struct.Struct("<Q")
_ALIGNMENT = 64

_Write = Callable[[Array], None]


def aligned(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


class Encoding:
    """A settled block, measured and ready to be written straight to where it is going."""

    def __init__(self, block: Block, *, origins: bool = True, gaps: bool = False) -> None:
        """With `gaps`, which only workers accept, records keep the framing between them.

        The class of an array subclass instance is then pickled as well as named, because the
        executor that reads it may not have loaded it.
        """
        self._gaps = gaps
        self._buffers: list[tuple[int, tuple[int, ...], np.dtype[Any], _Write]] = []
        self._size = 0
        failures = [
            (row, each.type_name, each.message, each.op, each.origin, each.traceback)
            for row, each in block.failures.items()
        ]
        header = [
            self._describe(block.values, "element", 0),
            self._describe_origins(block.origins) if origins else None,
            failures,
        ]
        self._header = msgpack.packb(header, default=int, unicode_errors="surrogatepass")
        self._start = aligned(_LENGTH.size + len(self._header))
        self.nbytes = self._start + self._size

    def write(self, out: Array) -> None:
        prefix = _LENGTH.pack(len(self._header)) + self._header
        out[: len(prefix)] = np.frombuffer(prefix, np.uint8)
        for offset, shape, dtype, write in self._buffers:
            write(np.ndarray(shape, dtype, out, self._start + offset))

    def to_array(self) -> Array:
        out = np.zeros(self.nbytes, np.uint8)
        self.write(out)
        return out

    def _buffer(self, dense: Dense) -> list[Any]:
        return self._reserve(dense.shape, dense.dtype, dense.write)

    def _reserve(self, shape: tuple[int, ...], dtype: np.dtype[Any], write: _Write) -> list[Any]:
        offset = self._size
        self._buffers.append((offset, shape, dtype, write))
        self._size += aligned(math.prod(shape) * dtype.itemsize)
        return [dtype_name(dtype), shape, offset]

    def _describe_origins(self, origins: Keys) -> list[Any]:
        """A buffer, followed for batches by the offsets, sizes and origins of their members."""
        levels: list[Any] = []
        if origins_.get_member_tables(origins):
            origins = origins_.compact_origins(origins)
        description = self._buffer(Dense(np.asarray(origins)))
        while tables := origins_.get_member_tables(origins):
            (table,) = tables
            origins = table.origins
            arrays = offsets_of(table.stops - table.starts), table.sizes, np.asarray(origins)
            levels.append([self._buffer(Dense(array)) for array in arrays])
        return description + levels

    def _describe_runs(self, column: Segments, path: str, depth: int) -> list[Any]:
        if (like := column.plain) is None:
            return self._describe(column.packed(), path, depth)
        _check_is_raw(like.dtype, path)
        shape = (int(column.lengths.sum()), *like.shape[1:])
        return ["dense", self._reserve(shape, like.dtype, column.write), like.form]

    def _describe(self, column: Column, path: str, depth: int) -> list[Any]:
        if depth > MAX_NESTING:
            raise SerializationError(TOO_DEEP)
        if isinstance(column, Dense):
            _check_is_raw(column.dtype, path)
            return ["dense", self._buffer(column), column.form]
        if isinstance(column, Struct):
            container = column.container
            pairs = zip(container.keys, column.children, strict=True)
            children = [
                self._describe(child, path + container.step(key), depth + 1) for key, child in pairs
            ]
            return [
                "struct", container.kind, container.keys, container.type_name, children, len(column)
            ]  # fmt: skip
        if isinstance(column, Mixed):
            children = [self._describe(child, path, depth + 1) for child in column.children]
            return ["mixed", children, self._buffer(Dense(column.tags))]
        if isinstance(column, Instances):
            reference = column.class_reference
            arrays = self._describe(column.data, path, depth + 1)
            attributes = self._describe(column.attributes, f"vars({path})", depth + 1)
            pickled_class = reference.get_pickle() if self._gaps else reference.pickled_class
            return ["instances", reference.name, arrays, attributes, pickled_class]
        if isinstance(column, Objects):
            column = Text.of([_pickle(item, path) for item in column.items], "pickle")
        if not isinstance(column, Segments):
            return ["nones", len(column)]
        if self._gaps and type(column) is Text and len(column):
            data, starts = column.span()
            parts = (Dense(each) for each in (data, starts, starts + column.lengths))
            return ["spans", *map(self._buffer, parts), column.form]
        flat = self._describe_runs(column, path, depth + 1)
        if isinstance(column, Arrays):
            return ["arrays", flat, self._buffer(Dense(column.shapes)), column.objects]
        offsets = self._buffer(Dense(offsets_of(column.lengths)))
        if isinstance(column, Text):
            return ["text", flat, offsets, column.form]
        return ["lists", flat, offsets]


def _check_is_raw(dtype: np.dtype[Any], path: str) -> None:
    if dtype.hasobject:
        raise SerializationError(
            f"{path} has the dtype {dtype}, whose Python objects cannot leave their process. "
            "Turn it into a dict of plain arrays in a map."
        )


def _pickle(item: Any, path: str) -> bytes:
    try:
        return dumps(item)
    except Exception as error:
        raise SerializationError(
            f"{path} is a {type(item).__name__}, which has to pass between workers but cannot be "
            f"pickled ({error}). Make and use it within one function."
        ) from error


def decode(buffer: Array, *, pickles: bool = False) -> Block:
    """The block in `buffer`. A pickle is refused unless `pickles`, and is opened only when read.

    Whoever accepts pickles trusts the sender already, and so is spared the checks.
    """
    if pickles:
        return _decode(buffer, gaps=True)
    with decoding("A worker's block"):
        block = _decode(buffer)
        check_block(block, len(buffer))
    return block


def _decode(buffer: Array, gaps: bool = False) -> Block:
    (length,) = _LENGTH.unpack_from(buffer.data)
    header = buffer.data[_LENGTH.size : _LENGTH.size + length]
    column, origins, failures = msgpack.unpackb(
        header, use_list=False, unicode_errors="surrogatepass"
    )
    start = aligned(_LENGTH.size + length)

    def array(dtype: Any, shape: tuple[int, ...], offset: int) -> Array:
        if offset < 0:
            raise ValueError("a buffer lies within the header")
        return np.ndarray(shape, dtype_named(dtype), buffer, start + offset)

    def build(kind: str, *parts: Any) -> Column:
        if kind == "dense":
            return Dense(array(*parts[0]), form=parts[1])
        if kind == "struct":
            return Struct(Container(*parts[:3]), [build(*child) for child in parts[3]], parts[4])
        if kind == "mixed":
            return Mixed([build(*child) for child in parts[0]], array(*parts[1]))
        if kind == "instances":
            reference = ClassReference(parts[0], pickled_class=parts[3] if gaps else None)
            return Instances(reference, data=build(*parts[1]), attributes=build(*parts[2]))
        if kind == "nones":
            return Nones(parts[0])
        if kind == "spans" and gaps:
            return Text(Dense(array(*parts[0])), array(*parts[1]), array(*parts[2]), parts[3])
        flat, bounds = build(*parts[0]), array(*parts[1])
        if kind == "arrays":
            return Arrays.of(flat, bounds, parts[2])
        if kind == "lists":
            return Lists(flat, bounds[:-1], bounds[1:])
        return Text(flat, bounds[:-1], bounds[1:], parts[2])

    values = build(*column)
    # It refers to itself, which would keep the buffer until the collector runs.
    build = None  # type: ignore[assignment]
    if origins:
        origins = _decode_origins(origins, array, copies_members=gaps)
    else:
        origins = _no_origins(len(values) + len(failures))
    return Block(values, origins, {row: Failure(*fields) for row, *fields in failures})


def _decode_origins(
    description: tuple[Any, ...], get_array: Callable[..., Array], *, copies_members: bool
) -> Keys:
    """On a worker the members are copied: a suspended op's origin outlives the chunk's memory."""
    tables: list[origins_.MemberTable] = []
    for level in reversed(description[3:]):
        arrays = [get_array(*buffer) for buffer in level]
        offsets, sizes, members = map(np.copy, arrays) if copies_members else arrays
        members = origins_.attach_member_tables(members, tables) if tables else members
        tables = [
            origins_.MemberTable(members, starts=offsets[:-1], stops=offsets[1:], sizes=sizes)
        ]
    origins = get_array(*description[:3])
    return origins_.attach_member_tables(origins, tables) if tables else origins


def _no_origins(length: int) -> Array:
    return np.ndarray((5, length), np.uint64, origins_.none(1), strides=(8, 0))


def dtype_name(dtype: np.dtype[Any]) -> Any:
    if dtype.names:
        fields = [dtype.fields[name] for name in dtype.names]  # type: ignore[index]
        formats = [(dtype_name(field[0].base), field[0].shape) for field in fields]
        return dtype.names, formats, [field[1] for field in fields], dtype.itemsize
    return f"ml_dtypes.{dtype.name}" if dtype.type.__module__ == "ml_dtypes" else dtype.str


@functools.lru_cache(256)
def dtype_named(name: Any) -> np.dtype[Any]:
    if not isinstance(name, str):
        names, formats, offsets, itemsize = name
        formats = [(dtype_named(base), shape) for base, shape in formats]
        return np.dtype(
            {"names": names, "formats": formats, "offsets": offsets, "itemsize": itemsize}
        )
    if name.startswith("ml_dtypes."):
        require("ml_dtypes", "bfloat16")  # Importing it teaches NumPy its names.
    dtype = np.dtype(name.removeprefix("ml_dtypes."))
    if dtype.hasobject:
        raise SerializationError("A block's raw buffers cannot hold Python objects.")
    return dtype
