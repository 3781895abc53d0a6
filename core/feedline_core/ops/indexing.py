"""`materialize` over record files: what is kept is each record's place, not its data.

`Cache(ReadPieces)` becomes `Fetch(Cache(Locate))`. `Fetch` is elementwise, so the planner moves a
shuffle beneath it, where only places are permuted.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np

from feedline_core.blocks.block import Block
from feedline_core.blocks.columns import Column, Dense, Struct
from feedline_core.errors import DataError
from feedline_core.formats.base import Indexable, Piece
from feedline_core.formats.fetching import RecordFiles
from feedline_core.graph import Blob, Node
from feedline_core.nest import Container
from feedline_core.ops.caching import Cache
from feedline_core.ops.files import ListPieces, ReadingPieces, ReadPieces
from feedline_core.ops.kinds import Elementwise, Site
from feedline_core.specs import TensorSpec

_PLACE = Container("tuple", (0, 1, 2))  # A file's number, an offset and a length.


def materialized(source: Node, cache: Cache) -> Node:
    """The source under this cache, which holds an index if the source is a reader that has one."""
    reader = source.op
    if isinstance(reader, ReadPieces) and (files := _record_files(reader, source.inputs[0])):
        blob = Blob(files, constant=True)
        index = replace(source, op=Locate(reader.title, blob))
        return Node(Fetch(blob), (Node(cache, (index,)),))
    return Node(cache, (source,))


def _record_files(reader: ReadPieces, pieces: Node) -> RecordFiles | None:
    format_ = reader.format.value
    if not (isinstance(format_, Indexable) and isinstance(pieces.op, ListPieces)):
        return None
    listed = pieces.op.files.value
    return RecordFiles.of(format_, listed.paths.to_list(), listed.sizes)


@dataclass(frozen=True)
class Locate(ReadingPieces):
    """Reads as the reader does, so bad records keep their places and their errors."""

    name = "locate"

    files: Blob[RecordFiles] = field(metadata={"key": "files"})

    def spec(self, *inputs: Callable[[], Any]) -> Any:
        return _PLACE.build([TensorSpec((), np.int64)] * len(_PLACE.keys))

    def records(self, piece: Piece) -> Iterator[Column | DataError]:
        files = self.files.value
        for item in files.format.scan(piece):
            if isinstance(item, DataError):
                yield item
                continue
            numbers = np.full(len(item.starts), files.numbers[piece.path], np.int64)
            columns = (numbers, np.ascontiguousarray(item.starts), item.stops - item.starts)
            yield Struct(_PLACE, [Dense(each, form="python") for each in columns], len(numbers))


@dataclass(frozen=True)
class Fetch(Elementwise):
    name = "fetch"

    files: Blob[RecordFiles] = field(metadata={"key": "files"})

    def spec(self, *inputs: Callable[[], Any]) -> Any:
        return self.files.value.format.spec()

    def combine(self, blocks: list[Block], note: Any, site: Site) -> Block:
        block = blocks[0]
        if not len(block.values):
            return block
        places = [cast(Dense, each).array() for each in cast(Struct, block.values).children]
        return block.with_results(self.files.value.fetch(*places), {})
