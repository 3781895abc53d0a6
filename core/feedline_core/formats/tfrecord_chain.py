"""Follows a TFRecord file's length fields. None is used before its checksum has passed."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from feedline_core.arrays import Ints
from feedline_core.errors import DataError
from feedline_core.formats.chain import Chain
from feedline_core.formats.tfrecord_checksums import (
    FOOTER_BYTES,
    HEADER_BYTES,
    are_headers,
    damaged_records,
    find_headers,
)

_FRAME_BYTES = HEADER_BYTES + FOOTER_BYTES
_SCAN_BYTES = (2 << 10, 64 << 10)  # More at once would not stay in the processor's cache.


class Run(NamedTuple):
    """Whole records: the i-th is framed in `data[bounds[i]:bounds[i + 1]]`."""

    offset: int
    data: memoryview
    bounds: Ints
    is_checked: bool = False

    @property
    def end(self) -> int:
        return self.offset + int(self.bounds[-1])


class RecordChain(Chain):
    noun = "record"
    _proof: Run | None = None  # The start of what was last verified, which is read next.

    def find_header(self, start: int, stop: int) -> int | None:
        span = _SCAN_BYTES[0]
        while start < stop:
            end = min(start + span, stop)
            if len(headers := find_headers(self.window.read(start, end + HEADER_BYTES - 1))):
                return start + int(headers[0])
            start, span = end, min(4 * span, _SCAN_BYTES[1])
        return None

    def follow(self, offset: int, target: int) -> int:
        while offset < target:
            offset += int(self._headers(offset, target)[1][-1])
        return offset

    def verify(self, offset: int, target: int) -> None:
        for at, run in enumerate(self.runs(offset, target)):
            if damaged := damaged_records(run.data, run.bounds):
                raise self.checksum_error(run.offset + int(run.bounds[damaged[0]]))
            offset, self._proof = run.end, self._proof if at else run
        self.check_header(offset)

    def runs(self, offset: int, stop: int) -> Iterator[Run]:
        """The records that start from `offset` to `stop`. Their data may be unchecked."""
        if (proof := self._proof) and proof.offset == offset < stop:
            bounds = proof.bounds[: proof.bounds.searchsorted(stop - offset) + 1]
            yield Run(offset, proof.data[: bounds[-1]], bounds, is_checked=True)
            offset += int(bounds[-1])
        while offset < stop and not self._at_end(offset):
            data, bounds = self._headers(offset, stop)
            if bounds[-1] > len(data) and len(bounds) > 2:
                bounds = bounds[:-1]
            elif bounds[-1] > len(data):
                data = self._whole_record(offset, int(bounds[-1]))
            run = Run(offset, data[: bounds[-1]], bounds)
            yield run
            offset = run.end

    def check_header(self, offset: int) -> None:
        if not self._at_end(offset):
            self._headers(offset, offset + 1)

    def checksum_error(self, offset: int) -> DataError:
        return DataError(
            f"{self.window.path} is corrupt: the record at {self.window.place(offset)} fails its "
            "checksum. Copy the file again, or skip such records with ignore_errors()."
        )

    def _at_end(self, offset: int) -> bool:
        if self.window.read(offset, offset + HEADER_BYTES):
            return False
        self.window.check_end()
        return True

    def _headers(self, offset: int, stop: int) -> tuple[memoryview, Ints]:
        """The bytes at hand, and the bounds of one or more records whose headers are in them."""
        data = self.window.read_from(offset, HEADER_BYTES)
        if len(data) < HEADER_BYTES:
            raise self._truncation(offset)
        length_at = struct.Struct("<Q").unpack_from
        at, limit = 0, min(stop - offset, len(data) - HEADER_BYTES + 1)
        starts = []
        while at < limit:
            starts.append(at)
            at += length_at(data, at)[0] + _FRAME_BYTES
        bounds = np.array([*starts, min(at, 1 << 62)], np.int64)
        valid = are_headers(data, bounds[:-1])
        if not valid[0]:
            raise self._header_error(offset)
        return data, bounds if valid.all() else bounds[: valid.argmin() + 1]

    def _whole_record(self, offset: int, length: int) -> memoryview:
        if self.window.size is not None and offset + length > self.window.size:
            raise self._truncation(offset)
        data = self.window.read(offset, offset + length + HEADER_BYTES)
        if len(data) < length:
            raise self._truncation(offset)
        return data

    def _truncation(self, offset: int) -> DataError:
        self.window.check_end()
        return DataError(
            f"{self.window.path} is truncated: it ends within the record at "
            f"{self.window.place(offset)}. Copy the file again, or check that its writer closed it."
        )

    def _header_error(self, offset: int) -> DataError:
        if not offset:
            return DataError(
                f"{self.window.path} is not a TFRecord file, or is corrupt: the length at "
                f"{self.window.place(0)} fails its checksum. Check the path and compression=."
            )
        return DataError(
            f"{self.window.path} is corrupt: the length of the record at "
            f"{self.window.place(offset)} fails its checksum. Copy the file again."
        )
