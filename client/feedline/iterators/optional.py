"""An element, or none."""

from collections.abc import Iterator
from typing import Any, Self

from feedline_core.errors import InvalidArgumentError

_ABSENT: Any = object()


class Optional:
    def __init__(self, value: Any = _ABSENT) -> None:
        self._value = value

    @classmethod
    def next_of(cls, elements: Iterator[Any]) -> Self:
        return cls(next(elements, _ABSENT))

    def has_value(self) -> bool:
        return self._value is not _ABSENT

    __bool__ = has_value

    def get_value(self) -> Any:
        if self._value is _ABSENT:
            raise InvalidArgumentError("There is no value: the iterator has ended.")
        return self._value

    def __repr__(self) -> str:
        return f"Optional({self._value!r})" if self else "Optional()"
