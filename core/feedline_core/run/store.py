"""Holds the chunks of an in-process run: in memory up to a budget, and on disk beyond it."""

import tempfile

from feedline_core.arrays import Array
from feedline_core.blocks.block import Block
from feedline_core.blocks.codec import Encoding, aligned, decode
from feedline_core.errors import SerializationError, StorageError
from feedline_core.memory import map_file, write_at
from feedline_core.resources import spill_folder

_SPILL_FILE_BYTES = 256 << 20


class _SpillFile:
    """It has no name, and goes with its last array.

    It is mapped once, ahead of its end: a process may have only some 65,000 mappings.
    """

    def __init__(self, room: int) -> None:
        self.file = tempfile.TemporaryFile(buffering=0, dir=spill_folder())  # noqa: SIM115
        self.free = map_file(self.file.fileno(), 0, room).array()
        self._end = 0

    def append(self, data: Array) -> Array:
        write_at(self.file.fileno(), self._end, data)
        self._end += aligned(len(data))
        written, self.free = self.free[: len(data)], self.free[aligned(len(data)) :]
        return written


class LocalStore:
    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._blocks: dict[int, tuple[Block, int, int]] = {}  # With its ledger and its memory.
        self._spill: _SpillFile | None = None

    def put(self, chunk: int, ledger: int, block: Block, nbytes: int) -> None:
        if nbytes > self._budget and (spilled := self._spilled(block)):
            block, nbytes = spilled, 0
        self._budget -= nbytes
        self._blocks[chunk] = block, ledger, nbytes

    def get(self, chunk: int) -> Block:
        return self._blocks[chunk][0]

    def free(self, chunks: list[int], ledgers: list[int]) -> None:
        if ledgers:
            chunks = [*chunks, *(id_ for id_, held in self._blocks.items() if held[1] in ledgers)]
        for chunk in set(chunks):
            self._budget += self._blocks.pop(chunk)[2]

    def _spilled(self, block: Block) -> Block | None:
        """The block, mapped from a file."""
        try:
            data = Encoding(block).to_array()
        except SerializationError:
            return None
        try:
            if self._spill is None or len(self._spill.free) < len(data):
                self.close()
                self._spill = _SpillFile(max(len(data), _SPILL_FILE_BYTES))
            return decode(self._spill.append(data), pickles=True)
        except OSError as error:
            raise StorageError(
                f"Could not spill to {spill_folder()}: {error}. Free some space there, or set "
                "TMPDIR."
            ) from error

    def close(self) -> None:
        if self._spill:
            self._spill.file.close()
            self._spill = None
