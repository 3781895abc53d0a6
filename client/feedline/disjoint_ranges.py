"""Refuses a split made with `take` and `skip` whose parts would not stay disjoint.

Two index ranges of one dataset are disjoint only if both see the same order. If the order changes
with the epoch or with errors, the second call is refused. If it depends only on seeds, a later
`with_seed` or another random op can still change it for one part, so reads are checked for that.
"""

import math
import weakref
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from feedline_core import notes
from feedline_core.errors import InvalidArgumentError
from feedline_core.graph import Node, nodes_of
from feedline_core.ops.batching import Batch
from feedline_core.ops.caching import Cache, Cached
from feedline_core.ops.filtering import Filter, IgnoreErrors, IgnoreSomeErrors
from feedline_core.ops.iterables import Interleave
from feedline_core.ops.kinds import Elementwise
from feedline_core.ops.mapping import RandomMap
from feedline_core.ops.measuring import Aggregate, Measure
from feedline_core.ops.ordering import Enumerate, Stride, Take
from feedline_core.ops.remote import Registered
from feedline_core.ops.sampling import Sample
from feedline_core.ops.shuffle import Permute, PermuteRuns, Shuffle
from feedline_core.ops.splitting import ReadFirstEpoch, Share
from feedline_core.planner import keyed

_MAX_RANGES_PER_SOURCE = 64
_ONE_TO_ONE_OPS = Elementwise | Enumerate | Measure | Aggregate
_REMEDY = (
    "Use random_split, as in `train, test = ds.random_split([0.9, 0.1])`, or fix the order first, "
    "with shuffle(seed=..., reshuffle_each_iteration=False) or materialize()."
)


@dataclass(frozen=True)
class _IndexRange:
    start: float
    stop: float

    def __str__(self) -> str:
        return f"[{self.start}:{'' if self.stop == math.inf else self.stop}]"

    def is_split_with(self, other: _IndexRange) -> bool:
        """Whether they are disjoint, with a gap shorter than the first. A peek leaves a longer."""
        first, second = (self, other) if self.start <= other.start else (other, self)
        return 0 <= second.start - first.stop < first.stop - first.start


@dataclass
class _SourceRanges:
    """The ranges that have been selected from one dataset."""

    ranges: deque[_IndexRange] = field(default_factory=lambda: deque(maxlen=_MAX_RANGES_PER_SOURCE))
    # The keys that gave the order when each range was last read, the latest read last.
    order_keys: dict[_IndexRange, tuple[int, ...]] = field(default_factory=dict)

    def find_other_part(self, index_range: _IndexRange) -> _IndexRange | None:
        return next(filter(index_range.is_split_with, tuple(self.ranges)), None)

    def check_order(self, index_range: _IndexRange, keys: tuple[int, ...]) -> None:
        """Lets a part that has been read go first to new keys, as in a loop over seeds."""
        if not self.find_other_part(index_range):
            self.order_keys[index_range] = keys
            return
        latest_range = next(filter(self.find_other_part, reversed(self.order_keys.copy())), None)
        has_new_keys = self.order_keys.get(index_range, keys) != keys
        if latest_range and self.order_keys[latest_range] != keys and not has_new_keys:
            raise InvalidArgumentError(
                f"take and skip select elements {latest_range} and {index_range} of one dataset, "
                "but its order has another seed for each, so the parts would overlap. A with_seed "
                f"or another random op was added to only one of them. {_REMEDY}"
            )
        self.order_keys.pop(index_range, None)
        self.order_keys[index_range] = keys


_ranges_by_source: weakref.WeakKeyDictionary[Node, _SourceRanges] = weakref.WeakKeyDictionary()
# By the `id` of a `take` or `skip` op, since an op stays the same object when a graph is rewritten.
_seeded_ranges: dict[int, tuple[_SourceRanges, _IndexRange]] = {}


