"""Follows a tar's headers: POSIX, pax and GNU.

`tarfile` takes a cut or damaged header for the archive's end, cannot start in the middle, and
is several times slower.
"""

import re
import zlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from feedline_core.errors import DataError
from feedline_core.formats.chain import Chain
from feedline_core.formats.window import CHUNK_BYTES, ENDLESS

BLOCK = 512
_ZERO_BLOCK = bytes(BLOCK)
_CHECKSUM = slice(148, 156)
_ADLER_MODULUS = 65521
_SCAN_BYTES = 128 << 10

_FILES, _LINKS = b"0\x007", b"12"
_WITHOUT_DATA = b"123456"
_LONG_NAME, _SPARSE = ord("L"), ord("S")
_PAX = b"xX"
_PREFACES = b"xXgLK"  # They say more of a member whose own header follows.
_PAX_OF_NOTE = re.compile(rb" (path=|size=|GNU\.sparse\.)")


class Member(NamedTuple):
    offset: int  # Of its own header, after any preface.
    name: str
    size: int
    kind: str  # "file", "link", "sparse file" or "other"

    @property
    def end(self) -> int:
        return self.offset + BLOCK + _padded(self.size)


class TarChain(Chain):
    """Each header is a link of the chain, a preface's too. The end marker reaches to `ENDLESS`."""

    noun = "member"

    def find_header(self, start: int, stop: int) -> int | None:
        for at in range(_padded(start), stop, _SCAN_BYTES):
            data = self.window.read(at, min(at + _SCAN_BYTES, _padded(stop)))
            blocks = np.frombuffer(data, np.uint8, len(data) // BLOCK * BLOCK).reshape(-1, BLOCK)
            highest = blocks[:, _CHECKSUM].max(axis=1)
            for row in np.flatnonzero((highest > ord("0")) & (highest <= ord("7"))).tolist():
                if _size_of(blocks[row].tobytes()) is not None:
                    return at + int(row) * BLOCK
        return None

    def follow(self, offset: int, target: int) -> int:
        while offset < target:
            if (header := self._header(offset)) is None:
                return ENDLESS
            offset += BLOCK + _padded(header[1])
        return offset

    def verify(self, offset: int, target: int) -> None:
        if (offset := self.follow(offset, target)) < ENDLESS:
            self._header(offset)

    def members(self, offset: int, stop: int = ENDLESS) -> Iterator[Member]:
        """From the header at `offset` on. The first one's preface may lie before that."""
        notes: dict[bytes, bytes] = {}
        while offset < stop and (found := self._header(offset)) is not None:
            header, size = found
            flag = header[156]
            if flag not in _PREFACES:
                if notes and int(notes.get(b"size", size)) != size and flag not in _WITHOUT_DATA:
                    raise self._error(offset, "is 8 GiB or more, and too large to be a sample")
                yield Member(offset, _name_of(header, notes), size, _kind_of(flag, notes))
                notes = {}
            elif flag == _LONG_NAME:
                notes[b"path"] = bytes(self.data(offset, size)).partition(b"\0")[0]
            elif flag in _PAX and _PAX_OF_NOTE.search(records := self.data(offset, size)):
                notes |= self._pax_records(offset, bytes(records))
            offset += BLOCK + _padded(size)

    def data(self, offset: int, size: int) -> memoryview:
        """What follows the header at `offset`."""
        window, start = self.window, offset + BLOCK
        fits = window.size is None or start + size <= window.size
        if fits and len(data := window.read(start, start + size)) == size:
            return data
        raise self._truncation(f"within the member at {window.place(offset)}")

    def _header(self, offset: int) -> tuple[bytes, int] | None:
        """A header and the size of its data, or `None` at the archive's end."""
        header = self.window.read(offset, offset + BLOCK).tobytes()
        if len(header) < BLOCK:
            raise self._truncation(f"before a header or end marker at {self.window.place(offset)}")
        if header == _ZERO_BLOCK:
            self._check_rest_is_zero(offset)
            return None
        if (size := _size_of(header)) is None:
            raise self._error(offset, "has a header that fails its checksum")
        return header, size

    def _check_rest_is_zero(self, marker: int) -> None:
        offset = marker
        while (data := self.window.read_from(offset, BLOCK)[:CHUNK_BYTES]).nbytes:
            if np.frombuffer(data, np.uint8).any():
                raise DataError(
                    f"{self.window.path} has data after the zeros that end a tar, at "
                    f"{self.window.place(marker)}. It is damaged, or is several tars joined with "
                    "cat: copy it again, or join them with tar --concatenate."
                )
            offset += len(data)
        self.window.check_end()

    def _pax_records(self, offset: int, data: bytes) -> dict[bytes, bytes]:
        records, at = {}, 0
        while data[at : at + 1].strip(b"\0"):
            digits = data[at : at + 20].partition(b" ")[0]
            length = int(digits) if digits.isdigit() else 0
            record = data[at + len(digits) + 1 : at + length]
            key, _, value = record[:-1].partition(b"=")
            bad_size = key == b"size" and not (value.isdigit() and len(value) < 20)
            if not record.endswith(b"\n") or bad_size:
                raise self._error(offset, "has a malformed pax header")
            records[key] = value
            at += length
        return records

    def _error(self, offset: int, fault: str) -> DataError:
        verdict = "is corrupt" if offset else "is not a tar file, or is corrupt"
        return DataError(
            f"{self.window.path} {verdict}: the member at {self.window.place(offset)} {fault}. "
            "Check the path, or copy the file again."
        )

    def _truncation(self, place: str) -> DataError:
        self.window.check_end()
        return DataError(
            f"{self.window.path} is truncated: it ends {place}. "
            "Copy the file again, or check that its writer closed it."
        )


def _padded(size: int) -> int:
    return -(-size // BLOCK) * BLOCK


def _size_of(header: bytes) -> int | None:
    """The bytes of data after a header, or `None` if it is not one."""
    field = header[_CHECKSUM]
    # Adler-32's lower half is the sum of the bytes, at a tenth of the cost of `sum`.
    total = (zlib.adler32(header, 0) & 0xFFFF) - sum(field) + 8 * ord(" ")
    try:
        if (int(field.strip(b"\0 "), 8) - total) % _ADLER_MODULUS:
            return None
        if header[124] == 0x80:  # GNU's way of writing a size that octal digits cannot hold.
            size = int.from_bytes(header[125:136])
        else:
            size = int(header[124:136].strip(b"\0 ") or b"0", 8)
    except ValueError:
        return None
    if not 0 <= size < 1 << 60:
        return None
    return 0 if header[156] in _WITHOUT_DATA else size


def _name_of(header: bytes, notes: dict[bytes, bytes]) -> str:
    name = notes.get(b"GNU.sparse.name") or notes.get(b"path") if notes else None
    if not name:
        name = header[:100].partition(b"\0")[0]
        if header[345] and header[257:263] == b"ustar\0":
            name = header[345:500].partition(b"\0")[0] + b"/" + name
    return name.decode("utf-8", "surrogateescape")


def _kind_of(flag: int, notes: dict[bytes, bytes]) -> str:
    if flag == _SPARSE or (notes and any(key.startswith(b"GNU.sparse.") for key in notes)):
        return "sparse file"
    return "file" if flag in _FILES else "link" if flag in _LINKS else "other"
