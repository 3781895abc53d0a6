"""Counts the samples of a dataset from its graph, without reading any.

A sample is a row of the last batching op, or an element if the dataset is not batched. A function
that follows the batching op is taken to keep the rows of each batch.
"""

from collections.abc import Iterator

import numpy as np

from feedline_core.arrays import Ints
from feedline_core.errors import InvalidTypeError
from feedline_core.graph import INFINITE, Node
from feedline_core.ops.batching import Batching, CyclicBatch, MaskedBatch, part_of
from feedline_core.ops.caching import Cache, Cached
from feedline_core.ops.filtering import Collect
from feedline_core.ops.joining import Concatenate, Zip
from feedline_core.ops.ordering import Repeat, Stride, Take
from feedline_core.ops.remote import Registered
from feedline_core.ops.runs import Bucket
from feedline_core.ops.stateful import Scan
from feedline_core.ops.unbatching import RankRows, SplitBatch, Unbatch
from feedline_core.ops.windows import SlidingBatch, Window
from feedline_core.ranks import STEP_FOR_STEP, keeps_every_input, makes_batches

_KEEPS_POSITIONS = STEP_FOR_STEP | Cache | Cached | Collect | Scan
_POSITIONS_PER_CHUNK = 1 << 20


def count_samples(graph: Node, *, own_rank_only: bool) -> int:
    """Returns the number of samples in one epoch.

    It counts the samples that `drop_remainder` drops, and not the rows that `pad_remainder` adds.

    Args:
        graph: The dataset's graph, which may be cut for a rank.
        own_rank_only: Whether to count that rank's samples, and not those of all ranks.

    Raises:
        InvalidTypeError: The number is infinite, or only reading can tell it.
    """
    if graph.cardinality == INFINITE:
        raise InvalidTypeError("This dataset is infinite, so its samples have no len().")
    return _SampleCounter(own_rank_only).count_rows(graph)


def is_batched(node: Node) -> bool:
    """Returns whether the node's elements are batches, or hold one."""
    if isinstance(node.op, Registered):
        return is_batched(node.op.root.value)
    if isinstance(node.op, Unbatch | Window):
        return False
    return makes_batches(node.op) or any(map(is_batched, node.inputs))


def _build_unknown_error(node: Node) -> InvalidTypeError:
    return InvalidTypeError(
        f"After {node.op.label}, the dataset has a number of samples that only reading can tell, "
        "so they have no len()."
    )


