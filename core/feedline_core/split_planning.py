"""Plans `random_split`, so that one element's error moves no other element to another part.

`Share` assigns elements by position, and an error shifts the later positions wherever it changes a
stage's output count. The parts are read at different times, so an error that occurs only once would
put test samples into training. There are three rules:

1. With an `ignore_errors` upstream, the split moves upstream of the stages that an error affects,
   if only maps, filters and shuffles are in between.
2. If it cannot move that far, it assigns each element by its origin.
3. A stage whose counts the split still depends on is guarded: a user function's error there ends
   the stream. Bad records do not, since they are the same in every read.

A split with no `ignore_errors` upstream is only guarded, which leaves its members as they are in
stream version 1.
"""

from collections.abc import Generator
from dataclasses import dataclass, replace

from feedline_core.blocks.block import Block
from feedline_core.graph import Node, nodes_of, rewritten
from feedline_core.ops.caching import Cache, Cached, Keep, Recalled, cache_key
from feedline_core.ops.choosing import Choose
from feedline_core.ops.files import CutFiles, ReadingPieces
from feedline_core.ops.filtering import Collect, Filter, IgnoreErrors, IgnoreSomeErrors
from feedline_core.ops.iterables import Interleave
from feedline_core.ops.joining import Merging
from feedline_core.ops.kinds import Elementwise, Engine, Expanding, Serial, Site, Source
from feedline_core.ops.measuring import Aggregate, Measure
from feedline_core.ops.ordering import Enumerate, Repeat, Stride, Take
from feedline_core.ops.remote import Receive, Registered
from feedline_core.ops.shuffle import DEFAULT_RUN, Permute, PermuteRuns, Shuffle
from feedline_core.ops.splitting import ReadFirstEpoch, SelectByOrigin, Share, SplitGuard
from feedline_core.ops.stateful import Scan, TakeWhile
from feedline_core.ops.unbatching import Unbatch
from feedline_core.places import Start
from feedline_core.randomness.keys import key_of
from feedline_core.schedule.sizing import Sizer

_ERROR_SKIPPING_OPS = IgnoreErrors | IgnoreSomeErrors
_CACHE_OPS = Cache | Cached | Keep
# Ops that give the same elements of a part whether the split comes before or after them.
_COMMUTING_OPS = (
    Elementwise
    | Measure
    | Aggregate
    | Shuffle
    | Permute
    | PermuteRuns
    | Filter
    | _ERROR_SKIPPING_OPS
    | Collect
    | ReadFirstEpoch
)
# Ops that make each output from one input, and derive its origin from that input's alone.
_ORIGIN_PRESERVING_OPS = (
    _COMMUTING_OPS
    | _CACHE_OPS
    | Take
    | Stride
    | Enumerate
    | Repeat
    | Merging
    | Choose
    | Interleave
    | Unbatch
    | CutFiles
    | ReadingPieces
    | Scan
    | TakeWhile
    | Receive
    | SelectByOrigin
)


def is_split_replanned(source: Node) -> bool:
    """Whether rule 1 or rule 2 applies to a split of `source`."""
    source = _inline_registered(source)
    skips_errors = any(isinstance(node.op, _ERROR_SKIPPING_OPS) for node in nodes_of(source))
    return skips_errors and _has_avoidable_shift(source)


def place_split(share: Share, source: Node) -> Node:
    """Returns the plan of `share` over `source`, before it is cut into stages."""
    if share.stream_version == 1 or not (share.part_cache or is_split_replanned(source)):
        return Node(share, (source,))
    source = _inline_registered(source)
    part = None if share.part_cache else _move_upstream(share, source)
    return Node(ReadFirstEpoch(), (part or _select_by_origin(share, source),))


def _inline_registered(graph: Node) -> Node:
    def inline(node: Node) -> Node:
        return node.op.root.value if isinstance(node.op, Registered) else node

    return rewritten(graph, inline)


def _can_error_change_count(node: Node) -> bool:
    """Whether the node ends a stage whose output count can depend on an error."""
    op = node.op
    if not isinstance(op, Expanding | Serial) or isinstance(op, Collect | Scan | Receive):
        return False
    if isinstance(op, _ERROR_SKIPPING_OPS) or op.function_tag:
        return True
    # A plan does not always show the functions that fill a cache.
    upstream_ops = (upstream.op for upstream in nodes_of(node.inputs[0]))
    return any(other.function_tag or isinstance(other, Cached) for other in upstream_ops)