def register_range(node: Node) -> None:
    """Records the range that a new `take` or `skip` node selects.

    Raises:
        InvalidArgumentError: It splits a dataset whose order can differ between reads.
    """
    if notes.is_collecting():
        return  # A nested dataset, which a pipeline's function builds for each element.
    source, index_range = _resolve_range(node)
    cause = _find_order_change(source)
    if index_range.start >= index_range.stop or not (cause or any(_find_order_nodes(source))):
        return
    source_ranges = _ranges_by_source.setdefault(source, _SourceRanges())
    if cause and (other_range := source_ranges.find_other_part(index_range)):
        raise InvalidArgumentError(
            f"take and skip select elements {other_range} and {index_range} of one dataset, but "
            f"{cause} can change its order between reads, so the parts would overlap. {_REMEDY}"
        )
    if index_range not in source_ranges.ranges:
        source_ranges.ranges.append(index_range)
    if not cause:
        _seeded_ranges[id(node.op)] = source_ranges, index_range
        weakref.finalize(node.op, _seeded_ranges.pop, id(node.op), None)


def check_range_seeds(graph: Node) -> None:
    """Raises `InvalidArgumentError` if `graph` reads a part in another order than its siblings."""
    if not _seeded_ranges or not any(id(node.op) in _seeded_ranges for node in nodes_of(graph)):
        return
    for node in nodes_of(keyed(graph)):
        if id(node.op) in _seeded_ranges:
            source_ranges, index_range = _seeded_ranges[id(node.op)]
            keys = tuple(random_node.key for random_node in _find_order_nodes(node))
            source_ranges.check_order(index_range, keys)


def _resolve_range(node: Node) -> tuple[Node, _IndexRange]:
    """Returns the nearest upstream node that sets the order, and the range of it that is read."""
    start, stop = 0, math.inf
    while True:
        op = node.op
        if isinstance(op, Take):
            stop = min(stop, op.limit)
        elif isinstance(op, Stride) and op.step == 1:
            start, stop = start + op.start, stop + op.start
        elif isinstance(op, Batch):
            start, stop = start * op.size, stop * op.size
        elif not isinstance(op, _ONE_TO_ONE_OPS):
            break
        node = node.inputs[0]
    return node, _IndexRange(start, stop if node.length < 0 else min(stop, node.length))


def _get_inputs(node: Node) -> tuple[Node, ...]:
    return (node.op.root.value,) if isinstance(node.op, Registered) else node.inputs


def _find_order_change(
    node: Node, *, is_epoch_fixed: bool = False, is_filtered: bool = False
) -> str | None:
    """Returns the label of an op that can make two reads of `node` differ in order."""
    op = node.op
    if isinstance(op, Cache | Cached):
        return None
    if isinstance(op, IgnoreErrors | IgnoreSomeErrors):
        return IgnoreErrors.name
    if not is_epoch_fixed and _draws_order(node, is_filtered=is_filtered):
        if not isinstance(op, Shuffle | Permute | PermuteRuns):
            return op.label
        if op.reshuffle:
            return Shuffle.name
    is_epoch_fixed |= isinstance(op, Share | ReadFirstEpoch)
    is_filtered |= isinstance(op, Filter | Interleave)
    causes = (
        _find_order_change(upstream, is_epoch_fixed=is_epoch_fixed, is_filtered=is_filtered)
        for upstream in _get_inputs(node)
    )
    return next(filter(None, causes), None)


def _find_order_nodes(node: Node, *, is_filtered: bool = False) -> Iterator[Node]:
    """Yields the random nodes that decide the order and that a later `with_seed` reaches."""
    op = node.op
    if isinstance(op, Share) or (isinstance(op, Cache) and op.eager):
        return
    if _draws_order(node, is_filtered=is_filtered):
        yield node
    is_filtered |= isinstance(op, Filter | Interleave)
    for upstream in node.inputs:
        yield from _find_order_nodes(upstream, is_filtered=is_filtered)


def _draws_order(node: Node, *, is_filtered: bool) -> bool:
    """Whether the node's random numbers decide the order. `is_filtered`: its values decide it."""
    op = node.op
    if isinstance(op, Shuffle | PermuteRuns):
        return op.run > 1
    if isinstance(op, Sample):
        return len(node.inputs) > 1
    return isinstance(op, Permute) or (is_filtered and isinstance(op, RandomMap))
