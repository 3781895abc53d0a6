"""Every error that Feedline raises."""


class FeedlineError(Exception):
    """The base of all of Feedline's errors."""


class InvalidArgumentError(FeedlineError, ValueError):
    """A call's arguments cannot make a dataset."""


class InvalidTypeError(InvalidArgumentError, TypeError):
    """An argument is of the wrong type."""


class MissingFileError(FeedlineError, FileNotFoundError):
    """A path or a pattern names no file."""


class MissingExtraError(FeedlineError, ImportError):
    """An optional dependency is not installed."""


class DataError(FeedlineError, ValueError):
    """A record, a file or an element is malformed."""


class StorageError(FeedlineError):
    """A file could not be read or written. Unlike a `DataError`, it says nothing of the data."""


class SerializationError(FeedlineError, TypeError):
    """Something that has to reach another process cannot."""


class NondeterminismError(FeedlineError):
    """Work that was done again gave another result, so the stream cannot go on unchanged."""


class ServiceError(FeedlineError):
    """The dispatcher or the workers cannot serve the dataset."""


class AuthenticationError(ServiceError):
    """The token is missing or wrong."""


class CheckpointError(InvalidArgumentError):
    """A saved state is damaged, or is not this pipeline's."""


class RankError(InvalidArgumentError):
    """The ranks of a job disagree."""


class IncompatibleSpecError(InvalidTypeError):
    """The elements are not those that an iterator's `element_spec` describes."""


class MalformedHandleError(InvalidArgumentError):
    """The text is not a string handle."""


class ExpiredHandleError(ServiceError):
    """A handle's cursor has ended with its last holder, or with its dispatcher."""


class UnknownDatasetError(ServiceError):
    """No dataset is registered under this id."""


class UninitializedError(FeedlineError):
    """An iterator has no dataset yet."""


class StaleIncarnationError(FeedlineError):
    """A generator is from before its iterator's last `initialize()`."""


class UserFunctionError(FeedlineError):
    """A user's function raised. The iterator goes on with the next element."""

    def __init__(
        self, op: str, origin: str, original_type: str, original_message: str, traceback: str
    ) -> None:
        super().__init__(op, origin, original_type, original_message, traceback)
        self.op = op
        self.origin = origin
        self.original_type = original_type
        self.original_message = original_message
        self.traceback = traceback

    def __str__(self) -> str:
        return (
            f"{self.op} raised {self.original_type}: {self.original_message}\n"
            f"on {self.origin}\n\n{self.traceback}"
        )


def error_named(name: str) -> type[FeedlineError]:
    """The class to raise for an error that crossed a process boundary as its name."""
    found = globals().get(name)
    if isinstance(found, type) and issubclass(found, FeedlineError):
        return found
    return FeedlineError
