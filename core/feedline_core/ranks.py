"""Cuts a graph for one rank, at its last batching op.

A rank's graph has the nodes of the whole, and at each position the same step. So ranks can share
their stages, and a checkpoint fits any number of them.

A batch with fewer rows than ranks joins another batch, unless a later op selects batches by
position: a join would shift the positions, and so change which samples the epoch has.
"""

import sys
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from feedline_core.errors import InvalidArgumentError
from feedline_core.graph import INFINITE, UNKNOWN, Node, Op
from feedline_core.ops.batching import Batch, Batching, CyclicBatch, Group
from feedline_core.ops.caching import Cache, Cached
from feedline_core.ops.filtering import Collect
from feedline_core.ops.joining import Concatenate, Zip
from feedline_core.ops.kinds import Elementwise, Indexed
from feedline_core.ops.mapping import Map
from feedline_core.ops.measuring import Aggregate, Measure
from feedline_core.ops.ordering import Enumerate, Repeat, Stride, Take
from feedline_core.ops.remote import Distribute, Registered
from feedline_core.ops.runs import Bucket
from feedline_core.ops.sampling import Sample
from feedline_core.ops.short_batches import Collate
from feedline_core.ops.shuffle import Permute, PermuteRuns, Shuffle
from feedline_core.ops.unbatching import RankRows, SplitBatch
from feedline_core.ops.windows import SlidingBatch, Window

_Steps = tuple[int, int] | None
STEP_FOR_STEP = Elementwise | Enumerate | Measure | Aggregate


class _Use(NamedTuple):
    """How the ops above a node read its batches."""

    min_rows: int
    steps: _Steps  # The range of batches that are read, if they are read once and in order.
    is_selected: bool = False  # Whether an op selects among them by position.


