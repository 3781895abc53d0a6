"""Ops that list files, cut them into pieces and read those."""

import os
import zlib
from abc import abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from feedline_core.arrays import Ints, Keys, expand_runs, offsets_of
from feedline_core.blocks import origins as origins_
from feedline_core.blocks.block import Block
from feedline_core.blocks.columns import Column, Dense, Nones, Struct
from feedline_core.blocks.failure import Failure
from feedline_core.blocks.segments import Text
from feedline_core.errors import DataError, InvalidTypeError
from feedline_core.formats.base import Format, Piece
from feedline_core.formats.listing import FileInfo
from feedline_core.formats.read_ahead import ReadAhead
from feedline_core.formats.storage import find_files
from feedline_core.graph import Blob
from feedline_core.nest import Container
from feedline_core.ops.kinds import Expanding, Expansion, Site, Source, Turn
from feedline_core.ops.lanes import BlockLane, drain
from feedline_core.randomness.keys import fold
from feedline_core.specs import TensorSpec

# These fix the pieces, and with them the order of a shuffle: they define the stream. Even a small
# file has enough pieces for a shuffle to mix it, and for every executor to read a part.
_PIECES_PER_FILE = 64
_PIECE_BYTES = (64 << 10, 16 << 20)
_UNCUT_SUFFIXES = (".gz", ".tgz", ".zst", ".bz2", ".xz")


