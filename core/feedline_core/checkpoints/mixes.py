"""New mixing weights for a resumed stream.

They hold from the first element of the mix that nothing consumed has depended on. So a shuffle's
window, or a run that is being packed, is finished with the old ones, and no sample is lost.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from feedline_core.checkpoints.outline import in_order
from feedline_core.errors import CheckpointError, FeedlineError
from feedline_core.graph import Node, nodes_of, rewritten
from feedline_core.ops.batching import Batching
from feedline_core.ops.caching import Cache
from feedline_core.ops.filtering import Collect
from feedline_core.ops.joining import Concatenate
from feedline_core.ops.kinds import Expanding, Lengths, Remembering, Serial, Site
from feedline_core.ops.ordering import Repeat, Stride, Take
from feedline_core.ops.remote import Distribute, Registered
from feedline_core.ops.sampling import Sample
from feedline_core.ops.splitting import Share
from feedline_core.places import Start
from feedline_core.planner import plan
from feedline_core.ranks import STEP_FOR_STEP
from feedline_core.run.local import LocalEngine
from feedline_core.schedule.excerpts import cursor_in
from feedline_core.schedule.expanding_ledger import ExpandingLedger
from feedline_core.schedule.scope import Scope

_ENDED = sys.maxsize
_UNBUFFERED_OPS = STEP_FOR_STEP | Batching | Concatenate | Stride | Take

# For each mix: the weights that it had earlier in the epoch, each with the position where they end.
History = Sequence[Sequence[tuple[int, Sequence[float]]]]


def _mixes(graph: Node) -> list[Sample]:
    return [node.op for node in in_order(graph) if isinstance(node.op, Sample)]


def _with_mixes(graph: Node, mixes: list[Sample]) -> Node:
    new = {id(old): op for old, op in zip(_mixes(graph), mixes, strict=True)}
    return rewritten(graph, lambda n: replace(n, op=new[id(n.op)]) if id(n.op) in new else n)


def _check_has_code(graph: Node) -> None:
    if any(isinstance(node.op, Registered) for node in nodes_of(graph)):
        raise CheckpointError("A stream whose weights were changed needs the pipeline's own code.")


def with_history(graph: Node, history: History) -> Node:
    if not any(history):
        return graph
    _check_has_code(graph)
    mixes = [
        replace(op, earlier=tuple((until, tuple(weights)) for until, weights in earlier))
        for op, earlier in zip(_mixes(graph), history, strict=True)
    ]
    return _with_mixes(graph, mixes)


def extended(
    graph: Node, history: History, saved: list[list[float]], pass_id: int, start: Start
) -> History:
    """The history in which the `saved` weights give way to the graph's own."""
    if start.anchored < 0:
        return []
    _check_has_code(graph)
    history = history or [[] for _ in saved]
    here = rewritten(with_history(graph, history), _remove_distribute)
    changed = [list(op.weights) != old for op, old in zip(_mixes(here), saved, strict=True)]
    _check_changeable(here, {id(op) for op, new in zip(_mixes(here), changed, strict=True) if new})
    old = [replace(op, weights=tuple(w)) for op, w in zip(_mixes(here), saved, strict=True)]
    here = _with_mixes(here, old)
    reached = _find_reached_positions(here, pass_id, start)
    extended = []
    for op, earlier, new in zip(_mixes(here), history, changed, strict=True):
        until = reached.get(id(op), _ENDED)
        later = new and until > (earlier[-1][0] if earlier else 0)
        extended.append([*earlier, (until, op.weights)] if later else earlier)
    return extended


def _remove_distribute(node: Node) -> Node:
    return node.inputs[0] if isinstance(node.op, Distribute) else node


def _find_reached_positions(graph: Node, pass_id: int, start: Start) -> dict[int, int]:
    """Returns, by the id of each mix, how many of its elements the consumed ones depend on."""

    def query(scope: Scope) -> dict[int, int]:
        reached: dict[int, int] = {}
        _reach(scope, start.position, reached, is_buffered=False)
        return reached

    try:
        return LocalEngine().query_scope(plan(graph), pass_id, start, query)
    except FeedlineError as error:
        raise CheckpointError(
            f"New weights need the elements around position {start.position} computed in this "
            f"process, which failed: {error}"
        ) from error


def _check_changeable(graph: Node, changed: set[int]) -> None:
    for node in nodes_of(graph):
        restarts = isinstance(node.op, Repeat | Share | Cache | Serial)
        if restarts and any(id(each.op) in changed for each in nodes_of(node)):
            raise CheckpointError(
                f"A mix cannot take new weights in mid-epoch when {node.op.label} follows it. "
                f"Apply {node.op.label} to the mix's inputs, or change the weights between epochs."
            )


@dataclass
class _Asking(Lengths):
    """Notes how much of each input an op counts on."""

    site: Site
    pass_id: int
    scope: Scope
    memo: dict[str, Any] = field(default_factory=dict)
    asked: dict[int, int] = field(default_factory=dict)

    def input_count(self, n: int, input: int = 0, repetition: int | None = None) -> int:
        self.asked[input] = max(self.asked.get(input, 0), n)
        return self.scope.input_count(n, input)


def _reach(scope: Scope, n: int, reached: dict[int, int], *, is_buffered: bool) -> None:
    """For each mix, how many of its elements the first `n` outputs depend on.

    A mix that is not reached has ended. `is_buffered` says that an op above may still hold some of
    those outputs, so that a mix which has ended keeps its weights wherever else it is used.
    """
    op = scope.site.op
    mixes = [id(node.op) for node in nodes_of(scope.site.node) if isinstance(node.op, Sample)]
    if not mixes or isinstance(op, Repeat | Serial):
        return
    if n == _ENDED or scope.count(n) < n:
        if is_buffered:
            reached.update(dict.fromkeys(mixes, _ENDED))
        return
    for mix in mixes if not n else [id(op)] if isinstance(op, Sample) else []:
        reached[mix] = max(reached.get(mix, 0), n)
    asking = _Asking(scope.site, scope.pass_id, scope)
    if not n:
        return
    if isinstance(op, Collect):
        asking.asked[0] = n
    elif isinstance(op, Expanding):
        ledger = scope.ledger
        assert isinstance(ledger, ExpandingLedger)
        cursor = cursor_in(ledger.excerpt(n - 1, n - 1), n - 1, n - 1, op.cycle)
        asking.asked[0] = cursor.next_input * op.run_length
    else:
        if isinstance(op, Remembering):
            op.restore(op.recall(n - 1, n - 1, scope), asking)
        op.count(n, asking)  # type: ignore[attr-defined]
    is_buffered |= not isinstance(op, _UNBUFFERED_OPS)
    for input in range(len(scope.site.inputs)):
        count = asking.asked.get(input, _ENDED)
        _reach(scope.child(input), count, reached, is_buffered=is_buffered)