def _has_avoidable_shift(node: Node) -> bool:
    """Whether an error can shift the node's positions, and yet leave its origins as they are."""
    if isinstance(node.op, Share):
        return node.op.stream_version > 1 and is_split_replanned(node.inputs[0])
    if not isinstance(node.op, _ORIGIN_PRESERVING_OPS):
        return False
    return _can_error_change_count(node) or any(map(_has_avoidable_shift, node.inputs))


def _move_upstream(share: Share, node: Node) -> Node | None:
    """Applies rule 1. Returns `None` if an op that does not commute with the split prevents it."""
    if not _has_avoidable_shift(node):
        return Node(replace(share, rekeys_outputs=False), (node,))
    if not isinstance(node.op, _COMMUTING_OPS):
        return None
    part = _move_upstream(share, node.inputs[0])
    return part and node.over(part)


def _select_by_origin(share: Share, source: Node) -> Node:
    """Applies rule 2."""
    source_length = _find_source_length(source)
    # `share.run` is then the length of a `materialize`, which depends on the errors.
    run = (source_length or DEFAULT_RUN) if share.part_cache else share.run
    select = SelectByOrigin(
        low=share.low, high=share.high, run=run, seed=share.seed, source_length=source_length
    )
    permute = PermuteRuns(reshuffle=False, run=DEFAULT_RUN)
    part = Node(permute, (Node(select, (source,)),), key_of("split order", share.seed))
    if share.part_cache is None:
        return part
    cache = Cache(share.part_cache, eager=True, size=share.size)
    return Node(cache, (part,), cache_key(cache, part))


def _find_source_length(node: Node) -> int | None:
    """Returns the length of the source, if each output stands for another of its positions."""
    while isinstance(node.op, _COMMUTING_OPS | _CACHE_OPS):
        node = node.inputs[0]
    is_source = isinstance(node.op, Source) and not isinstance(node.op, Recalled)
    return node.length if is_source and node.length > 0 else None


def guard_split(node: Node) -> Node:
    """Applies rule 3 to a `Share` or a `SelectByOrigin` whose input has been cut into stages."""
    if isinstance(node.op, Share) and node.op.stream_version == 1:
        return node
    origin_rows = node.op.origin_rows if isinstance(node.op, SelectByOrigin) else ()
    return node.over(_guard_stages(node.inputs[0], origin_rows))


def _guard_stages(node: Node, origin_rows: tuple[int, ...]) -> Node:
    """Keeps errors from changing these rows of the node's origins, or with none its positions."""
    op = node.op
    if isinstance(op, Cached):
        # Other pipelines share what fills a cache, so it is not guarded.
        retained_rows = op.retained_origin_rows or origin_rows
        return replace(node, op=replace(op, retained_origin_rows=retained_rows))
    if not isinstance(op, _ORIGIN_PRESERVING_OPS):
        origin_rows = ()
    inputs = [_guard_stages(upstream, origin_rows) for upstream in node.inputs]
    if _can_error_change_count(node) and (not origin_rows or isinstance(op, Interleave)):
        guard = SplitGuard(stage_label=op.label, is_nested_only=bool(origin_rows))
        inputs[0] = Node(guard, (inputs[0],))
    return node.over(*inputs)


def check_stage_outputs(site: Site, block: Block) -> None:
    """Raises `NondeterminismError` if the function of the guarded stage at `site` failed."""
    if block.failures and isinstance(guard := site.inputs[0].op, SplitGuard):
        # An error of a nested dataset's map leaves that dataset's count as it is.
        guard.check_failures(
            failure for failure in block.failures.values() if failure.op == site.op.label
        )


def get_nested_engine(site: Site, engine: Engine) -> Engine:
    """Returns the engine for the nested datasets of the stage at `site`."""
    return _GuardingEngine(engine) if isinstance(site.inputs[0].op, SplitGuard) else engine


@dataclass(frozen=True)
class _GuardingEngine:
    """Guards the stages of each dataset that it plans."""

    engine: Engine

    def plan(self, graph: Node) -> Node:
        return _guard_stages(self.engine.plan(graph), origin_rows=())

    def read(
        self, root: Node, pass_id: int, start: Start, *, plain: bool, sizer: Sizer | None = None
    ) -> Generator[Block]:
        return self.engine.read(root, pass_id, start, plain=plain, sizer=sizer)
