"""What a message may hold. Blocks and blobs travel as frames, and so may be larger."""

from collections.abc import Callable
from typing import Any

from feedline_core.errors import SerializationError

MAX_MESSAGE_BYTES = 256 << 20
MAX_GRAPH_BYTES = 255 << 20  # It has to fit in a message.
MAX_BLOCK_BYTES = 32 << 30
# A field of two bytes can take a hundred once it is parsed.
MAX_FIELDS = 2_000_000

MAX_RANKS = 1 << 20
_MAX_RANGES = 1 << 16
_MAX_POSITIONS = 1 << 20
_MAX_EXECUTORS = 1 << 20

# The dispatcher loops over these numbers, allocates by them or divides by them.
CHECKS: dict[str, Callable[[Any], bool]] = {
    "Ask": lambda ask: 0 <= ask.blocks <= _MAX_RANGES and 0 < ask.size <= _MAX_POSITIONS,
    "Relocate": lambda again: 0 < again.stop - again.start <= _MAX_POSITIONS,
    "Member": lambda member: 0 <= member.rank < member.ranks <= MAX_RANKS,
    "Hello": lambda hello: hello.worker.slots > 0 and hello.worker.memory >= 0,
    "Heartbeat": lambda beat: (
        beat.memory is not None and 0 <= beat.busy_seconds < beat.seconds * _MAX_EXECUTORS
    ),
    "Start": lambda start: start.position >= max(start.anchored, 0),
    "Open": lambda opening: opening.start is not None,
    "Point": lambda point: point.start is not None and point.epoch >= 0,
}

_VARINT, _SIZED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


def check_size(descriptor: Any, data: bytes) -> None:
    """`data` is a protobuf message of that type, not yet parsed."""
    if len(data) <= 2 * MAX_FIELDS:
        return
    most = MAX_GRAPH_BYTES if descriptor.name == "Graph" else MAX_MESSAGE_BYTES
    if len(data) > most or _count_fields(descriptor, data, 0, len(data), 0) > MAX_FIELDS:
        raise SerializationError(
            f"A {descriptor.name} message of {len(data):,} bytes is too large: it may have "
            f"{most:,} bytes and {MAX_FIELDS:,} fields. Join small sources into fewer large ones."
        )


def _count_fields(descriptor: Any, data: bytes, at: int, stop: int, count: int) -> int:
    """Protobuf has no way to count without building. This gives up once it is past the limit."""
    fields = descriptor.fields_by_number
    while at < stop and count <= MAX_FIELDS:
        tag, at = _varint(data, at)
        count += 1
        if tag & 7 == _VARINT:
            at = _varint(data, at)[1]
        elif tag & 7 == _SIZED:
            size, at = _varint(data, at)
            field = fields.get(tag >> 3)
            if field and field.message_type:
                count = (
                    _count_fields(field.message_type, data, at, at + size, count) if size else count
                )
            elif field and field.type not in (field.TYPE_BYTES, field.TYPE_STRING):
                count += size // 4  # Packed numbers.
            at += size
        else:
            at += _FIXED_BYTES[tag & 7]
    return count


def _varint(data: bytes, at: int) -> tuple[int, int]:
    if (value := data[at]) < 0x80:
        return value, at + 1
    value = 0
    for index, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, at + index + 1
    raise ValueError("a number does not end")
