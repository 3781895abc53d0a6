"""One error for all the ways in which bytes from another process can fail to parse."""

from types import TracebackType

from feedline_core.errors import FeedlineError, SerializationError


class decoding:
    """A context manager. It runs for every message, where `contextmanager` would cost too much."""

    def __init__(self, what: str, error: type[FeedlineError] = SerializationError) -> None:
        self._what, self._error = what, error

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, _: TracebackType | None) -> None:
        if isinstance(error, Exception) and not isinstance(error, FeedlineError):
            why = f"{type(error).__name__}: {str(error)[:200]}"
            raise self._error(f"{self._what} is malformed ({why}).") from None
