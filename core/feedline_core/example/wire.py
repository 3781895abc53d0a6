"""Compiled readers for the parts of protobuf's encoding that an Example uses.

Each reads `data` from `at`, and is trusted with nothing from `stop` on: it checks every length
against `stop`, and returns `BAD` for what does not fit. It may load a whole word that reaches past
`stop`, but only within `data`, and those bytes never change its result.
"""

from feedline_core.arrays import Array
from feedline_core.example import table
from feedline_core.example.native import (
    byte,
    copy,
    inlined,
    leading_zeros,
    load,
    store,
    trailing_zeros,
)

BAD = -1

_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5
# The tags of a message's first and second fields, when those have a length.
FIRST, SECOND = 1 << 3 | _DELIMITED, 2 << 3 | _DELIMITED
_ONE_INTEGER, _ONE_FLOAT = 1 << 3 | _VARINT, 1 << 3 | _FIXED32

_LONGEST_VARINT = 10
_LOW_BITS = 0x0101010101010101
_HIGH_BITS = ~(0x7F * _LOW_BITS)
_GATHER_HIGH_BITS = 0x0002040810204081  # Multiplying by it moves them all into the top byte.
_WINDOW = 64


@inlined
def word(data: Array, at: int, stop: int) -> int:
    """The next eight bytes as a number, or fewer if `stop` comes first."""
    size = min(stop - at, 8)
    if size > 0 and at + 8 <= len(data):
        return load(data, at) & ~(-256 << (8 * size - 8))
    number = 0
    while size > 0:
        size -= 1
        number = number << 8 | byte(data, at + size)
    return number


@inlined
def _value_of(bits: int) -> int:
    """The low seven bits of each byte, side by side."""
    bits = bits & 0x007F007F007F007F | (bits & 0x7F007F007F007F00) >> 1
    bits = bits & 0x00003FFF00003FFF | (bits & 0x3FFF00003FFF0000) >> 2
    return bits & 0x000000000FFFFFFF | (bits & 0x0FFFFFFF00000000) >> 4


@inlined
def varint(data: Array, at: int, stop: int) -> tuple[int, int]:
    """The number at `at`, and where it ends."""
    if at + 8 <= len(data):
        # Lengths vary at random, so this takes no branch that depends on one.
        bits = load(data, at)
        last_bytes = ~bits & _HIGH_BITS
        if last_bytes:
            end = at + (trailing_zeros(last_bytes) >> 3) + 1
            if end <= stop:
                return _value_of(bits & (last_bytes ^ (last_bytes - 1))), end
    value = shift = 0
    while at < stop and shift < 7 * _LONGEST_VARINT:
        value |= (byte(data, at) & 0x7F) << shift
        if byte(data, at) < 0x80:
            return value, at + 1
        at, shift = at + 1, shift + 7
    return 0, BAD


@inlined
def sized(data: Array, at: int, stop: int) -> tuple[int, int]:
    """The bounds of what follows the length at `at`. It is their end that may be `BAD`."""
    if at < stop and byte(data, at) < 0x80:
        size, start = byte(data, at), at + 1
    else:
        size, start = varint(data, at, stop)
        if start == BAD or size < 0:
            return start, BAD
    return start, (start + size if size <= stop - start else BAD)


@inlined
def field(data: Array, at: int, stop: int) -> tuple[int, int, int]:
    """The tag and the bounds of a field that has a length. The tag and the end may be `BAD`."""
    start, end = sized(data, at + 1, stop)
    return (BAD if end == BAD else byte(data, at)), start, end


@inlined
def skip(data: Array, at: int, stop: int) -> int:
    """Where an unknown field ends. A group is `BAD`, as it is to TensorFlow."""
    tag, at = varint(data, at, stop)
    if at == BAD or tag >> 3 <= 0:
        return BAD
    if tag & 7 == _VARINT:
        return varint(data, at, stop)[1]
    if tag & 7 == _DELIMITED:
        return sized(data, at, stop)[1]
    at += 8 if tag & 7 == _FIXED64 else 4
    return at if tag & 7 in (_FIXED64, _FIXED32) and at <= stop else BAD


@inlined
def read_list(kind: int, data: Array, at: int, stop: int, out: Array, to: int, room: int) -> int:
    """Counts a list's values. Of numbers, it stores the first `room` in `out`, from byte `to` on.

    Like TensorFlow, it reads either one packed run or single values.
    """
    if kind == table.BYTES_LIST:
        return _count_strings(data, at, stop)
    if at == stop or byte(data, at) != FIRST:
        return _single_numbers(kind, data, at, stop, out, to, room)
    at, stop = sized(data, at + 1, stop)
    if stop == BAD:
        return BAD
    if kind == table.INT64_LIST:
        return _packed_integers(data, at, stop, out, to, room)
    if room:
        copy(out, to, data, at, min(stop - at, 4 * room))
    return BAD if (stop - at) & 3 else (stop - at) >> 2


@inlined
def _count_strings(data: Array, at: int, stop: int) -> int:
    count = 0
    while at < stop:
        tag, _, at = field(data, at, stop)
        if tag != FIRST:
            return BAD
        count += 1
    return count


@inlined
def _single_numbers(
    kind: int, data: Array, at: int, stop: int, out: Array, to: int, room: int
) -> int:
    count = 0
    while at < stop:
        if kind == table.FLOAT_LIST:
            end = at + 5
            if end > stop or byte(data, at) != _ONE_FLOAT:
                return BAD
            if count < room:
                copy(out, to + 4 * count, data, at + 1, 4)
        else:
            value, end = varint(data, at + 1, stop)
            if end == BAD or byte(data, at) != _ONE_INTEGER:
                return BAD
            if count < room:
                store(out, to + 8 * count, value)
        at, count = end, count + 1
    return count


@inlined
def _ends_in_window(data: Array, at: int) -> int:
    """A bit for each of the next 64 bytes, set if a number ends with it."""
    ends = 0
    for index in range(0, _WINDOW, 8):
        ends |= ((~load(data, at + index) & _HIGH_BITS) * _GATHER_HIGH_BITS >> 56 & 0xFF) << index
    return ends


@inlined
def _packed_integers(data: Array, at: int, stop: int, out: Array, to: int, room: int) -> int:
    count = 0
    # With the ends of many values known beforehand, the processor need not decode them in turn.
    while at + _WINDOW + 8 <= stop and count < room:
        window, ends = at + 1, _ends_in_window(data, at)
        if not ends:
            return BAD
        while ends and count < room:
            end = window + trailing_zeros(ends)
            if end - at <= 8:
                value = _value_of(load(data, at) & ((1 << (8 * (end - at) - 1)) - 1))
            else:
                value, end = varint(data, at, stop)
                if end == BAD:
                    return BAD
            store(out, to + 8 * count, value)
            at, ends, count = end, ends & (ends - 1), count + 1
    while at < stop and count < room:
        value, at = varint(data, at, stop)
        if at == BAD:
            return BAD
        store(out, to + 8 * count, value)
        count += 1
    if at < stop and byte(data, stop - 1) >= 0x80:
        return BAD
    # The rest are only counted, by their last bytes. The zeros that fill a short word count too.
    count -= (at - stop) & 7
    unfinished = 0
    while at < stop:
        last_bytes = ~word(data, at, stop) & _HIGH_BITS
        count += ((last_bytes >> 7) & _LOW_BITS) * _LOW_BITS >> 56
        if unfinished + (trailing_zeros(last_bytes) >> 3) >= _LONGEST_VARINT:
            return BAD
        unfinished = leading_zeros(last_bytes) >> 3 if last_bytes else unfinished + 8
        at += 8
    return count