def cut_for(graph: Node, rank: int, ranks: int) -> Node:
    """Returns the graph that gives `rank`'s rows of each of `graph`'s batches.

    Raises:
        InvalidArgumentError: The elements are no batches that `ranks` ranks can share.
    """
    if ranks == 1:
        return graph
    uses = _collect_uses(graph, _Use(min_rows=ranks, steps=(0, sys.maxsize // 2)))
    # A node that is used twice stays one op, with one set of random numbers.
    cut_nodes: dict[Node, Node] = {}
    joined_nodes: dict[Node, Node] = {}

    def set_joins(node: Node) -> Node:
        if node not in joined_nodes:
            if isinstance(node.op, Batching | Bucket):
                joined_nodes[node] = _set_min_rows(node, uses[node])
            elif _passes_uses_on(node.op):
                joined_nodes[node] = node.over(*map(set_joins, node.inputs))
        return joined_nodes.get(node, node)

    def cut(node: Node) -> Node:
        if node not in cut_nodes:
            cut_nodes[node] = cut_once(node)
        return cut_nodes[node]

    def cut_once(node: Node) -> Node:
        op = node.op
        if makes_batches(op):
            _check_batch_size(node, ranks)
        if isinstance(op, Batching):
            node = set_joins(node)
            assert isinstance(node.op, Batching)
            return replace(node, op=replace(node.op, rank=rank, ranks=ranks))
        if makes_batches(op) or (isinstance(op, Cache | Cached) and _is_batched(node)):
            return Node(RankRows(rank, ranks), (set_joins(node),))
        if not node.inputs or not isinstance(op, Indexed | Shuffle) or isinstance(op, Window):
            raise _not_batched(node, ranks)
        if type(op) is Map and _may_give_empty_groups(node.inputs[0]):
            op = Collate.from_map(op)
        return Node(op, tuple(map(cut, node.inputs)), node.key)

    return cut(graph)


def makes_batches(op: Op) -> bool:
    """Returns whether each of the op's outputs is a batch, whatever its inputs are."""
    return isinstance(op, Batching | Bucket | SplitBatch) or type(op) is SlidingBatch


def keeps_every_input(node: Node) -> bool:
    """Returns whether each element of each input is among the node's outputs, whole."""
    op = node.op
    if isinstance(op, Sample):
        return not op.stop_on_empty
    if isinstance(op, Take | Stride):
        return node.cardinality == node.inputs[0].cardinality >= 0
    return isinstance(op, STEP_FOR_STEP | Repeat | Concatenate | Shuffle | Permute | PermuteRuns)


def _is_batched(node: Node) -> bool:
    passes_on = bool(node.inputs) and isinstance(node.op, Indexed | Shuffle | Collect)
    return makes_batches(node.op) or (passes_on and all(map(_is_batched, node.inputs)))


def _may_give_empty_groups(node: Node) -> bool:
    # A registered graph is planned, so a shuffle stands between a group and its `collate_fn`.
    while isinstance(node.op, Permute | PermuteRuns):
        node = node.inputs[0]
    return isinstance(node.op, Group) and not node.op.drop_remainder


def _passes_uses_on(op: Op) -> bool:
    is_barrier = isinstance(op, Batching | SlidingBatch | Cache | Cached)
    return isinstance(op, Indexed | Shuffle) and not is_barrier


def _collect_uses(graph: Node, root_use: _Use) -> dict[Node, set[_Use]]:
    """Returns the distinct uses of each node, down to the last batching ops."""
    uses: defaultdict[Node, set[_Use]] = defaultdict(set)

    def visit(node: Node, use: _Use) -> None:
        if use in uses[node]:
            return
        uses[node].add(use)
        if not _passes_uses_on(op := node.op):
            return
        input_use = _Use(
            min_rows=use.min_rows * (op.parts if isinstance(op, SplitBatch) else 1),
            steps=_steps_beneath(op, use.steps),
            is_selected=use.is_selected or _selects_by_position(node),
        )
        for each in node.inputs:
            visit(each, input_use)

    visit(graph, root_use)
    return uses


def _steps_beneath(op: Op, steps: _Steps) -> _Steps:
    if steps is None or isinstance(op, STEP_FOR_STEP) or op == Repeat(1):
        return steps
    if isinstance(op, Take):
        return steps[0], min(steps[1], op.limit)
    if isinstance(op, Stride) and op.step == 1:
        return steps[0] + op.start, steps[1] + op.start
    return None


def _selects_by_position(node: Node) -> bool:
    # Of an infinite input, `take` and the like set a number of steps, not a set of samples.
    if all(each.cardinality == INFINITE for each in node.inputs):
        return False
    if isinstance(node.op, Zip):
        layouts = set(map(_get_batch_layout, node.inputs))
        return len(layouts) > 1 or None in layouts
    return not (keeps_every_input(node) or isinstance(node.op, SplitBatch))


def _get_batch_layout(node: Node) -> tuple[int, int, bool] | None:
    """Inputs of a zip that have one layout join the same batch, so they stay aligned."""
    while isinstance(node.op, STEP_FOR_STEP):
        node = node.inputs[0]
    if not isinstance(node.op, Batch) or node.inputs[0].length < 0:
        return None
    return node.inputs[0].length, node.op.size, node.op.keeps_remainder


def _set_min_rows(node: Node, uses: set[_Use]) -> Node:
    """Returns a batching node whose short batches join others, if its uses allow that."""
    op, source = node.op, node.inputs[0]
    assert isinstance(op, Batching | Bucket)
    if len(uses) != 1 or not op.keeps_remainder:
        return node
    (use,) = uses
    if use.min_rows > _get_min_batch_size(node):
        return node
    if isinstance(op, Bucket):
        return node if use.is_selected else replace(node, op=replace(op, min_rows=use.min_rows))
    op = replace(op, steps=use.steps)
    joining = replace(op, min_rows=use.min_rows)
    if source.length == UNKNOWN:
        may_join = source.cardinality != INFINITE
    else:
        may_join = joining.joins_last(source.length)
    # With `steps`, the op itself sees whether both batches are selected.
    if may_join and (use.steps or not use.is_selected):
        op = joining
    return replace(node, op=op)


def _get_min_batch_size(node: Node) -> int:
    """Returns the rows of the op's smallest full batch, or `sys.maxsize` if they are unknown."""
    op = node.op
    if isinstance(op, Batch | SlidingBatch):
        return op.size
    if isinstance(op, CyclicBatch):
        return min(op.sizes)
    if isinstance(op, Bucket):
        return min(op.sizes[:-1] if op.to_boundary else op.sizes)
    if isinstance(op, SplitBatch) and makes_batches(node.inputs[0].op):
        size = _get_min_batch_size(node.inputs[0])
        return size if size == sys.maxsize else size // op.parts
    return sys.maxsize


def _check_batch_size(node: Node, ranks: int) -> None:
    if (size := _get_min_batch_size(node)) < ranks:
        raise InvalidArgumentError(
            f"{node.op.label} makes batches of {size}, which cannot give each of {ranks} ranks a "
            "row. With world_size, the batch size is the global one: multiply a rank's by the "
            "number of ranks."
        )


def _not_batched(node: Node, ranks: int) -> InvalidArgumentError:
    start = f"With world_size={ranks}, each rank takes its rows of a global batch, but"
    if isinstance(node.op, Registered):
        return InvalidArgumentError(
            f"{start} only from_dataset_id can cut a registered dataset. Pass rank= and "
            "world_size= to it."
        )
    if any(map(_is_batched, node.inputs)):
        return InvalidArgumentError(
            f"{start} {node.op.label} comes after the last batch, so the ranks could fall out of "
            "step. Move it before the batch, or batch again after it."
        )
    return InvalidArgumentError(
        f"{start} the elements of {node.op.label} are never batched. Call batch() before "
        "distribute(); if they are batches already, call rebatch()."
    )


def pinned_world_size(graph: Node) -> int:
    """The number of ranks, if the trainer's own ops make the stream depend on it, or else 0."""

    def visit(node: Node, here: tuple[Op, ...], remote: bool) -> int:
        op = node.op
        if isinstance(op, Batching | RankRows) and op.ranks > 1:
            rows = node.inputs[0].length
            joins = (
                isinstance(op, Batching) and op.steps and (rows == UNKNOWN or op.joins_last(rows))
            )
            harmless = STEP_FOR_STEP | Take if joins else Indexed
            # A graph that is cut in-process has no ops that came after the cut.
            return op.ranks if remote and not all(isinstance(o, harmless) for o in here) else 0
        if isinstance(op, Registered):
            return visit(op.root.value, here, True)
        remote |= isinstance(op, Distribute)
        here = here if remote else (*here, op)
        return max((visit(each, here, remote) for each in node.inputs), default=0)

    return visit(graph, (), False)
