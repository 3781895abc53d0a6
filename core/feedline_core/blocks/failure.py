"""An error as a value: it holds an element's place until the consumer gets there."""

import builtins
import traceback
from dataclasses import dataclass, field

from feedline_core.errors import FeedlineError, UserFunctionError, error_named


@dataclass(frozen=True)
class Failure:
    type_name: str
    message: str
    op: str
    origin: str
    traceback: str = ""  # Only a user's function has one.
    cause: BaseException | None = field(default=None, compare=False)

    def __reduce__(self) -> tuple[type[Failure], tuple[str, ...]]:
        # The cause stays in its process: not every exception can be pickled.
        return Failure, (self.type_name, self.message, self.op, self.origin, self.traceback)

    @classmethod
    def of_user(cls, error: BaseException, op: str, origin: str) -> Failure:
        # The first frame is the engine's own loop.
        frames = error.__traceback__ and error.__traceback__.tb_next
        text = "".join(traceback.format_exception(type(error), error, frames))
        return cls(type(error).__name__, str(error), op, origin, text, error)

    @classmethod
    def of_engine(cls, error: FeedlineError, op: str, origin: str) -> Failure:
        return cls(type(error).__name__, str(error), op, origin)

    @classmethod
    def of_stream(cls, error: BaseException) -> Failure:
        """An error that belongs to no one element."""
        if isinstance(error, UserFunctionError):
            details = error.original_message, error.op, error.origin, error.traceback
            return cls(error.original_type, *details, error.__cause__)
        if isinstance(error, FeedlineError):
            return cls(type(error).__name__, str(error), "", "")
        text = "".join(traceback.format_exception(error))
        return cls(FeedlineError.__name__, f"The engine met an unexpected error:\n{text}", "", "")

    def to_error(self) -> FeedlineError:
        if not self.traceback:
            place = f"{self.op}, on {self.origin}: " if self.origin else ""
            return error_named(self.type_name)(place + self.message)
        error = UserFunctionError(
            self.op, self.origin, self.type_name, self.message, self.traceback
        )
        error.__cause__ = self.cause or self._likeness()
        return error

    def _likeness(self) -> BaseException | None:
        """A stand-in for an exception of another process, whose own pickle is not trusted."""
        cls = getattr(builtins, self.type_name, None) or error_named(self.type_name)
        if not (isinstance(cls, type) and issubclass(cls, Exception)):
            return None
        try:
            return cls(self.message) if cls.__name__ == self.type_name else None
        except TypeError:
            return None
