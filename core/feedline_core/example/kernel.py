"""Reads a whole block of serialized Examples in compiled code.

`scan` checks every record, finds the wanted lists, and decodes the numbers of fixed size. The other
lists cannot be placed until all have been counted, so `gather_*` copies them afterwards.

An Example is a run of `Features` messages, each a run of map entries, each a key and a `Feature`,
which holds one list. Of several entries with one key, the last counts.
"""

from feedline_core.arrays import Array, Ints
from feedline_core.example import table
from feedline_core.example.native import copy, entry_point, inlined, item, load, numba, store
from feedline_core.example.wire import (
    BAD,
    FIRST,
    SECOND,
    field,
    read_list,
    sized,
    skip,
    varint,
    word,
)

_BYTES_IN = numba.types.Array(numba.uint8, 1, "C", readonly=True)
_INTS_IN = numba.types.Array(numba.int64, 1, "C", readonly=True)
_BYTES, _INTS, _ROWS = numba.uint8[::1], numba.int64[::1], numba.int64[:, ::1]
_SLOTS = numba.from_dtype(table.SLOT)[::1]

_GOLDEN_RATIO = -0x61C8864680B583EB
_ABSENT, _DONE = -1, -2  # What a slot's `found_start` may say instead.

# Nearly every entry is short, and written in one way, which two loads can recognise:
#   FIRST size FIRST key_size <key> SECOND n+4 kind n+2 FIRST n <n bytes>
_HEAD_MASK, _HEAD = 0x80FF80FF, FIRST | FIRST << 16
_MIDDLE_MASK, _MIDDLE = 0xFFFFFF00FFFF, SECOND | 4 << 8 | 2 << 24 | FIRST << 32
_MIDDLE_SIZES = 1 << 8 | 1 << 24 | 1 << 40


@inlined
def _bucket(data: Array, start: int, size: int, keys: Array, slots: Array, buckets: Ints) -> int:
    """The bucket that holds this key's slot, or the empty one where it would be."""
    head = word(data, start, start + size)
    code, at = head * _GOLDEN_RATIO, 8
    while at < size:  # The last word overlaps the one before it.
        code = (code ^ (code >> 32) ^ load(data, start + min(at, size - 8))) * _GOLDEN_RATIO
        at += 8
    bucket = (code ^ (code >> 32)) * _GOLDEN_RATIO >> 32
    while True:
        bucket &= len(buckets) - 1
        if item(buckets, bucket) < 0:
            return bucket
        slot = item(slots, item(buckets, bucket))
        if slot.key_head == head and slot.key_size == size:
            at = size - 8
            while at > 0 and load(data, start + at) == load(keys, slot.key_start + at):
                at -= 8
            if at <= 0:
                return bucket
        bucket += 1


@inlined
def _usual_entry(data: Array, at: int, stop: int) -> tuple[int, int, int, int]:
    """The key's size, the list's kind, and the bounds of its bytes, which end with the entry.

    The kind is `BAD` if the entry is not of the usual form, which says nothing against it.
    """
    if at + 8 <= len(data):
        head = load(data, at)
        end, key_size = at + 2 + (head >> 8 & 0x7F), head >> 24 & 0x7F
        start = at + key_size + 10
        if head & _HEAD_MASK == _HEAD and start < end <= stop and start + 2 <= len(data):
            middle = load(data, start - 6)
            if middle & _MIDDLE_MASK == _MIDDLE + (end - start) * _MIDDLE_SIZES:
                return key_size, middle >> 16 & 0xFF, start, end
    return 0, BAD, 0, 0


@inlined
def _any_entry(data: Array, at: int, stop: int) -> tuple[int, int, int, int, int]:
    """The bounds of the key and of the `Feature`, and the entry's end, which may be `BAD`."""
    tag, at, stop = field(data, at, stop)
    if tag == FIRST:
        tag, start, end = field(data, at, stop)
        if tag != BAD:
            next_tag, next_start, next_end = field(data, end, stop)
            if next_end == stop and tag == FIRST and next_tag == SECOND:
                return start, end, next_start, next_end, stop
            if next_end == stop and tag == SECOND and next_tag == FIRST:
                return next_start, next_end, start, end, stop
    return 0, 0, 0, 0, BAD


@inlined
def _read_entries(
    data: Array,
    at: int,
    stop: int,
    record: int,
    batched: bool,
    keys: Array,
    slots: Array,
    buckets: Ints,
    out: Array,
) -> bool:
    """Decodes the usual scalars, and notes where the other features are. False if malformed."""
    while at < stop:
        key_size, kind, payload, end = _usual_entry(data, at, stop)
        if kind != BAD:
            key, feature_start, feature_stop, at = at + 4, payload - 4, end, end
        else:
            key, key_stop, feature_start, feature_stop, at = _any_entry(data, at, stop)
            key_size = key_stop - key
            if at == BAD:
                return False
        row = item(buckets, _bucket(data, key, key_size, keys, slots, buckets))
        if row < 0:
            continue
        slot = item(slots, row)
        if kind == slot.scalar_kind == table.FLOAT_LIST and end - payload == 4:
            copy(out, slot.target + 4 * record, data, payload, 4)
            slot.found_start = _DONE
            continue
        if kind == slot.scalar_kind == table.INT64_LIST:
            value, value_end = varint(data, payload, end)
            if value_end == end:
                store(out, slot.target + 8 * record, value)
                slot.found_start = _DONE
                continue
        # A `Feature` of no kind is absent. In a batch, TensorFlow lets it empty an earlier list.
        if feature_start < feature_stop or (batched and not slot.dense):
            slot.found_start, slot.found_stop = feature_start, feature_stop
    return True


