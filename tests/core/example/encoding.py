"""Writes `tf.Example` records, in the usual way and in every other that protobuf allows."""

import struct
from collections.abc import Sequence
from typing import Any

NO_KIND = b""


def varint(number: int) -> bytes:
    number &= 2**64 - 1
    out = bytearray()
    while number >= 0x80:
        out.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*out, number])


def field(number: int, payload: bytes) -> bytes:
    return varint(number << 3 | 2) + varint(len(payload)) + payload


def strings(values: Sequence[bytes]) -> bytes:
    return field(1, b"".join(field(1, value) for value in values))


def floats(values: Sequence[float], packed: bool = True) -> bytes:
    return field(2, _list([struct.pack("<f", value) for value in values], b"\x0d", packed))


def integers(values: Sequence[int], packed: bool = True) -> bytes:
    return field(3, _list(list(map(varint, values)), b"\x08", packed))


def _list(items: list[bytes], tag: bytes, packed: bool) -> bytes:
    return field(1, b"".join(items)) if packed and items else b"".join(tag + it for it in items)


def entry(key: str, feature: bytes, value_first: bool = False) -> bytes:
    parts = [field(1, key.encode()), field(2, feature)]
    return field(1, b"".join(parts[::-1] if value_first else parts))


def of_entries(*entries: bytes) -> bytes:
    return field(1, b"".join(entries))


def example(**features: Any) -> bytes:
    """Each feature is a list that is not empty, or is already encoded."""
    encoders = {bytes: strings, float: floats, int: integers}
    return of_entries(
        *(
            entry(key, values if isinstance(values, bytes) else encoders[type(values[0])](values))
            for key, values in features.items()
        )
    )


# One of each wire type. The last has a tag of two bytes.
UNKNOWN_FIELDS = [b"\x10\xac\x02", b"\x19" + bytes(8), b"\x25" + bytes(4), field(99, b"\x0a\xff")]
