"""Finds a piece's place in a file whose headers each say where the next one is.

Only a walk from the file's start is certain, for an entry may hold another file of the same
format, headers and all. But in a big file that walk would cost each executor the whole file. So:

- A piece takes the first valid header in its range, if the chain from there holds for a good way.
  A chain within an entry breaks at that entry's end, and then the piece walks.
- Small files, and those that show nested headers at their start, are always walked.
- The piece that owns an entry repeats the guesses of the pieces that start within it, and ends
  the stream if one is wrong. The first piece does not guess, so no wrong guess goes unnoticed.

What a process remembers of a file saves it time, and never changes an answer.
"""

import bisect
import contextlib
from abc import ABC, abstractmethod
from dataclasses import dataclass, field

from feedline_core.errors import DataError, InvalidArgumentError
from feedline_core.formats.base import Piece
from feedline_core.formats.window import CHUNK_BYTES, Window

WALKED_FILE_BYTES = 4 << 20
PROOF_BYTES = 256 << 10
_SURVEY_BYTES = 32 << 10


class Chain(ABC):
    """One open file's headers."""

    noun: str

    def __init__(self, window: Window) -> None:
        self.window = window

    @abstractmethod
    def find_header(self, start: int, stop: int) -> int | None:
        """The first offset in this range where the bytes are those of a header."""

    @abstractmethod
    def follow(self, offset: int, target: int) -> int:
        """The first boundary at or after `target`, from the one at `offset`.

        It may lie beyond a truncated file's end. A broken header before it raises `DataError`.
        """

    @abstractmethod
    def verify(self, offset: int, target: int) -> None:
        """Raises `DataError` unless all is well from `offset` to a header at or after `target`."""


@dataclass
class Survey:
    """What is known of one file."""

    walked: bool
    # Both hold only what a walk from the file's start would find.
    boundaries: list[int] = field(default_factory=lambda: [0])
    first_after: dict[int, int] = field(default_factory=lambda: {0: 0})
    guesses: dict[tuple[int, int], int | None] = field(default_factory=dict)  # By range.

    @classmethod
    def of(cls, chain: Chain, size: int) -> Survey:
        return cls(size <= WALKED_FILE_BYTES or _shows_nesting(chain, size))

    def first_boundary(self, chain: Chain, piece: Piece) -> int:
        """Where the piece's first entry starts: at or after the piece's stop if it has none."""
        chain.window.horizon = piece.stop
        if not piece.start:
            return 0
        if (
            not self.walked
            and (guess := self._guess(chain, piece, piece.start, piece.stop)) is not None
        ):
            return guess
        try:
            return self._walk(chain, piece.start)
        except DataError as error:
            # An earlier piece reports that damage. What follows it may still be sound.
            if (guess := self._guess(chain, piece, piece.start, piece.stop)) is not None:
                return guess
            raise DataError(
                f"Nothing from byte {piece.start} to {piece.stop} can be read, because {error}"
            ) from None

    def check_later_pieces(self, chain: Chain, piece: Piece, last: int, end: int) -> None:
        """The piece's last entry lies between the boundaries `last` and `end`."""
        if self.walked:
            if piece.start in self.first_after:
                self.first_after[piece.stop] = end
                self._remember(end)
            return
        step = piece.stop - piece.start
        for start in range(piece.stop, min(end, piece.size), step):
            stop = min(start + step, end)
            if (guess := self._guess(chain, piece, start, stop)) is not None and guess < stop:
                if not _holds(chain, last, end):
                    return  # It has lost bytes, and so spans later entries. That is reported.
                raise InvalidArgumentError(
                    f"{piece.path} cannot be read in independent pieces: at byte {guess}, one of "
                    f"its {chain.noun}s holds data that looks like more {chain.noun}s. Pass "
                    "nested=True, which finds each piece from the file's start."
                )

    def _guess(self, chain: Chain, piece: Piece, start: int, stop: int) -> int | None:
        if (start, stop) not in self.guesses:
            self.guesses[start, stop] = _guess(chain, piece, start, stop)
        return self.guesses[start, stop]

    def _walk(self, chain: Chain, target: int) -> int:
        if target not in self.first_after:
            offset = self.boundaries[bisect.bisect_left(self.boundaries, target) - 1]
            while offset < target:
                offset = chain.follow(offset, min(offset + CHUNK_BYTES, target))
                self._remember(offset)
            self.first_after[target] = offset
        return self.first_after[target]

    def _remember(self, boundary: int) -> None:
        at = bisect.bisect_left(self.boundaries, boundary)
        if self.boundaries[at : at + 1] != [boundary]:
            bisect.insort(self.boundaries, boundary)


def _guess(chain: Chain, piece: Piece, start: int, stop: int) -> int | None:
    """The range's first header, `stop` if it has none, or `None` if the chain from it breaks."""
    # It depends on the file alone, so that every piece makes the same guess.
    proof = min(max(piece.size // 256, PROOF_BYTES), CHUNK_BYTES)
    chain.window.horizon = max(chain.window.horizon, start + proof)
    header = chain.find_header(start, stop)
    if header is None:
        return stop
    return header if _holds(chain, header, header + proof) else None


def _holds(chain: Chain, offset: int, target: int) -> bool:
    try:
        chain.verify(offset, target)
    except DataError:
        return False
    return True


def _shows_nesting(chain: Chain, size: int) -> bool:
    """Whether one of the first few entries holds a header."""
    offset, limit = 0, min(size, _SURVEY_BYTES)
    with contextlib.suppress(DataError):
        for _ in range(4):
            if offset >= limit:
                break
            end = chain.follow(offset, offset + 1)
            if chain.find_header(offset + 1, min(end, limit)) is not None:
                return True
            offset = end
    return False
