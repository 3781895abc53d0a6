"""Calls to an fsspec filesystem: retried, and with no storage option in any error."""

import threading
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any
from urllib.parse import quote, quote_plus

from feedline_core import extras
from feedline_core.errors import FeedlineError, InvalidTypeError, MissingExtraError, StorageError

RETRY_PAUSES = (0.0, 0.2, 1.0, 3.0)
_LASTING_ERRORS = (PermissionError, IsADirectoryError, NotImplementedError, TypeError, ValueError)
_SHORTEST_SECRET = 4

_locks: weakref.WeakKeyDictionary[Any, threading.RLock] = weakref.WeakKeyDictionary()


def is_url(path: str) -> bool:
    return "://" in path


def checked_options(options: Mapping[str, Any] | None) -> dict[str, Any]:
    if options is not None and not isinstance(options, Mapping):
        raise InvalidTypeError(f"storage_options must be a dict, not {type(options).__name__}.")
    return dict(options or {})


class Remote:
    """A URL's filesystem, and the path within it."""

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        self.url = url
        self._options = options
        self.lock: AbstractContextManager[Any] = nullcontext()
        if any(part.startswith(("s3://", "s3a://")) for part in url.split("::")):
            extras.require("s3fs", "s3")
        fsspec = extras.require("fsspec", "remote")
        self.fs, self.path = self.call("open", lambda: fsspec.url_to_fs(url, **options))
        # Such a filesystem is made for one thread, and may be one connection, as FTP's is. But a
        # piece that is read ahead takes its filesystem along from thread to thread.
        if not self.fs.async_impl:
            self.lock = _locks.setdefault(self.fs, threading.RLock())

    def call[T](self, verb: str, action: Callable[[], T]) -> T:
        """Runs `action` until it works. What a missing file means is left to the caller."""
        pauses = iter(RETRY_PAUSES)
        while True:
            try:
                with self.lock:
                    return action()
            except FeedlineError, FileNotFoundError:
                raise
            except ImportError as error:
                reason = self._without_secrets(str(error))
                raise MissingExtraError(f"Cannot {verb} {self.url}: {reason}") from None
            except Exception as error:  # Each backend has its own classes for a lost connection.
                reason = self._without_secrets(f"{type(error).__name__}: {error}")
                pause = None if isinstance(error, _LASTING_ERRORS) else next(pauses, None)
            if pause is None:
                # Raised outside the handler, so that no traceback shows the backend's message.
                raise StorageError(
                    f"Cannot {verb} {self.url} ({reason}). "
                    "Check the URL, the network, the credentials and storage_options=."
                )
            time.sleep(pause)

    def _without_secrets(self, message: str) -> str:
        for secret in sorted(_strings_in(self._options), key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET:
                message = message.replace(secret, "***")
        return message


def _strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        # A backend may quote it as it stands in a URL, or in a dict.
        raw = value.encode(errors="replace")
        yield from (value, repr(value)[1:-1], quote(raw), quote(raw, ""), quote_plus(raw))
    elif isinstance(value, bytes):
        yield repr(value)[2:-1]
        yield from _strings_in(value.decode(errors="replace"))
    elif isinstance(value, Mapping | list | tuple | set | frozenset):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _strings_in(item)
