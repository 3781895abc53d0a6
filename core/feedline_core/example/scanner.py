"""Lays out the kernel's tables, runs it, and hands out the values that it found."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from feedline_core.arrays import Array, Ints, offsets_of
from feedline_core.blocks.columns import LARGE_ROW_BYTES, Dense
from feedline_core.blocks.segments import Text
from feedline_core.example import table
from feedline_core.example.slots import BYTES, BadRecords, Slot

_CACHE_LINE = 64
_BUCKETS_PER_KEY = 16  # A collision is a mispredicted branch in every record.
_NOT_AN_EXAMPLE = (
    "is not a serialized tf.Example, or is cut short. Check what wrote it, or use "
    "ignore_errors() to skip it."
)


@functools.cache
def _kernel() -> ModuleType:
    from feedline_core.example import kernel  # Importing it compiles it, or loads it from disk.

    return kernel


class Scanner:
    """Finds these slots in any records. It keeps nothing between calls, so threads may share it."""

    def __init__(self, slots: Sequence[Slot]) -> None:
        self._slots = slots
        self._table = np.zeros(len(slots), table.SLOT)
        self._listed: list[str] = []
        constants = bytearray()
        for slot, row in zip(slots, self._table, strict=True):
            key = slot.key.encode()
            row["key_start"], row["key_size"] = len(constants), len(key)
            constants += key
            row["kind"], row["dense"] = slot.kind.tag, slot.family == "dense"
            row["size"], row["stride"] = table.ANY if slot.repeated else slot.size, slot.size
            row["required"] = not slot.repeated and slot.default is None
            scalar = slot.decoded_by_scan and slot.size == 1
            row["scalar_kind"] = slot.kind.tag if scalar else table.NO_SCALAR
            if slot.decoded_by_scan:
                row["listed"], row["width"] = table.DECODED, slot.size * slot.kind.dtype.itemsize
                row["default"] = len(constants)
                constants += b"" if slot.default is None else slot.default.tobytes()
            else:
                row["listed"] = len(self._listed)
                self._listed.append(slot.key)
        self._keys = [slot.key for slot in slots]
        self._constants = np.frombuffer(bytes(constants), np.uint8)
        self._buckets = np.full(1 << (_BUCKETS_PER_KEY * len(slots)).bit_length(), -1)
        _kernel().index_keys(self._constants, self._table, self._buckets)

    def scan(self, records: Text, batched: bool) -> Scan:
        """Raises `BadRecords` unless every record has what the slots ask for."""
        count = len(records)
        data, starts, stops = map(
            np.ascontiguousarray, (records.data, records.starts, records.stops)
        )
        slots = self._table.view(np.int64).copy().view(table.SLOT)  # Faster than field by field.
        # Outputs that lie a power of two apart would all compete for one set of the cache.
        targets = offsets_of((-(-count * slots["width"] // _CACHE_LINE) | 1) * _CACHE_LINE)
        slots["target"] = targets[:-1]
        out = np.empty(targets[-1], np.uint8)
        lists = np.empty((len(self._listed), 3, count + _CACHE_LINE // 8), np.int64)
        faults = np.zeros((count, 3), np.int64)
        if not _kernel().scan(
            data, starts, stops, batched, self._constants, slots, self._buckets, out, lists, faults
        ):
            bad = np.flatnonzero(faults[:, 0])
            reasons = [self._explain(*fault) for fault in faults[bad].tolist()]
            raise BadRecords(dict(zip(bad.tolist(), reasons, strict=True)))
        places = dict(zip(self._keys, targets[:-1].tolist(), strict=True))
        return Scan(data, count, out, places, dict(zip(self._listed, lists, strict=True)))

    def _explain(self, fault: int, row: int, found: int) -> str:
        if fault == table.NOT_AN_EXAMPLE:
            return _NOT_AN_EXAMPLE
        return self._slots[row].explain(fault, found)


@dataclass(frozen=True)
class Scan:
    """What some records, all of them good, hold for each slot."""

    data: Array
    records: int
    out: Array
    targets: dict[str, int]
    lists: dict[str, Ints]

    def decoded(self, slot: Slot, shape: tuple[int, ...]) -> Array:
        """All the numbers of a slot that the scan decodes, in any shape that holds them."""
        return np.ndarray(shape, slot.kind.dtype, self.out, self.targets[slot.key])

    def counts(self, slot: Slot) -> Ints:
        """How many values each record holds for any other slot."""
        return self.lists[slot.key][table.COUNT, : self.records]

    def values(self, slot: Slot, room: Ints | None = None) -> Dense | Text:
        """Those values. Each record's are filled up to its `room` with the slot's default."""
        return self._strings(slot, room) if slot.kind == BYTES else Dense(self.numbers(slot, room))

    def numbers(self, slot: Slot, room: Ints | None = None) -> Array:
        places, total, filler = self._places(slot, room)
        numbers = np.empty(total, slot.kind.dtype)
        if filler is not None:
            numbers.fill(filler[0])
        out = numbers.view(np.uint8)
        _kernel().gather_numbers(slot.kind.tag, self.data, self.lists[slot.key], places, out)
        return numbers

    def _strings(self, slot: Slot, room: Ints | None) -> Text:
        places, total, filler = self._places(slot, room)
        lists = self.lists[slot.key]
        size = (lists[table.STOP, : self.records] - lists[table.START, : self.records]).sum()
        if filler is None:
            # Images and the like stay in their records. Short strings are faster side by side.
            out, used = np.empty(0 if size >= LARGE_ROW_BYTES * total > 0 else size, np.uint8), 0
            starts, stops = np.empty(total, np.int64), np.empty(total, np.int64)
        else:
            text = Text.of(filler.tolist(), "bytes")
            out, used = np.empty(len(text.data) + size, np.uint8), len(text.data)
            out[:used] = text.data
            starts, stops = (np.tile(at, total // len(text)) for at in (text.starts, text.stops))
        used = _kernel().gather_strings(self.data, lists, places, starts, stops, out, used)
        return Text(Dense(out[:used] if len(out) else self.data), starts, stops, "bytes")

    def _places(self, slot: Slot, room: Ints | None) -> tuple[Ints, int, Array | None]:
        """Where each record's values go, how many there are in all, and what fills any gaps."""
        counts = self.counts(slot)
        offsets = offsets_of(counts if room is None else room)
        gaps = room is not None and offsets[-1] > counts.sum()
        return offsets[:-1], int(offsets[-1]), slot.default if gaps else None
