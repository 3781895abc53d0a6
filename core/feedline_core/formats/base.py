"""What a format implements.

A file is cut into byte ranges by its size alone, so the cuts are known without opening it. All but
the last range are equally long. A format decides which records belong to a range; each record must
belong to exactly one. Where a file can only be read from its start, they all belong to the first.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from feedline_core.arrays import Array, Ints
from feedline_core.blocks.columns import Column
from feedline_core.errors import DataError
from feedline_core.formats.storage import Storage


@dataclass(frozen=True)
class Piece:
    path: str
    size: int  # Of the whole file, when it was listed.
    start: int
    stop: int


class Format(ABC):
    """It is pickled to the executors, with all that it has learned of the files.

    Several threads may read pieces at once.
    """

    reads_every_byte = True

    @abstractmethod
    def read(self, piece: Piece) -> Iterator[Column | DataError]:
        """The piece's records, at most a few megabytes at a time.

        A yielded `DataError` stands for one bad record. A raised one ends the piece, after the
        records before it. A `StorageError` ends the stream.
        """

    def spec(self) -> Any:
        """The records' spec, or `NotImplemented` to have it inferred from the first."""
        return NotImplemented


class Located(NamedTuple):
    """Records, and the bytes of the file that each takes up, with its framing."""

    records: Column
    starts: Ints
    stops: Ints


class Fetched(NamedTuple):
    """The bytes of located records, from any files: the i-th is `data[bounds[i]:bounds[i + 1]]`."""

    data: memoryview
    bounds: Ints
    lasts: Array  # For each, whether its file ends with it.


class Indexable[Dialect: Hashable](Format):
    """A format in which a record can be read again from its own bytes alone."""

    storage: Storage

    def read(self, piece: Piece) -> Iterator[Column | DataError]:
        for item in self.scan(piece):
            yield item if isinstance(item, DataError) else item.records

    @abstractmethod
    def scan(self, piece: Piece) -> Iterator[Located | DataError]:
        """What `read` gives, with each record's place."""

    @abstractmethod
    def dialect(self, path: str, size: int) -> Dialect | None:
        """What `decode` must know of a file, or `None` if that cannot be read by position."""

    @abstractmethod
    def decode(self, fetched: Fetched, dialect: Dialect) -> Column | None:
        """The records, or `None` unless each run of bytes is exactly one sound record."""
