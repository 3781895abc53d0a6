"""Reads a file through a format, cut into pieces of any size."""

import pickle
from pathlib import Path
from typing import Any

from feedline_core.errors import DataError
from feedline_core.formats.base import Format, Piece


def listed(*paths: Path) -> list[tuple[str, int]]:
    return [(str(path), path.stat().st_size) for path in paths]


def read_cut(format_: Format, path: Path, step: int | None = None) -> list[Any]:
    """The rows, with each error's message in its place."""
    format_ = pickle.loads(pickle.dumps(format_))
    size = path.stat().st_size
    step = step or size + 1
    found: list[Any] = []
    for start in range(0, max(size, 1), step):
        try:
            for item in format_.read(Piece(str(path), size, start, min(start + step, size))):
                found += [str(item)] if isinstance(item, DataError) else item.to_list()
        except DataError as error:
            found.append(str(error))
    return found


def outcomes(dataset: Any) -> list[Any]:
    """The same, through the engine."""
    found, rows = [], iter(dataset)
    while True:
        try:
            found.append(next(rows))
        except DataError as error:
            found.append(str(error))
        except StopIteration:
            return found


def same(found: Any, expected: Any) -> bool:
    """Equal in types and in the order of keys too."""
    return repr(found) == repr(expected)
