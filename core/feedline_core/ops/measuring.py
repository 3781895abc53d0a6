"""Ops that measure the elements passing through them."""

import time
from dataclasses import dataclass, field
from typing import Any

from feedline_core.blocks.block import Block
from feedline_core.blocks.columns import Column, Mixed, Struct
from feedline_core.blocks.segments import Segments
from feedline_core.graph import Blob
from feedline_core.notes import Notes, Tally, report
from feedline_core.ops.kinds import Indexed, Lookup, Need, Needs, Read, Site


@dataclass(frozen=True)
class Measure(Indexed):
    tag: str = field(metadata={"key": "tag"})
    # Its tally's name: some random letters, a colon, the tag.
    identity: str = field(compare=False, metadata={"key": "identity"})

    def length(self, *inputs: int) -> int:
        return inputs[0]


@dataclass(frozen=True)
class Latency(Measure):
    """Counts the seconds of work that its input takes, in this stage and in those beneath."""

    name = "latency_stats"

    @property
    def stopwatches(self) -> tuple[str, ...]:
        return (self.identity,)

    def needs(self, read: Read, lookup: Lookup) -> Needs:
        return Needs([Need(read)], time.perf_counter())

    def combine(self, blocks: list[Block], note: float, site: Site) -> Block:
        report(Notes([], [Tally(self.identity, len(blocks[0]), time.perf_counter() - note)]))
        return blocks[0]


@dataclass(frozen=True)
class BytesProduced(Measure):
    name = "bytes_produced_stats"

    def combine(self, blocks: list[Block], note: Any, site: Site) -> Block:
        block = blocks[0].settled()
        report(Notes([], [Tally(self.identity, len(block.values), _payload(block.values))]))
        return block


def _payload(column: Column) -> int:
    """The bytes of the leaves themselves, without what the column needs to tell them apart."""
    if isinstance(column, Struct | Mixed):
        return sum(map(_payload, column.children))
    return _payload(column.packed()) if isinstance(column, Segments) else column.nbytes


@dataclass(frozen=True)
class Aggregate(Indexed):
    """Tells the iterator where the measures beneath it go. The planner removes it."""

    name = "with_stats_aggregator"

    aggregator: Blob[Any] = field(metadata={"key": "aggregator"})
    prefix: str = field(metadata={"key": "prefix"})

    def length(self, *inputs: int) -> int:
        return inputs[0]