@inlined
def _read_feature(
    data: Array, record: int, constants: Array, slots: Array, row: int, out: Array, lists: Ints
) -> tuple[int, int]:
    """Checks what was noted for a slot, and decodes or lists it. Returns a fault and its detail."""
    slot = item(slots, row)
    decoded, to = slot.listed == table.DECODED, slot.target + record * slot.width
    at = stop = count = 0
    if slot.found_start == _ABSENT:
        if slot.required:
            return table.MISSING, 0
        if decoded:
            copy(out, to, constants, slot.default, slot.width)
    elif slot.found_start < slot.found_stop:
        kind, at, stop = field(data, slot.found_start, slot.found_stop)
        if kind != slot.kind:
            return table.WRONG_KIND, kind
        count = read_list(kind, data, at, stop, out, to, slot.size if decoded else 0)
        if count == BAD:
            return table.MALFORMED, 0
        if count != slot.size and (
            slot.size != table.ANY or (slot.stride > 1 and count % slot.stride)
        ):
            return table.WRONG_SIZE, count
    if not decoded:
        lists[slot.listed, table.START, record] = at
        lists[slot.listed, table.STOP, record] = stop
        lists[slot.listed, table.COUNT, record] = count
    return table.FINE, 0


@entry_point(_BYTES_IN, _SLOTS, _INTS)
def index_keys(constants: Array, slots: Array, buckets: Ints) -> None:
    """Fills a hash table, whose length is a power of two and whose buckets are all negative."""
    for row in range(len(slots)):
        start, size = slots[row].key_start, slots[row].key_size
        slots[row].key_head = word(constants, start, start + size)
        slots[row].found_start = _ABSENT
        buckets[_bucket(constants, start, size, constants, slots, buckets)] = row


@entry_point(
    *(_BYTES_IN, _INTS_IN, _INTS_IN, numba.boolean),
    *(_BYTES_IN, _SLOTS, _INTS),
    *(_BYTES, numba.int64[:, :, ::1], _ROWS),
)
def scan(
    data: Array,
    starts: Ints,
    stops: Ints,
    batched: bool,
    constants: Array,
    slots: Array,
    buckets: Ints,
    out: Array,
    lists: Ints,
    faults: Ints,
) -> bool:
    """Fills `out` and `lists`, or a record's row of `faults`. Returns whether all are good."""
    good = True
    for record in range(len(starts)):
        at, stop = starts[record], stops[record]
        if not 0 <= at <= stop <= len(data):
            at = BAD
        while BAD < at < stop:
            tag, start, end = field(data, at, stop)
            if tag != FIRST:
                end = skip(data, at, stop)
            elif not _read_entries(
                data, start, end, record, batched, constants, slots, buckets, out
            ):
                end = BAD
            at = end
        fault, culprit, detail = (table.NOT_AN_EXAMPLE if at == BAD else table.FINE), 0, 0
        for row in range(len(slots)):
            if item(slots, row).found_start != _DONE and not fault:
                culprit = row
                fault, detail = _read_feature(data, record, constants, slots, row, out, lists)
            item(slots, row).found_start = _ABSENT
        if fault:
            faults[record, 0], faults[record, 1], faults[record, 2] = fault, culprit, detail
            good = False
    return good


@entry_point(numba.int64, _BYTES_IN, _ROWS, _INTS_IN, _BYTES)
def gather_numbers(kind: int, data: Array, lists: Ints, places: Ints, out: Array) -> None:
    """Decodes each record's list into `out`, from its place on. Places count values."""
    width = 4 if kind == table.FLOAT_LIST else 8
    for record in range(len(places)):
        at, stop = lists[table.START, record], lists[table.STOP, record]
        read_list(kind, data, at, stop, out, places[record] * width, lists[table.COUNT, record])


@entry_point(_BYTES_IN, _ROWS, _INTS_IN, _INTS, _INTS, _BYTES, numba.int64)
def gather_strings(
    data: Array, lists: Ints, places: Ints, starts: Ints, stops: Ints, out: Array, used: int
) -> int:
    """Appends the strings to the `used` bytes of `out`, and notes their bounds at their places.

    If `out` is empty, they stay where they are, and the bounds are those within `data`.
    """
    for record in range(len(places)):
        at, stop = lists[table.START, record], lists[table.STOP, record]
        for place in range(places[record], places[record] + lists[table.COUNT, record]):
            start, at = sized(data, at + 1, stop)
            size = at - start
            if len(out):
                copy(out, used, data, start, size)
                start, used = used, used + size
            starts[place], stops[place] = start, start + size
    return used
