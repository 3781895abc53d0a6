"""A file's contents by offset, whether it is stored plainly or compressed."""

import io
from typing import Self

import numpy as np

from feedline_core.errors import DataError
from feedline_core.formats.storage import Storage

CHUNK_BYTES = 4 << 20
ENDLESS = 1 << 62  # An offset beyond any file's end.
_LEAST_BYTES = 32 << 10


class Window:
    """Holds the bytes read last. Views of them stay valid: a buffer is never used twice."""

    def __init__(self, stream: io.BufferedReader, path: str, size: int | None) -> None:
        self.path = path
        self.size = size  # `None` for decompressed contents, which can only be read forwards.
        self.horizon = 0  # Up to here, reading ahead is known to pay.
        self._stream = stream
        self._data = memoryview(b"")
        self._start = self._stop = 0
        self._damage: DataError | None = None

    @classmethod
    def open(cls, storage: Storage, path: str, size: int) -> Self:
        plain = storage.compression_of(path, size) is None
        return cls(storage.open_decompressed(path, size), path, size if plain else None)

    @classmethod
    def over(cls, data: memoryview) -> Self:
        """Bytes that are at hand, as if they were a whole file."""
        window = cls(io.BufferedReader(io.BytesIO()), "", len(data))
        window._data, window._stop = data, len(data)
        return window

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stream.close()

    def read(self, start: int, stop: int) -> memoryview:
        """These bytes, or fewer at the end. Call `check_end` before taking that for the end."""
        if start < self._start or stop > self._stop:
            self._load(start, stop)
        return self._data[start - self._start : stop - self._start]

    def read_from(self, start: int, least: int) -> memoryview:
        """At least `least` bytes, as `read` gives them, and all that is at hand after those."""
        self.read(start, start + least)
        return self._data[start - self._start :]

    def check_end(self) -> None:
        """Raises the damage to compressed data, if that is what made a read short."""
        if self._damage is not None:
            raise self._damage

    def place(self, offset: int) -> str:
        return f"byte {offset}" + (" of the decompressed data" if self.size is None else "")

    def _load(self, start: int, stop: int) -> None:
        leap = start - self._stop > CHUNK_BYTES // 4 and self._stop > 0
        ahead = 0 if leap else min(max(self.horizon - start, 0), CHUNK_BYTES)
        wanted = max(stop, start + ahead + _LEAST_BYTES)
        if self.size is None:
            data = self._decompress(start, wanted)
        elif self._start <= start and self._stop == self.size:
            return
        else:
            data = self._fetch(start, min(wanted, self.size))
        self._data, self._start, self._stop = data, start, start + len(data)

    def _held_from(self, start: int) -> memoryview:
        return self._data[start - self._start :] if start >= self._start else memoryview(b"")

    def _fetch(self, start: int, stop: int) -> memoryview:
        held = self._held_from(start)
        data = np.empty(max(stop - start, 0), np.uint8).data
        data[: len(held)] = held
        self._stream.seek(start + len(held))
        self._stream.readinto(data[len(held) :])
        return data

    def _decompress(self, start: int, stop: int) -> memoryview:
        # It grows with what arrives: `stop` may come from a length field that lies.
        parts: list[bytes | memoryview] = [self._held_from(start)]
        at = self._stream.tell()
        try:
            while at < stop and not self._damage:
                if not (part := self._stream.read1(min(stop - at, 64 << 10))):
                    break
                if at + len(part) > start:
                    parts.append(part[max(start - at, 0) :])
                at += len(part)
        except DataError as error:
            self._damage = error
        return memoryview(b"".join(parts))
