"""What the table formats share: checks of column names, and bad rows among good ones."""

import collections
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from feedline_core.arrays import Ints
from feedline_core.blocks.columns import Column
from feedline_core.errors import DataError

_CACHED_FILES = 32  # A shuffle reads 16 pieces at once.
_SHOWN_NAMES = 40
_SHOWN_CHARACTERS = 60


class FileCache[Fact]:
    """What each piece of a file needs to know of it. It stays in its own process."""

    def __init__(self) -> None:
        self._facts: dict[tuple[str, int], Fact] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return FileCache, ()

    def get(self, file: tuple[str, int], find: Callable[[], Fact]) -> Fact:
        if (fact := self._facts.get(file)) is None:
            if len(self._facts) >= _CACHED_FILES:
                self._facts.clear()
            fact = self._facts[file] = find()
        return fact


def check_columns(path: str, found: Sequence[str], wanted: Sequence[str], *, exactly: bool) -> None:
    counts = collections.Counter(found)
    if missing := [name for name in wanted if name not in counts]:
        raise DataError(
            f"{path} has no column {missing[0]!r}; it has {list(found[:_SHOWN_NAMES])}. "
            "Pass columns= with names that every file has."
        )
    if repeated := [name for name in wanted if counts[name] > 1]:
        raise DataError(
            f"{path} has several columns named {repeated[0]!r}. Leave them out with columns=, "
            "or rename those of a CSV file with names= and header=True."
        )
    if exactly and (extra := sorted(counts.keys() - wanted)):
        raise DataError(
            f"{path} has a column {extra[0]!r} that the first file lacks. "
            "Pass columns= with names that every file has."
        )


def excerpt(value: Any) -> str:
    """The start of a value, for a message."""
    if isinstance(value, bytes):
        value = value[: 4 * _SHOWN_CHARACTERS].decode(errors="replace")
    text = repr(value)
    return text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "..."


def with_errors(
    path: str, rows: Column, offsets: Ints, problems: Mapping[int, str]
) -> Iterator[Column | DataError]:
    """Rows and errors in file order. A problem replaces the row at its offset, if there is one."""
    done = 0
    for offset, problem in sorted(problems.items()):
        at = int(np.searchsorted(offsets, offset))
        if at > done:
            yield rows.take(np.arange(done, at))
        yield DataError(f"{path}, the row at byte {offset}: {problem}")
        done = at + int(at < len(offsets) and offsets[at] == offset)
    if done < len(rows):
        yield rows.take(np.arange(done, len(rows))) if done else rows
