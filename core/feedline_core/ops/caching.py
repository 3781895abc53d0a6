"""`cache` and `materialize`: the input's first epoch, computed once and then read as a source.

The planner picks the holder. On a cluster it is a `Keep` stage, whose ledger outlives jobs. In this
process it is the dataset's own `Memo`.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

from feedline_core.arrays import Array, Ints, Keys
from feedline_core.blocks import origins as origins_
from feedline_core.blocks.block import Block
from feedline_core.blocks.codec import decode
from feedline_core.blocks.columns import Nones
from feedline_core.graph import UNKNOWN, Blob, Node, nodes_of
from feedline_core.ops.filtering import Collect
from feedline_core.ops.kinds import Indexed, Lengths, Lookup, Need, Needs, Read, Site, Source, Span
from feedline_core.randomness.keys import fold, key_of
from feedline_core.stream_version import get_stream_version

EVERYTHING = 1 << 40


class Memo(Protocol):
    root: Node

    def count(self, n: int) -> int: ...

    def fill(self) -> Iterator[int]:
        """Reads all of its input, and tells by how many elements it has grown at each step."""

    def take(self, positions: Ints) -> Block: ...


class Shelf(Protocol):
    """What this process has of one cache."""

    identity: str
    sizes: dict[int, int]  # An eager one's by stream version, once it has been filled anywhere.
    holdings: dict[Any, Any]  # What keeps it alive on clusters.
    source: Node | None  # A named cache's input, as the user wrote it.
    signature: str  # Of `source`, from when it was first sent to a cluster.

    def memo(self, key: int, root: Node) -> Memo:
        """`root` is the cache's planned input, and `key` its `cache_key`."""

    def encoded(self, key: int) -> Blob[Array] | None:
        """All of the memo as one encoded block, if it is complete and small enough to send."""


@dataclass(frozen=True)
class Cache(Indexed):
    """What users write. The planner replaces it."""

    name = "cache"

    shelf: Blob[Shelf] = field(metadata={"key": "shelf"})
    eager: bool = field(default=False, metadata={"key": "eager"})
    shared_name: str = field(default="", metadata={"key": "shared_name"})
    # An eager one's, once it has been filled.
    size: int = field(default=UNKNOWN, compare=False, metadata={"key": "size"})

    def length(self, *inputs: int) -> int:
        return inputs[0] if self.size == UNKNOWN else self.size


def cache_key(cache: Cache, source: Node) -> int:
    if cache.shared_name:
        return key_of("shared", cache.shared_name)
    keys = (node.key for node in nodes_of(source))
    return key_of(cache.shelf.value.identity, get_stream_version(source), *keys)


@dataclass(frozen=True)
class Keep(Collect):
    """The node's key names its ledger. One with a `shared_name` has its input's `fingerprint`."""

    name = "keep"

    shelf: Blob[Shelf] = field(metadata={"key": "shelf"})
    shared_name: str = field(metadata={"key": "shared_name"})
    fingerprint: str = field(metadata={"key": "fingerprint"})
    # Of the input's code, arguments and files. A graph stored in format 1 has none.
    signature: str = field(default="", metadata={"key": "signature"})


@dataclass(frozen=True)
class Cached(Indexed):
    """Gives kept elements the origins of a source, and with them new random numbers each epoch."""

    name = "cached"

    size: int = field(metadata={"key": "size"})
    # The rows of the input's origins that it passes on, for a `random_split` downstream.
    retained_origin_rows: tuple[int, ...] = field(
        default=(), metadata={"key": "retained_origin_rows"}
    )

    def length(self, *inputs: int) -> int:
        return self.size

    def describe(self, position: int) -> str:
        if origins_.POSITION in self.retained_origin_rows:
            return f"element {position} of the cache's source"
        return f"element {position} of the cache"

    def needs(self, read: Read, lookup: Lookup) -> Needs:
        return Needs([Need(read)], read)

    def combine(self, blocks: list[Block], note: Read, site: Site) -> Block:
        origins = origins_.of_source(site.id, note.positions, note.pass_ids)
        if origins_.KEY in self.retained_origin_rows:
            origins[origins_.KEY] = fold(note.pass_ids, blocks[0].origins[origins_.KEY])
        if origins_.POSITION in self.retained_origin_rows:
            origins[origins_.POSITION] = blocks[0].origins[origins_.POSITION]
        return Block(blocks[0].values, origins, blocks[0].failures)

    def spans(self, low: int, high: int, lengths: Lengths) -> Iterable[Span]:
        return ()  # A cache is filled from its beginning.


@dataclass(frozen=True)
class Recall(Source):
    name = "recall"

    memo: Blob[Memo] = field(metadata={"key": "memo"})
    size: int = field(metadata={"key": "size"})

    def length(self, *inputs: int) -> int:
        return self.size

    def count(self, n: int, lengths: Lengths) -> int:
        return self.memo.value.count(n)

    def read(self, positions: Ints, origins: Keys, site: Site) -> Block:
        return self.memo.value.take(positions)


@dataclass(frozen=True)
class Recalled(Source):
    """A complete memo, sent to a cluster so that it is not computed a second time."""

    name = "recalled"

    encoded: Blob[Array] = field(metadata={"key": "encoded"})
    size: int = field(metadata={"key": "size"})

    def length(self, *inputs: int) -> int:
        return self.size

    def read(self, positions: Ints, origins: Keys, site: Site) -> Block:
        return decode(self.encoded.value, pickles=True).take(positions)


@dataclass(frozen=True)
class Count(Indexed):
    """A `None` for each input. It has its input's stages run, and fetches nothing of them."""

    name = "count"

    def needs(self, read: Read, lookup: Lookup) -> Needs:
        lookup.expect(EVERYTHING)
        return Needs([], len(read.positions))

    def combine(self, blocks: list[Block], note: int, site: Site) -> Block:
        return Block(Nones(note), origins_.none(note))

    def spans(self, low: int, high: int, lengths: Lengths) -> Iterable[Span]:
        return ()
