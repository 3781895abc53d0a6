"""One epoch of a graph, read from a checkpoint on."""

import functools
import weakref
from dataclasses import dataclass, replace
from typing import Any

from feedline.insight.recorder import Recorder
from feedline.iterators.user_code import begin_epoch
from feedline.launcher import check_single_process, list_declared_ranks
from feedline.reading import Blocks, read_plan, sized
from feedline_core.blocks.block import Block
from feedline_core.checkpoints.joins import adapt_join_rules, apply_join_rules, get_join_rules
from feedline_core.checkpoints.mixes import with_history
from feedline_core.checkpoints.outline import Outline, outline_of
from feedline_core.checkpoints.state import Checkpoint, to_json
from feedline_core.errors import FeedlineError
from feedline_core.graph import Blob, Node, rewritten
from feedline_core.ops.kinds import Site
from feedline_core.ops.remote import Distribute
from feedline_core.places import Trail
from feedline_core.planner import plan
from feedline_core.randomness.keys import epoch_pass
from feedline_core.ranks import pinned_world_size
from feedline_core.schedule.anchors import start_after
from feedline_core.stream_version import apply_stream_version, get_stream_version

_outlines: weakref.WeakKeyDictionary[Node, Outline] = weakref.WeakKeyDictionary()


def outline(graph: Node) -> Outline:
    return _outlines.get(graph) or _outlines.setdefault(graph, outline_of(graph))


class Epoch:
    def __init__(self, graph: Node, checkpoint: Checkpoint) -> None:
        stream_version = min(checkpoint.stream_version, get_stream_version(graph))
        self.graph = graph
        checkpoint = replace(checkpoint, stream_version=stream_version)
        self.checkpoint = _fit_to_world_size(checkpoint, graph)
        self.recorder = Recorder(graph)
        self._blocks: Blocks | None = None
        self._fatal: FeedlineError | None = None
        self.closed = checkpoint.ended

    def prepare_graph(self) -> Node:
        """Readies the user's objects. Returns the graph under the checkpoint's parameters."""
        assert self.checkpoint.join_rules is not None
        graph = with_history(self.graph, self.checkpoint.history)
        graph = apply_stream_version(graph, self.checkpoint.stream_version)
        begin_epoch(graph, self.checkpoint.epoch)
        return apply_join_rules(graph, self.checkpoint.join_rules)

    @functools.cached_property
    def _root(self) -> Node:
        graph = sized(self.prepare_graph())
        return plan(rewritten(graph, functools.partial(_in_epoch, self.checkpoint.epoch)))

    @functools.cached_property
    def _site(self) -> Site:
        return Site(
            self._root.inputs[0] if isinstance(self._root.op, Distribute) else self._root, []
        )

    def next_block(self) -> Block:
        if self._fatal:
            raise self._fatal
        if self.closed:
            raise StopIteration
        try:
            if self._blocks is None:
                # A process group may have been initialized since `distribute` was called.
                if None in list_declared_ranks(self.graph):
                    check_single_process()
                pass_id = epoch_pass(self.checkpoint.epoch)
                self.recorder.plan = self._root
                self._blocks = read_plan(self.graph, self._root, pass_id, self.checkpoint.start)
                self._release = weakref.finalize(self, _close_unless_running, self._blocks)
            return next(self._blocks)
        except StopIteration:
            self.close()
            raise
        except BaseException as error:
            # The stream is gone, and what follows must not look like its end.
            interrupted = FeedlineError(
                f"This iterator was stopped by {type(error).__name__}. To go on from where it "
                "was, call it.load_state_dict(it.state_dict())."
            )
            self._fatal = error if isinstance(error, FeedlineError) else interrupted
            raise

    def close(self) -> None:
        self.closed = True
        if self._blocks:
            self._release()

    def checkpoint_at(self, position: int, trail: Trail) -> Checkpoint:
        """`trail` is that of the element before `position`."""
        began = self.checkpoint
        if position == began.start.position:
            return began
        start = start_after(self._site, epoch_pass(began.epoch), position - 1, trail)
        return replace(began, start=start)


@dataclass(frozen=True)
class Place:
    """A point between two elements. It costs nothing until its state is asked for."""

    epoch: Epoch
    position: int
    trail: Trail

    @property
    def checkpoint(self) -> Checkpoint:
        return self.epoch.checkpoint_at(self.position, self.trail)

    def state_dict(self) -> dict[str, Any]:
        return to_json(self.checkpoint, outline(self.epoch.graph))


def _fit_to_world_size(checkpoint: Checkpoint, graph: Node) -> Checkpoint:
    """Returns the checkpoint with the join rules that hold for the rest of its epoch."""
    own_rules, saved_rules = get_join_rules(graph), checkpoint.join_rules
    if saved_rules is None:
        return replace(checkpoint, join_rules=own_rules)
    if saved_rules == own_rules or checkpoint.ended or pinned_world_size(graph):
        return checkpoint
    pass_id = epoch_pass(checkpoint.epoch)
    rules, start = adapt_join_rules(sized(graph), saved_rules, pass_id, checkpoint.start)
    return replace(checkpoint, start=start, join_rules=rules)


def _in_epoch(epoch: int, node: Node) -> Node:
    if not isinstance(node.op, Distribute):
        return node
    return replace(node, op=Distribute(Blob(functools.partial(node.op.open.value, epoch=epoch))))


def _close_unless_running(blocks: Any) -> None:
    # At exit, another thread may still be reading.
    if not blocks.gi_running:
        blocks.close()
