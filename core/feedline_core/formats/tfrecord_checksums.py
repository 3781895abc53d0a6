"""TFRecord's two checksums, for many records at once.

A record is a length (8 bytes), the length's checksum (4), the data, and the data's checksum (4).
A checksum is a CRC-32C, rotated and offset ("masked").
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from feedline_core import extras
from feedline_core.arrays import Array, Ints

HEADER_BYTES = 12
FOOTER_BYTES = 4
_LENGTH_BYTES = 5  # A record of a terabyte or more is taken for damage.
_MASK_OFFSET = np.uint32(0xA282EAD8)
_ONES = 0xFFFFFFFF
# Fed to a CRC register of zero, this word leaves all ones there, as at the start of a CRC.
_RESTART = 0x641F6454
# Below this mean size, a copy of the records costs less than a call for each.
_SMALL_RECORD_BYTES = 1024


@functools.cache
def crc_function() -> Callable[..., int]:
    return extras.require("crc32c", "tfrecord").crc32c  # type: ignore[no-any-return]


@functools.cache
def _length_tables() -> tuple[int, Array]:
    """A CRC is affine: a length's is that of zero, changed by a term for each of its bytes."""
    crc = crc_function()
    of_zero = crc(bytes(8))
    terms = [
        [crc((byte << 8 * at).to_bytes(8, "little")) ^ of_zero for byte in range(256)]
        for at in range(_LENGTH_BYTES)
    ]
    return of_zero, np.array(terms, np.uint32)


def _at_every_byte(data: Any, dtype: str) -> Array:
    """Item `i` is the number that starts at byte `i`."""
    count = max(len(data) - np.dtype(dtype).itemsize + 1, 0)
    return np.ndarray((count,), dtype, data, strides=(1,))


def _stored_crcs(data: memoryview, offsets: Ints) -> Array:
    rotated = _at_every_byte(data, "<u4")[offsets] - _MASK_OFFSET
    crcs: Array = (rotated << 15) | (rotated >> 17)
    return crcs


def are_headers(data: memoryview, offsets: Ints) -> Array:
    of_zero, tables = _length_tables()
    lengths = _at_every_byte(data, "<u8")[offsets]
    bytes_ = lengths.view(np.uint8).reshape(-1, 8)
    crcs = _stored_crcs(data, offsets + 8)
    for at, table in enumerate(tables):
        crcs ^= table.take(bytes_[:, at])
    return (crcs == of_zero) & (lengths < 1 << 8 * _LENGTH_BYTES)  # type: ignore[no-any-return]


def are_framed(data: memoryview, bounds: Ints) -> bool:
    """Whether each run of bytes starts with the header of a record that fills it."""
    starts, sizes = bounds[:-1], np.diff(bounds) - HEADER_BYTES - FOOTER_BYTES
    stated = _at_every_byte(data, "<i8")[starts]
    return bool((stated == sizes).all() and are_headers(data, starts).all())


def find_headers(data: memoryview) -> Ints:
    count = len(data) - HEADER_BYTES + 1
    if count <= 0:
        return np.empty(0, np.int64)
    bytes_ = np.frombuffer(data, np.uint8)
    zero = bytes_ == 0

    def all_zero(*places: int) -> Array:
        found: Array = functools.reduce(np.logical_and, [zero[at : at + count] for at in places])
        return found

    # A length ends in zeros. Runs of zeros are common, and are no empty record's header.
    offsets = np.flatnonzero(all_zero(5, 6, 7) & ~all_zero(0, 1, 2, 3, 4, 8))
    offsets = offsets[_first_checksum_byte_fits(bytes_, offsets)]
    headers: Ints = offsets[are_headers(data, offsets)]
    return headers


def _first_checksum_byte_fits(bytes_: Array, offsets: Ints) -> Array:
    """A quick test, for data such as 64-bit integers in which most offsets could be lengths."""
    of_zero, tables = _length_tables()
    found = bytes_[8:].take(offsets) - _MASK_OFFSET.astype(np.uint8)
    for at, table in enumerate((tables >> 15).astype(np.uint8)):
        found ^= np.frombuffer(bytes_[at:].take(offsets).tobytes().translate(table), np.uint8)
    return found == (of_zero >> 15) & 0xFF  # type: ignore[no-any-return]


def damaged_records(data: memoryview, bounds: Ints) -> list[int]:
    """Which records fail their data's checksum. `bounds` runs from 0 to the last one's end."""
    crc = crc_function()
    footers = bounds[1:] - FOOTER_BYTES
    expected = _stored_crcs(data, footers)
    if bounds[-1] < _SMALL_RECORD_BYTES * len(footers):
        # Its own inverted CRC after a record's data empties the register, and the next header is
        # rewritten to start it again. So one CRC of everything ends empty if all are sound.
        joined = np.array(data[: bounds[-1]])
        _at_every_byte(joined, "<u8")[bounds[:-1]] = 0
        _at_every_byte(joined, "<u4")[bounds[:-1] + 8] = _RESTART
        _at_every_byte(joined, "<u4")[footers] = ~expected
        if crc(joined, _ONES) == _ONES:
            return []
    spans = zip((bounds[:-1] + HEADER_BYTES).tolist(), footers.tolist(), strict=True)
    found = np.array([crc(data[start:stop]) for start, stop in spans], np.uint32)
    return np.flatnonzero(found != expected).tolist()
