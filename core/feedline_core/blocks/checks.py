"""Checks that a decoded block agrees with itself, so that reading it costs what its size says."""

import itertools
import math

import numpy as np

from feedline_core.arrays import Array
from feedline_core.blocks.block import Block
from feedline_core.blocks.columns import Column, Dense, Mixed, Struct
from feedline_core.blocks.instances import Instances
from feedline_core.blocks.origins import get_member_tables, has_valid_batch_numbers
from feedline_core.blocks.segments import Arrays, Segments, Text
from feedline_core.errors import SerializationError

MAX_NESTING = 100
TOO_DEEP = f"An element that leaves its process may be nested {MAX_NESTING} levels deep."
# Of values that take no bytes, such as `None`, a header alone could claim any number.
MAX_EMPTY_VALUES = 1 << 24

_CONTAINERS = ("tuple", "namedtuple", "dict", "mapping", "sparse", "ragged")


def check_block(block: Block, nbytes: int) -> None:
    """Raises `ValueError` where it does not. `nbytes` is the size that it came in."""
    walk = _Walk()
    walk.visit(block.values, 0)
    rows, origins = len(block), block.origins
    _require(origins.shape == (5, rows) and origins.dtype == np.uint64, "its origins do not fit")
    walk.visit_members(origins, 0)
    _require(walk.nbytes <= nbytes, "its buffers overlap")
    for row, failure in block.failures.items():
        texts = failure.type_name, failure.message, failure.op, failure.origin, failure.traceback
        _require(type(row) is int and 0 <= row < rows, "a failure has no row")
        _require(set(map(type, texts)) == {str} and failure.cause is None, "a failure is not text")


def _require(condition: object, otherwise: str) -> None:
    if not condition:
        raise ValueError(otherwise)


class _Walk:
    def __init__(self) -> None:
        self.nbytes = 0
        self._empty_values = 0

    def visit(self, column: Column, depth: int) -> None:
        if depth > MAX_NESTING:
            raise SerializationError(TOO_DEEP)
        if isinstance(column, Dense):
            self.nbytes += (nbytes := column.nbytes)
            if not nbytes:
                shape = column.shape if column.form == "python" else column.shape[:1]
                self._count_empty(math.prod(itertools.takewhile(bool, shape)))
        elif isinstance(column, Struct):
            self._visit_struct(column, depth)
        elif isinstance(column, Mixed):
            self._visit_mixed(column, depth)
        elif isinstance(column, Instances):
            self._visit_instances(column, depth)
        elif isinstance(column, Segments):
            self._visit_segments(column, depth)
        else:
            self._count_empty(len(column))

    def visit_members(self, origins: Array, depth: int) -> None:
        for table in get_member_tables(origins):
            _require(depth < MAX_NESTING, "its batches are nested too deeply")
            members, starts, stops = table.origins, table.starts, table.stops
            is_origins = members.ndim == 2 and len(members) == 5 and members.dtype == np.uint64
            _require(is_origins, "the origins of a batch's members do not fit")
            for array in (starts, table.sizes):
                _require(self._integers(array, 1).dtype == np.int64, "an index is not of int64")
            _require(len(starts) == len(table.sizes), "a batch has no size")
            is_inside = (starts >= 0) & (starts < stops) & (stops <= members.shape[1])
            _require(is_inside.all(), "a batch's members lie outside their table")
            _require(has_valid_batch_numbers(origins), "a batch number names no batch")
            self.nbytes += members.nbytes
            self.visit_members(members, depth + 1)

    def _count_empty(self, values: int) -> None:
        self._empty_values += values
        if self._empty_values > MAX_EMPTY_VALUES:
            raise SerializationError(
                f"A block may hold {MAX_EMPTY_VALUES:,} values of no size, such as None."
            )

    def _visit_struct(self, column: Struct, depth: int) -> None:
        container, rows = column.container, len(column)
        _require(container.kind in _CONTAINERS, "a container is of no known kind")
        _require(isinstance(container.type_name, str), "a container's type has no name")
        _require(len(set(container.keys)) == len(column.children), "a key has no column")
        for child in column.children:
            _require(len(child) == rows, "columns differ in length")
            self.visit(child, depth + 1)
        if not column.children:
            self._count_empty(rows)

    def _visit_mixed(self, column: Mixed, depth: int) -> None:
        tags = self._integers(column.tags, 1)
        _require(tags.max(initial=0) < len(column.children), "a tag names no column")
        counts = np.bincount(tags, minlength=len(column.children)).tolist()
        _require(counts == list(map(len, column.children)), "tags and columns disagree")
        for child in column.children:
            self.visit(child, depth + 1)

    def _visit_instances(self, column: Instances, depth: int) -> None:
        self.visit(column.data, depth + 1)
        self.visit(column.attributes, depth + 1)
        _require(len(column.data) == len(column.attributes), "columns differ in length")
        # Resolving it here ends the stream, before any element of the block is handed out.
        _require(column.class_reference.resolved_class is not None, "an instance has no class")

    def _visit_segments(self, column: Segments, depth: int) -> None:
        flat, starts, stops = column.flat, column.starts, column.stops
        if isinstance(column, Arrays):
            _require(self._integers(column.shapes, 2).min(initial=0) >= 0, "a size is negative")
        else:
            self._integers(starts, 1)
        # Each run starts where the one before it stops.
        within = not len(starts) or (starts[0] == 0 and stops[-1] == len(flat))
        _require(within and (starts <= stops).all(), "a run lies outside its column")
        if isinstance(column, Text):
            if column.form == "pickle":
                raise SerializationError("A worker sent a pickle, which a trainer never opens.")
            _require(column.form in ("bytes", "str", "int"), "text is of no known form")
            is_bytes = isinstance(flat, Dense) and flat.dtype == np.uint8 and len(flat.shape) == 1
            _require(is_bytes, "text is not made of bytes")
        self.visit(flat, depth + (not isinstance(flat, Dense)))

    def _integers(self, array: Array, rank: int) -> Array:
        _require(array.ndim == rank and array.dtype.kind in "iu", "an index is not of integers")
        self.nbytes += array.nbytes
        return array
