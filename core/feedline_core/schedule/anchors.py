"""Anchors: what a plan has to know in order to go on from a position without starting over.

From the position at the root, each op tells where its inputs stand. Most can work that out. The
others store some numbers: an expanding op its cursor, and an op over inputs of unknown length where
those ended. The walk stops at serial ops and caches, which start over. A serial op that reads a
user's generator stores a digest of its outputs, which its replay has to agree with.

Checkpoints hold these numbers, in the order of the walk. Nothing that the planner adds for a
cluster stores any, so they fit every plan of a graph.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from feedline_core.graph import UNKNOWN
from feedline_core.ops.batching import Batching
from feedline_core.ops.caching import Cached
from feedline_core.ops.filtering import Collect
from feedline_core.ops.iterables import FromFunctions, Generate
from feedline_core.ops.kinds import (
    Expanding,
    Indexed,
    KnownLengths,
    Remembering,
    Serial,
    Site,
    Span,
)
from feedline_core.ops.remote import Receive
from feedline_core.ops.runs import Bucket
from feedline_core.ops.unbatching import SplitBatch
from feedline_core.ops.windows import SlidingBatch
from feedline_core.places import Start, Trail
from feedline_core.randomness.keys import as_keys, pass_of
from feedline_core.schedule.excerpts import Cursor, cursor_in

# Given a site that stores numbers, its pass and its position.
_Find = Callable[[Site, int, int], list[int]]


@dataclass
class Anchor:
    site: Site
    position: int
    numbers: list[int] = field(default_factory=list)
    beneath: dict[tuple[int, int | None], Anchor] = field(default_factory=dict)

    @property
    def cursor(self) -> Cursor:
        return Cursor.of(self.position, self.numbers)

    def start(self, position: int) -> Start:
        return Start(position, self.position, [np.array(each, np.int64) for each in self._stored()])

    def _stored(self) -> Iterator[list[int]]:
        if stores(self.site):
            yield self.numbers
        for anchor in self.beneath.values():
            yield from anchor._stored()


def stores(site: Site) -> bool:
    if isinstance(site.op, Remembering):
        return any(each.length == UNKNOWN for each in site.inputs)
    if isinstance(site.op, Serial):
        return not isinstance(site.op, Receive) and _reads_generator(site)
    return isinstance(site.op, Expanding) and not isinstance(site.op, Collect)


def _reads_generator(site: Site) -> bool:
    if isinstance(site.op, Generate | FromFunctions):
        return site.op.stream_version > 1
    # After a batch, ranks have other rows. What a cache reads, only some plans show.
    is_boundary = isinstance(site.op, Batching | Bucket | SlidingBatch | SplitBatch | Cached)
    return not is_boundary and any(map(_reads_generator, site.inputs))


def input_pass(site: Site, pass_id: int, repetition: int | None) -> int:
    pass_id = site.op.input_pass(pass_id) if isinstance(site.op, Indexed) else pass_id
    return pass_id if repetition is None else int(pass_of(as_keys(pass_id), repetition)[0])


def start_after(root: Site, pass_id: int, position: int, trail: Trail) -> Start:
    """Where to go on after `position`, given the trail of its block."""

    def find(site: Site, pass_id: int, at: int) -> list[int]:
        mark = next(
            each
            for each in trail
            if (each.site, each.pass_id) == (site.id, pass_id) and each.low <= at <= each.high
        )
        if isinstance(site.op, Expanding):
            return cursor_in(mark.parts, mark.low, at, site.op.cycle).numbers
        if isinstance(site.op, Serial):
            (step,), digests = mark.parts
            return [int(digests[(at - mark.low) // step])]
        assert isinstance(site.op, Remembering)
        site.op.restore(mark.parts[0].tolist(), lengths := KnownLengths(site, pass_id))
        return site.op.recall(at, at, lengths)

    return _walk(root, pass_id, position, find).start(position + 1)


def anchor_of(root: Site, pass_id: int, start: Start) -> Anchor | None:
    """Raises `ValueError` if the anchors are not this plan's."""
    if start.anchored < 0:
        return None
    left = [each.tolist() for each in reversed(start.anchors)]
    try:
        anchor = _walk(root, pass_id, start.anchored, lambda *_: left.pop())
    except (IndexError, StopIteration) as error:
        raise ValueError("too few anchors") from error
    if left:
        raise ValueError("too many anchors")
    return anchor


def _walk(site: Site, pass_id: int, position: int, find: _Find) -> Anchor:
    op, anchor = site.op, Anchor(site, position)
    spans: list[Span] = []
    if site.static:
        return anchor
    if stores(site):
        anchor.numbers = find(site, pass_id, position)
    if isinstance(op, Indexed):
        lengths = KnownLengths(site, pass_id)
        if isinstance(op, Remembering):
            if not stores(site):
                anchor.numbers = op.recall(position, position, lengths)
            op.restore(anchor.numbers, lengths)
        spans += op.spans(position, position, lengths)
    elif isinstance(op, Expanding):
        anchor.numbers = anchor.numbers or [position + 1, position, 0]
        if len(anchor.cursor.slots) != op.cycle[0]:
            raise ValueError("another cycle")
        first = anchor.cursor.lowest_input * op.run_length
        spans.append(Span(first, first))
    elif isinstance(op, Receive):
        spans.append(Span(position, position, 1))
    elif stores(site) and len(anchor.numbers) != 1:
        raise ValueError("no digest")
    for span in spans:
        anchor.beneath[span.input, span.repetition] = _walk(
            site.inputs[span.input], input_pass(site, pass_id, span.repetition), span.low, find
        )
    return anchor
