"""Text files: a record is a line."""

from collections.abc import Iterator
from typing import Any

from feedline_core.blocks.columns import Column, concat
from feedline_core.errors import DataError, InvalidArgumentError
from feedline_core.formats.base import Fetched, Indexable, Located, Piece
from feedline_core.formats.lines import LineReader, fetched_lines
from feedline_core.formats.storage import Storage
from feedline_core.formats.text_encoding import Spelling, checked_encoding
from feedline_core.specs import TensorSpec


class TextLines(Indexable[Spelling]):
    def __init__(
        self, storage: Storage, encoding: str | None = None, newline: str | None = None
    ) -> None:
        if newline not in (None, "\n", "\r"):
            raise InvalidArgumentError(
                f"newline must be '\\n' (which covers '\\r\\n'), '\\r' or None; got {newline!r}."
            )
        self.storage = storage
        self._lines = LineReader(storage, checked_encoding(encoding), newline, not newline)

    def spec(self) -> Any:
        return TensorSpec((), str)

    def scan(self, piece: Piece) -> Iterator[Located | DataError]:
        for item in self._lines.read(piece):
            if isinstance(item, DataError):
                yield item
            else:
                yield Located(item.text, item.bounds[:-1], item.bounds[1:])

    def dialect(self, path: str, size: int) -> Spelling | None:
        return self._lines.plain_spelling(path, size)

    def decode(self, fetched: Fetched, dialect: Spelling) -> Column | None:
        lots = fetched_lines(fetched, dialect)
        return None if lots is None else concat(lots)
