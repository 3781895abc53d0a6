"""Files that give exactly the bytes that were listed, or raise `StorageError`."""

import contextlib
import io
import itertools
import operator
import os
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from feedline_core.errors import StorageError
from feedline_core.formats.remote import Remote


class RawFile(io.RawIOBase):
    buffer_size = io.DEFAULT_BUFFER_SIZE

    def __init__(self, name: str, size: int) -> None:
        self.name = name
        self._size = size
        self._position = 0

    def _read_at(self, position: int, out: memoryview) -> int:
        raise NotImplementedError

    def _try_ranges(self, starts: list[int], lengths: list[int]) -> list[bytes]:
        """The quickest way to read many ranges. Any may come back short."""
        raise NotImplementedError

    def read_ranges(self, starts: list[int], lengths: list[int]) -> list[bytes]:
        """The bytes of each range. All must lie within the file."""
        with self._explaining():
            parts = self._try_ranges(starts, lengths)
        if list(map(len, parts)) != lengths:
            for at, (start, length) in enumerate(zip(starts, lengths, strict=True)):
                if len(parts[at]) != length:
                    self.seek(start)
                    parts[at] = self._read_fully(length)
        return parts

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, self._size)[whence], 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        out = memoryview(buffer).cast("B")[: max(self._size - self._position, 0)]
        if not out:
            return 0
        with self._explaining():
            count = self._read_at(self._position, out)
        self._position += count
        return count

    def readall(self) -> bytes:
        return self._read_fully(max(self._size - self._position, 0))

    def _read_fully(self, length: int) -> bytes:
        out = bytearray(length)
        filled = 0
        while count := self.readinto(memoryview(out)[filled:]):
            filled += count
        return bytes(out)

    def _check_size(self, size: int) -> None:
        if size != self._size:
            raise StorageError(
                f"{self.name} has changed: it had {self._size:,} bytes when it was listed, and "
                f"now has {size:,}. Make the dataset again once the file is complete."
            )

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise StorageError(
                f"{self.name} was listed, but cannot be found from host {os.uname().nodename}. "
                "Either it was removed, or workers cannot see it: each needs the file at this "
                "same path, so use a shared filesystem or a URL such as s3://."
            ) from None
        except OSError as error:
            raise StorageError(f"Cannot read {self.name}: {error.strerror or error}.") from error


class LocalFile(RawFile):
    _file: io.FileIO | None = None

    def __init__(self, path: str, size: int) -> None:
        super().__init__(path, size)
        with self._explaining():
            self._file = io.FileIO(path)
            self._descriptor = self._file.fileno()
        try:
            self._check_size(os.fstat(self._descriptor).st_size)
        except StorageError:
            self.close()
            raise

    def _read_at(self, position: int, out: memoryview) -> int:
        count = os.preadv(self._descriptor, [out], position)
        if not count:
            self._check_size(min(os.fstat(self._descriptor).st_size, position))
        return count

    def _try_ranges(self, starts: list[int], lengths: list[int]) -> list[bytes]:
        return list(map(os.pread, itertools.repeat(self._descriptor), lengths, starts))

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
        super().close()


@dataclass
class Span:
    """A stretch of a remote file that several threads want. The first to read fetches it."""

    path: str
    start: int
    stop: int
    data: memoryview | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


_span: ContextVar[Span | None] = ContextVar("span", default=None)


@contextlib.contextmanager
def sharing(span: Span | None) -> Iterator[None]:
    """Files that this thread opens meanwhile read from the span, where it has their bytes."""
    with _span.set(span):
        yield


class RemoteFile(RawFile):
    """Each read asks for one range, so a lost connection costs that range and no more."""

    buffer_size = 128 << 10
    _file: Any = None
    _etag: str | None = None

    def __init__(self, remote: Remote, size: int) -> None:
        super().__init__(remote.url, size)
        self._remote = remote
        self._span = span if (span := _span.get()) and span.path == remote.url else None
        if not self._span:
            with self._explaining():
                remote.call("open", self._connect)

    def _connect(self) -> None:
        fs, path = self._remote.fs, self._remote.path
        fs.invalidate_cache(path)
        self._file = fs.open(path, "rb", cache_type="none")
        try:
            self._check_size(self._file.seek(0, os.SEEK_END))
            etag = (getattr(self._file, "details", None) or {}).get("ETag")
            if self._etag not in (None, etag):
                raise StorageError(f"{self.name} has changed while it was being read.")
            self._etag = etag
        except Exception:
            self._disconnect()
            raise

    def _disconnect(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            with contextlib.suppress(OSError), self._remote.lock:
                file.close()

    def _read_at(self, position: int, out: memoryview) -> int:
        if (span := self._span) and span.start <= position < span.stop:
            with span.lock:
                if span.data is None:
                    span.data = memoryview(self._fetch(span.start, span.stop - span.start))
            if data := span.data[position - span.start :][: len(out)]:
                out[: len(data)] = data
                return len(data)
        fetched = self._fetch(position, len(out))
        out[: len(fetched)] = fetched
        return len(fetched)

    def _fetch(self, position: int, length: int) -> bytes:
        def attempt() -> bytes:
            if self._file is None:
                self._connect()
            try:
                self._file.seek(position)
                if data := self._file.read(length):
                    return bytes(data[:length])
                raise ConnectionError(f"no data came from byte {position:,}")
            except Exception:
                self._disconnect()
                raise

        return self._remote.call("read", attempt)

    def _try_ranges(self, starts: list[int], lengths: list[int]) -> list[bytes]:
        # Backends such as S3 and HTTP ask for these at once. One that fails is read again alone.
        fs, paths = self._remote.fs, [self._remote.path] * len(starts)
        stops = list(map(operator.add, starts, lengths, strict=True))
        parts = self._remote.call("read", lambda: fs.cat_ranges(paths, starts, stops))
        return [part if isinstance(part, bytes) else b"" for part in parts]

    def close(self) -> None:
        self._disconnect()
        super().close()
