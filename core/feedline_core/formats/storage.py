"""What formats know of storage: how to open a file that was listed."""

import io
from collections.abc import Iterator, Mapping
from typing import Any

from feedline_core.errors import DataError
from feedline_core.formats import compression as compression_
from feedline_core.formats.listing import find_files
from feedline_core.formats.raw_files import LocalFile, RawFile, RemoteFile
from feedline_core.formats.remote import Remote, checked_options, is_url

__all__ = ["Storage", "find_files", "read_chunks"]

_COMPRESSED_BUFFER_BYTES = 2 << 20
_CHEAP_LOCAL_GAP = 2 << 10
_CHEAP_REMOTE_GAP = 64 << 10


class Storage:
    """`compression=None` goes by a file's first bytes. `options` are fsspec's, and are secret."""

    def __init__(
        self, compression: str | None = None, options: Mapping[str, Any] | None = None
    ) -> None:
        self.compression = compression_.checked_name(compression)
        self.options = checked_options(options)
        self._detected: dict[tuple[str, int], str | None] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Storage, (self.compression, self.options)

    def __repr__(self) -> str:
        return f"Storage(compression={self.compression!r})"

    def open(self, path: str, size: int) -> io.BufferedReader:
        """The bytes as they are stored, seekable. Only the file's end makes a read short."""
        raw = self.open_raw(path, size)
        return io.BufferedReader(raw, raw.buffer_size)

    def compression_of(self, path: str, size: int) -> str | None:
        """A name such as "gzip", or `None`. A compressed file is read by its first piece."""
        if self.compression is not None:
            return None if self.compression == compression_.NONE else self.compression
        if (path, size) not in self._detected:
            with self.open(path, size) as file:
                head = file.read(compression_.HEAD_BYTES)
            self._detected[path, size] = compression_.detect(head, path)
        return self._detected[path, size]

    def open_decompressed(self, path: str, size: int) -> io.BufferedReader:
        """The contents, from their start. Damage raises `DataError`; see `read_chunks`."""
        name = self.compression_of(path, size)
        if name is None:
            return self.open(path, size)
        file = io.BufferedReader(self.open_raw(path, size), _COMPRESSED_BUFFER_BYTES)
        return io.BufferedReader(compression_.Decompressed(file, name, path, size))

    @staticmethod
    def cheap_gap(path: str) -> int:
        """How many unwanted bytes cost less to read than another read does."""
        return _CHEAP_REMOTE_GAP if is_url(path) else _CHEAP_LOCAL_GAP

    def open_raw(self, path: str, size: int) -> RawFile:
        if is_url(path):
            return RemoteFile(Remote(path, self.options), size)
        return LocalFile(path, size)


def read_chunks(stream: io.BufferedReader, size: int) -> Iterator[bytes]:
    """The rest of a stream, `size` bytes at a time.

    `stream.read` drops what it has gathered when it meets damage. This gives that first.
    """
    while True:
        parts: list[bytes] = []
        missing = size
        try:
            while missing and (part := stream.read1(missing)):
                parts.append(part)
                missing -= len(part)
        except DataError:
            if parts:
                yield b"".join(parts)
            raise
        if parts:
            yield b"".join(parts)
        if missing:
            return
