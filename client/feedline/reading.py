"""Opens a graph as a stream of blocks: through the service if it ends there, or else here."""

from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

from feedline.disjoint_ranges import check_range_seeds
from feedline.progress import progress_bar
from feedline_core.blocks.block import Block
from feedline_core.blocks.failure import Failure
from feedline_core.graph import UNKNOWN, Blob, Node, Op, nodes_of, rewritten
from feedline_core.ops.caching import Cache, Count, Recall, Shelf
from feedline_core.ops.function import Function
from feedline_core.ops.kinds import Site
from feedline_core.ops.mapping import Prefetch
from feedline_core.ops.ordering import Stride, Take
from feedline_core.ops.remote import Distribute, Receive, Registered
from feedline_core.ops.splitting import Share
from feedline_core.places import Start
from feedline_core.planner import plan
from feedline_core.randomness.keys import epoch_pass
from feedline_core.randomness.reach import may_draw
from feedline_core.resources import default_memory
from feedline_core.run.background import read_ahead
from feedline_core.run.local import LocalEngine
from feedline_core.schedule.window import Window
from feedline_core.stream_version import get_stream_version

Blocks = Generator[Block]

_READ_AHEAD_SHARE = 8
_ERRORS_SKIPPED = 100


def open_blocks(graph: Node, epoch: int) -> Blocks:
    yield from read_plan(graph, plan(sized(graph)), epoch_pass(epoch), Start())


def read_plan(graph: Node, root: Node, pass_id: int, start: Start) -> Blocks:
    check_range_seeds(graph)
    if isinstance(root.op, Distribute):
        yield from root.op.open.value(root.inputs[0], pass_id, start, False)
        return
    blocks = LocalEngine().read(root, pass_id, start)
    if _prefetches(root) and not may_draw_here(graph):
        blocks = read_ahead(
            blocks, Window(Site(root, []), default_memory() // _READ_AHEAD_SHARE, 1)
        )
    yield from blocks


def _prefetches(node: Node) -> bool:
    if isinstance(node.op, Receive):
        return False
    return (isinstance(node.op, Prefetch) and node.op.elements != 0) or any(
        map(_prefetches, node.inputs)
    )


def may_draw_here(graph: Node) -> bool:
    """Whether a function that runs in this process might use the global generators."""
    return may_draw(_functions_here(graph))


def _functions_here(node: Node) -> Iterator[Any]:
    if not isinstance(node.op, Distribute):
        for blob in vars(node.op).values():
            if isinstance(blob, Blob) and isinstance(blob.value, Function):
                yield from (blob.value.fn, blob.value.init_args)
        for child in node.inputs:
            yield from _functions_here(child)


def sized(graph: Node, fill: bool = False) -> Node:
    """The graph with the length of each `materialize`, and of each materialized part of a split.

    One whose length only filling can tell is filled, where it runs. With `fill`, any is.
    """

    def with_size(node: Node) -> Node:
        op = node.op
        shelf = _get_eager_shelf(op)
        if shelf is None or not shelf.sizes:
            return node
        assert isinstance(op, Cache | Share)
        size = shelf.sizes.get(get_stream_version(node), UNKNOWN)
        return replace(node, op=replace(op, size=size))

    def visit(node: Node, service: Distribute | None) -> None:
        op = node.op
        for child in node.inputs:
            visit(child, op if isinstance(op, Distribute) else service)
        if (shelf := _get_eager_shelf(op)) and get_stream_version(node) not in shelf.sizes:
            unfilled = rewritten(node, with_size)
            if fill or unfilled.length == UNKNOWN:
                shelf.sizes[get_stream_version(node)] = _count(unfilled, service)

    if not any(_get_eager_shelf(node.op) for node in nodes_of(graph)):
        return graph
    visit(graph, None)
    return rewritten(graph, with_size)


def _get_eager_shelf(op: Op) -> Shelf | None:
    if isinstance(op, Share) and op.part_cache:
        return op.part_cache.value
    return op.shelf.value if isinstance(op, Cache) and op.eager else None


def _count(cache: Node, service: Distribute | None) -> int:
    if service:
        root = plan(Node(service, (Node(Count(), (cache,)),)))
        steps: Iterator[int] = map(len, service.open.value(root.inputs[0], 0, Start(), False))
    else:
        recall = next(node.op for node in nodes_of(plan(cache)) if isinstance(node.op, Recall))
        steps = recall.memo.value.fill()
    count = 0
    with progress_bar("materialize", cache.cardinality) as bar:
        for step in steps:
            count += step
            bar.update(step)
    return count


def element_at(graph: Node, epoch: int, position: int) -> Any:
    """One element. It is computed in this process, unless a service has a cache for it."""
    if isinstance(graph.op, Distribute) and any(isinstance(n.op, Cache) for n in nodes_of(graph)):
        one = Node(Take(1), (Node(Stride(position, 1, "skip"), graph.inputs),))
        return _first_good(open_blocks(graph.over(one), epoch), 1)
    return _first_good(_read_here(graph, epoch, position), 1)


def first_element(graph: Node) -> Any:
    """The first that is not an error, computed in this process."""
    return _first_good(_read_here(graph, 0, 0), _ERRORS_SKIPPED)


def _read_here(graph: Node, epoch: int, position: int) -> Blocks:
    def local(node: Node) -> Node:
        has_code = isinstance(node.op, Distribute) and not isinstance(node.inputs[0].op, Registered)
        return node.inputs[0] if has_code else node

    root = plan(rewritten(graph, local))
    if isinstance(root.op, Distribute):
        return root.op.open.value(root.inputs[0], epoch_pass(epoch), Start(position), False)
    return LocalEngine().read(root, epoch_pass(epoch), Start(position))


def _first_good(blocks: Blocks, among: int) -> Any:
    """Raises `IndexError` if there is no element."""
    failures: list[Failure] = []
    with closing(blocks):
        for block in blocks:
            block = block.slice(0, among - len(failures))
            if len(block.values):
                return block.values.to_list()[0]
            failures += block.failures.values()
            if len(failures) == among:
                break
    raise failures[0].to_error() if failures else IndexError("The dataset has too few elements.")
