"""Reads the segments that precede a JPEG's first scan."""

import re
import struct
from typing import NamedTuple

from feedline.image.source import undecodable

START_OF_IMAGE = b"\xff\xd8\xff"
END_OF_IMAGE = b"\xff\xd9"

_SEQUENTIAL_FRAMES = {0xC0, 0xC1}
_DCT_FRAMES = _SEQUENTIAL_FRAMES | {0xC2, 0xC9, 0xCA}
_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_START_OF_SCAN = 0xDA
_RESTART_INTERVAL = 0xDD
_JFIF = 0xE0

# A marker that has a length, and that length.
_SEGMENT = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]..", re.DOTALL)
_FRAME_FIELDS = struct.Struct(">BHHB")


class JpegHeader(NamedTuple):
    height: int
    width: int
    components: int
    is_8_bit_dct: bool
    # One scan with no restart markers: nothing but the end marker follows the last row.
    is_one_run: bool
    height_offset: int
    scan_offset: int


def read_and_mend_header(data: bytearray) -> JpegHeader:
    """Also mends the harmless slips of some encoders, in place.

    The decoder stops at its first warning. It would refuse these files, and ignoring its
    warnings instead would hide real damage.
    """
    frame_marker = frame = 0
    has_restarts = False
    end = 2
    while segment := _SEGMENT.search(data, end):
        start, body = segment.span()
        if start > end:
            data[end:start] = b"\xff" * (start - end)  # Junk becomes legal fill bytes.
        marker = data[start + 1]
        end = start + 2 + (data[start + 2] << 8 | data[start + 3])
        if not body <= end <= len(data):
            break
        if marker == _START_OF_SCAN:
            if not frame or end - body < 6:
                break
            precision, height, width, components = _FRAME_FIELDS.unpack_from(data, frame)
            is_sequential = frame_marker in _SEQUENTIAL_FRAMES
            if is_sequential:
                data[end - 3 : end] = b"\x00\x3f\x00"  # Fields that only progressive scans use.
            return JpegHeader(
                height,
                width,
                components,
                is_8_bit_dct=precision == 8 and frame_marker in _DCT_FRAMES,
                is_one_run=is_sequential and not has_restarts and data[body] == components,
                height_offset=frame + 1,
                scan_offset=end,
            )
        if marker in _FRAMES:
            if frame:
                break
            frame_marker, frame = marker, body
        elif marker == _RESTART_INTERVAL:
            has_restarts = any(data[body:end])
        elif marker == _JFIF and data.startswith(b"JFIF\0", body, end - 1):
            data[body + 5] = 1  # The only major version there is.
    raise undecodable("the JPEG header is incomplete or malformed")