class _SampleCounter:
    def __init__(self, own_rank_only: bool) -> None:
        self._own_rank_only = own_rank_only

    def count_rows(self, node: Node) -> int:
        """Returns the rows of all the node's batches, or its elements if they are no batches."""
        op = node.op
        if isinstance(op, Registered):
            return self.count_rows(op.root.value)
        if not is_batched(node):
            return self._count_elements(node)
        if isinstance(op, Batching | RankRows) and op.ranks > 1 and self._own_rank_only:
            return self._count_own_rows(node, op)
        if isinstance(op, Batching | Bucket):
            return self._count_elements(node.inputs[0])
        if isinstance(op, SplitBatch | _KEEPS_POSITIONS):
            return self.count_rows(node.inputs[0])
        if isinstance(op, Repeat):
            return op.times and op.times * self.count_rows(node.inputs[0])
        if keeps_every_input(node):
            return sum(map(self.count_rows, node.inputs))
        if isinstance(op, Zip):
            batches = next(filter(is_batched, node.inputs))
            if batches.cardinality == node.cardinality >= 0:
                return self.count_rows(batches)
        return self._sum_batch_sizes(node)

    def _count_elements(self, node: Node) -> int:
        op = node.op
        if isinstance(op, Unbatch) and _are_rows_unchanged(node.inputs[0]):
            return self.count_rows(node.inputs[0])
        if isinstance(op, _KEEPS_POSITIONS) and node.inputs[0].cardinality == node.cardinality:
            return self._count_elements(node.inputs[0])
        return self._get_length(node)

    def _count_own_rows(self, node: Node, op: Batching | RankRows) -> int:
        """As in torch, a sampler counts its share of the samples that are then dropped."""
        all_ranks = _SampleCounter(own_rank_only=False)
        dropped_count = all_ranks.count_rows(node) - all_ranks._sum_batch_sizes(node)
        return self._sum_batch_sizes(node) + int(part_of(dropped_count, op.rank, op.ranks)[1])

    def _get_length(self, node: Node) -> int:
        """Returns the node's cardinality, which a `rebatch` has only by way of the batch sizes."""
        op = node.op
        if node.cardinality >= 0:
            return node.cardinality
        if isinstance(op, Unbatch) and _are_rows_unchanged(node.inputs[0]):
            return _SampleCounter(own_rank_only=True)._sum_batch_sizes(node.inputs[0])
        if node.cardinality != INFINITE and node.inputs:
            input_lengths = [
                INFINITE if each.cardinality == INFINITE else self._get_length(each)
                for each in node.inputs
            ]
            if (length := op.cardinality(*input_lengths)) >= 0:
                return length
        raise _build_unknown_error(node)

    def _iterate_batch_sizes(self, node: Node) -> Iterator[Ints]:
        length = self._get_length(node)
        for start in range(0, length, _POSITIONS_PER_CHUNK):
            positions = np.arange(start, min(start + _POSITIONS_PER_CHUNK, length))
            yield self._get_batch_sizes(node, positions)

    def _sum_batch_sizes(self, node: Node) -> int:
        return sum(int(sizes.sum()) for sizes in self._iterate_batch_sizes(node))

    def _get_batch_sizes(self, node: Node, positions: Ints) -> Ints:
        """Returns the rows of the node's batches at `positions`."""
        op = node.op
        if isinstance(op, Registered):
            return self._get_batch_sizes(op.root.value, positions)
        if isinstance(op, SlidingBatch) and makes_batches(op):
            return np.full(len(positions), op.size)
        if not is_batched(node):
            return np.ones(len(positions), np.int64)
        source = next(filter(is_batched, node.inputs), node.inputs[0])
        if isinstance(op, Batching):
            return self._get_batching_sizes(node, op, positions)
        if isinstance(op, RankRows):
            return self._take_own_part(self._get_batch_sizes(source, positions), op)
        if isinstance(op, SplitBatch):
            batch_positions, parts = np.divmod(positions, op.parts)
            return np.asarray(
                part_of(self._get_batch_sizes(source, batch_positions), parts, op.parts)[1]
            )
        if isinstance(op, Stride):
            return self._get_batch_sizes(source, op.start + positions * op.step)
        if isinstance(op, Repeat) and source.cardinality != INFINITE:
            return self._get_batch_sizes(source, positions % self._get_length(source))
        if isinstance(op, _KEEPS_POSITIONS | Take | Zip | Repeat):
            return self._get_batch_sizes(source, positions)
        if isinstance(op, Concatenate):
            return self._get_concatenated_sizes(node, positions)
        return np.full(len(positions), self._get_uniform_size(node))

    def _get_batching_sizes(self, node: Node, op: Batching, positions: Ints) -> Ints:
        starts = op.starts(positions)
        full_sizes = sizes = op.starts(positions + 1) - starts
        if node.inputs[0].cardinality != INFINITE:
            row_count = self._get_length(node.inputs[0])
            is_joined = op.joins_last(row_count) & (positions == op.length(row_count) - 1)
            sizes = np.where(is_joined, row_count - starts, np.minimum(sizes, row_count - starts))
        if isinstance(op, MaskedBatch) and self._own_rank_only:
            offsets, slot_counts = part_of(full_sizes, op.rank, op.ranks)
            return np.asarray(np.clip(sizes - offsets, 0, slot_counts))
        return self._take_own_part(sizes, op)

    def _take_own_part(self, sizes: Ints, op: Batching | RankRows) -> Ints:
        return np.asarray(part_of(sizes, op.rank, op.ranks)[1]) if self._own_rank_only else sizes

    def _get_concatenated_sizes(self, node: Node, positions: Ints) -> Ints:
        first, second = node.inputs
        if first.cardinality == INFINITE:
            return self._get_batch_sizes(first, positions)
        first_length = self._get_length(first)
        is_first = positions < first_length
        sizes = np.empty(len(positions), np.int64)
        sizes[is_first] = self._get_batch_sizes(first, positions[is_first])
        sizes[~is_first] = self._get_batch_sizes(second, positions[~is_first] - first_length)
        return sizes

    def _get_uniform_size(self, node: Node) -> int:
        """Returns the rows of every batch of an op that reorders them, if they are all equal."""
        if isinstance(node.op, Bucket):
            raise _build_unknown_error(node)
        sizes = set().union(*map(self._collect_batch_sizes, node.inputs))
        if len(sizes) > 1:
            raise _build_unknown_error(node)
        return min(sizes, default=0)

    def _collect_batch_sizes(self, node: Node) -> set[int]:
        op = node.op
        if node.cardinality != INFINITE:
            chunks = self._iterate_batch_sizes(node)
        elif makes_batches(op) or isinstance(op, RankRows) or not is_batched(node):
            cycle_length = len(op.sizes) if isinstance(op, CyclicBatch) else 1
            chunks = iter([self._get_batch_sizes(node, np.arange(cycle_length))])
        else:
            return set().union(*map(self._collect_batch_sizes, node.inputs))
        return {size for chunk in chunks for size in np.unique(chunk).tolist()}


def _are_rows_unchanged(node: Node) -> bool:
    """Whether the elements are a batching op's own. A function before `unbatch` may add rows."""
    if makes_batches(node.op):
        return not isinstance(node.op, MaskedBatch)
    if node.op.function_tag is not None or not node.inputs:
        return False
    return all(map(_are_rows_unchanged, node.inputs))
