"""Writes files of records, and reads them piece by piece."""

import io
import pickle
import struct
import tarfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import crc32c

from feedline_core.errors import DataError
from feedline_core.formats.base import Format, Piece


def checksum(data: bytes) -> bytes:
    crc = crc32c.crc32c(data)
    return struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF)


def record_header(length: int) -> bytes:
    field = struct.pack("<Q", length)
    return field + checksum(field)


def framed(records: Iterable[bytes]) -> bytes:
    return b"".join(record_header(len(data)) + data + checksum(data) for data in records)


def tarred(
    members: Iterable[tuple[str, bytes] | tarfile.TarInfo], dialect: int = tarfile.PAX_FORMAT
) -> bytes:
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=dialect) as tar:
        for member in members:
            if isinstance(member, tarfile.TarInfo):
                tar.addfile(member)
            else:
                info = tarfile.TarInfo(member[0])
                info.size = len(member[1])
                info.mtime = 0.5 if info.size % 2 else 0  # A fraction needs a pax header.
                tar.addfile(info, io.BytesIO(member[1]))
    return out.getvalue()


def read_piece(format_: Format, piece: Piece) -> list[Any]:
    """Its records, with each `DataError` in its place."""
    found: list[Any] = []
    try:
        for item in format_.read(piece):
            found += [item] if isinstance(item, DataError) else item.to_list()
    except DataError as error:
        found.append(error)
    return found


def read_in_pieces(format_: Format, path: Path, data: bytes, step: int | None = None) -> list[Any]:
    """Saves `data` and reads it, checking that what a process remembers changes nothing."""
    path.write_bytes(data)
    size = len(data)
    step = step or size + 1
    pieces = [Piece(str(path), size, at, min(at + step, size)) for at in range(0, size or 1, step)]
    forwards, backwards = (pickle.loads(pickle.dumps(format_)) for _ in range(2))
    found = [read_piece(forwards, piece) for piece in pieces]
    again = [read_piece(backwards, piece) for piece in reversed(pieces)][::-1]
    found, again = ([item for piece in each for item in piece] for each in (found, again))
    assert list(map(_comparable, found)) == list(map(_comparable, again))
    return found


def _comparable(item: Any) -> Any:
    return item.args if isinstance(item, DataError) else item


def until_error(items: list[Any]) -> tuple[list[Any], str]:
    """What comes before the first error, and its message. There must be one."""
    at = next(at for at, item in enumerate(items) if isinstance(item, DataError))
    return items[:at], str(items[at])


def flipped(data: bytes, at: int, mask: int = 1) -> bytes:
    return data[:at] + bytes([data[at] ^ mask]) + data[at + 1 :]