@dataclass(frozen=True)
class Files:
    paths: Text
    sizes: Ints
    piece_sizes: Ints
    first_pieces: Ints
    version: int = 0  # A checksum of the files' versions, from when they were listed.

    @classmethod
    def from_listing(cls, files: list[FileInfo]) -> Files:
        listed = cls.of([file.path for file in files], [file.size for file in files])
        versions = np.array([file.version for file in files], np.int64)
        return replace(listed, version=zlib.crc32(versions.data))

    @classmethod
    def of(cls, paths: list[str], sizes: list[int]) -> Files:
        size = np.array(sizes, np.int64)
        uncut = np.array([path.lower().endswith(_UNCUT_SUFFIXES) for path in paths], bool)
        step = np.where(uncut, size + 1, np.clip(-(-size // _PIECES_PER_FILE), *_PIECE_BYTES))
        return cls(Text.of(paths, "str"), size, step, offsets_of(np.maximum(-(-size // step), 1)))

    def pieces(self, positions: Ints) -> tuple[Column, Ints, Ints]:
        """The pieces at these positions, as the arguments of `Piece`; their files; their starts."""
        files = np.searchsorted(self.first_pieces, positions, "right") - 1
        sizes, steps = self.sizes[files], self.piece_sizes[files]
        starts = (positions - self.first_pieces[files]) * steps
        bounds = (sizes, starts, np.minimum(starts + steps, sizes))
        columns = [self.paths.take(files), *(Dense(each, form="python") for each in bounds)]
        return Struct(Container("tuple", (0, 1, 2, 3)), columns, len(files)), files, starts


@dataclass(frozen=True)
class ListFiles(Source):
    name = "list_files"

    files: Blob[Files] = field(metadata={"key": "files"})
    size: int = field(metadata={"key": "size"})

    def length(self, *inputs: int) -> int:
        return self.size

    def spec(self, *inputs: Callable[[], Any]) -> Any:
        return TensorSpec((), str)

    @property
    def contents(self) -> Iterable[Any]:
        return self.files.value.paths.data, self.files.value.sizes

    def describe(self, position: int) -> str:
        return str(self.files.value.paths.take(np.array([position])).to_list()[0])

    def read(self, positions: Ints, origins: Keys, site: Site) -> Block:
        return Block(self.files.value.paths.take(positions), origins)


@dataclass(frozen=True)
class ListPieces(ListFiles):
    """The pieces of files that are known when the graph is made."""

    name = "list_pieces"

    def read(self, positions: Ints, origins: Keys, site: Site) -> Block:
        pieces, origins[origins_.POSITION], origins[origins_.BYTE] = self.files.value.pieces(
            positions
        )
        return Block(pieces, origins)


@dataclass(frozen=True)
class CutFiles(Expanding):
    """The pieces of files whose paths are elements."""

    name = "cut_files"

    storage_options: Blob[Any] = field(metadata={"key": "storage_options"})

    @property
    def independent(self) -> bool:
        return True

    def expand(self, inputs: Block, turn: Turn, site: Site) -> Expansion:
        found = [self._find(path) for path in inputs.values.to_list()]
        files = Files.of(
            [p for paths, _ in found for p in paths], [n for _, sizes in found for n in sizes]
        )
        pieces, _, starts = files.pieces(np.arange(files.first_pieces[-1]))
        counts = np.ones(len(inputs), np.int64)
        first_files = offsets_of([len(paths) for paths, _ in found])
        counts[inputs.good_rows] = np.diff(files.first_pieces[first_files])
        origins = np.repeat(inputs.origins, counts, axis=1)
        origins[origins_.KEY] = fold(origins[origins_.KEY], expand_runs(0, counts))
        rows = offsets_of(counts).tolist()
        block = Block(pieces, origins, {rows[row]: f for row, f in inputs.failures.items()})
        origins[origins_.BYTE, block.good_rows] = starts
        return Expansion(block, counts)

    def _find(self, path: Any) -> tuple[list[str], list[Any]]:
        return find_files([as_path(path)], self.storage_options.value)


def as_path(value: Any) -> str:
    try:
        return os.fsdecode(value)
    except TypeError:
        raise InvalidTypeError(f"Expected a file's path, but got {value!r}.") from None


@dataclass(frozen=True)
class ReadingPieces(Expanding):
    """Gives something for each record of each piece, and a failure for each bad one."""

    skips = True

    title: str = field(metadata={"key": "title"})

    @property
    def label(self) -> str:
        return self.title

    @property
    def reads_every_byte(self) -> bool:
        return True

    @abstractmethod
    def records(self, piece: Piece) -> Iterator[Column | DataError]:
        """As `Format.read` gives them."""

    def expand(self, inputs: Block, turn: Turn, site: Site) -> Expansion:
        pieces = [Piece(*each) for each in inputs.values.to_list()[bool(turn.parked) :]]
        with closing(ReadAhead(pieces, self._read, self.reads_every_byte)) as ahead:
            waited = ahead.wait()
            expansion = drain(
                inputs, turn, lambda at: BlockLane(ahead.take(at - bool(turn.parked)), site), site
            )
        block = expansion.block
        failures = {
            row: self._naming_file_once(failure, block.origins[:, row], site)
            for row, failure in block.failures.items()
        }
        return replace(expansion, block=replace(block, failures=failures), waited=waited)

    def _read(self, piece: Piece) -> Generator[Block]:
        try:
            for records in self.records(piece):
                if isinstance(records, DataError):
                    yield self._bad_record(records)
                else:
                    yield Block(records, origins_.none(len(records)))
        except DataError as error:
            yield self._bad_record(error)

    def _bad_record(self, error: DataError) -> Block:
        return Block(Nones(0), origins_.none(1), {0: Failure.of_engine(error, self.label, "")})

    def _naming_file_once(self, failure: Failure, origin: Keys, site: Site) -> Failure:
        """A format's message always names the file. An origin does only if the file was listed."""
        source = site.sites[int(origin[origins_.NODE])].op.describe(int(origin[origins_.POSITION]))
        if failure.op != self.label or source not in failure.message:
            return failure
        return replace(failure, origin=failure.origin.removesuffix(f" of {source}"))


@dataclass(frozen=True)
class ReadPieces(ReadingPieces):
    name = "read"

    format: Blob[Format] = field(metadata={"key": "format"})
    cycle_length: int = field(default=1, metadata={"key": "cycle_length"})
    # Those of the user's that decide what a record is, for checkpoints.
    options: str = field(default="", metadata={"key": "options"})

    @property
    def independent(self) -> bool:
        return True

    @property
    def cycle(self) -> tuple[int, int]:
        return self.cycle_length, 1

    @property
    def reads_every_byte(self) -> bool:
        return self.format.value.reads_every_byte

    def widened(self, cycle_length: int) -> Expanding:
        return replace(self, cycle_length=cycle_length)

    def spec(self, *inputs: Callable[[], Any]) -> Any:
        return self.format.value.spec()

    def records(self, piece: Piece) -> Iterator[Column | DataError]:
        return self.format.value.read(piece)
