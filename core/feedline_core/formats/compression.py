"""Recognises compressed files and reads them. One that ends early is an error."""

import importlib
import io
import re
import zlib
from collections.abc import Callable
from functools import partial
from gzip import GzipFile
from typing import Any, BinaryIO

from feedline_core.errors import DataError, FeedlineError, InvalidArgumentError

NONE = "none"
HEAD_BYTES = 12
SUFFIXES = {".gz": "gzip", ".tgz": "gzip", ".zst": "zstd", ".bz2": "bz2", ".xz": "xz"}

# zlib's two bytes are too common to go by, so only a format that can tell asks for it.
_SIGNATURES = {
    "gzip": rb"\x1f\x8b\x08",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",  # A frame, or a skippable one.
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    "xz": rb"\xfd7zXZ\x00",
}
_NAMES = (*_SIGNATURES, "zlib", NONE)
# One call's output cannot be limited, and zstd can expand its input 32,768 times.
_FEED_BYTES = 2048
# A call that meets damage loses its output, so this bounds the good bytes that are not given.
_OUTPUT_BYTES = 64 << 10


def checked_name(compression: str | None) -> str | None:
    if compression is None:
        return None
    name = str(compression).lower() or NONE  # tf.data writes "GZIP", "ZLIB" and "".
    if name not in _NAMES:
        raise InvalidArgumentError(
            f"compression={compression!r} is unknown. Pass one of {', '.join(map(repr, _NAMES))}, "
            "or None to go by each file's contents."
        )
    return name


def detect(head: bytes, path: str) -> str | None:
    for name, signature in _SIGNATURES.items():
        if re.match(signature, head):
            return name
    if len(head) < HEAD_BYTES:  # It may have been cut within its signature.
        return next((name for end, name in SUFFIXES.items() if path.lower().endswith(end)), None)
    return None


class _Frames:
    """One frame after another.

    The libraries' own readers take a damaged frame, after the first, for the end.
    """

    def __init__(self, file: BinaryIO, start_frame: Callable[[], Any]) -> None:
        self._file = file
        self._start_frame = start_frame
        self._frame = start_frame()
        self._output = memoryview(b"")

    def read1(self, size: int) -> memoryview:
        while not self._output:
            data = self._frame.unused_data or self._file.read(_FEED_BYTES)
            if not data:
                if self._frame.eof:
                    break
                raise EOFError
            if self._frame.eof:
                self._frame = self._start_frame()
            self._output = memoryview(self._frame.decompress(data))
        given, self._output = self._output[:size], self._output[size:]
        return given


def _decompressor(name: str) -> Any:
    # Python can be built without these three.
    if name == "zstd":
        zstd = importlib.import_module("compression.zstd")
        # `zstd --long=31` is common for large text dumps, and needs this window.
        return partial(
            zstd.ZstdDecompressor, options={zstd.DecompressionParameter.window_log_max: 31}
        )
    if name == "bz2":
        return importlib.import_module("bz2").BZ2Decompressor
    if name == "xz":
        return importlib.import_module("lzma").LZMADecompressor
    return zlib.decompressobj


class Decompressed(io.RawIOBase):
    def __init__(self, file: BinaryIO, name: str, path: str, size: int) -> None:
        self.name = path
        self._file = file
        self._compression = name
        self._size = size
        self._given = 0
        self._stream = (
            GzipFile(fileobj=file) if name == "gzip" else _Frames(file, _decompressor(name))
        )

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._given

    def readinto(self, buffer: Any) -> int:
        out = memoryview(buffer).cast("B")
        try:
            if not self._size:
                raise EOFError
            data = self._stream.read1(min(len(out), _OUTPUT_BYTES))
        except FeedlineError, MemoryError:
            raise
        except EOFError:
            raise DataError(
                f"{self.name} is truncated: its {self._compression} data breaks off at byte "
                f"{self._size}, after giving {self._given} bytes. Copy or write the file again."
            ) from None
        except Exception as error:  # Each library has its own class.
            raise DataError(
                f"{self.name} is not valid {self._compression} data at or before byte "
                f"{self._file.tell()}, after giving {self._given} bytes ({error}). "
                "Check compression=, or copy the file again."
            ) from None
        out[: len(data)] = data
        self._given += len(data)
        return len(data)

    def close(self) -> None:
        self._file.close()
        super().close()
