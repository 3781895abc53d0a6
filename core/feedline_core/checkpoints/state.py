"""A checkpoint, and the JSON that it is saved as."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from feedline_core.checkpoints import joins, mixes
from feedline_core.checkpoints.outline import Outline, difference
from feedline_core.decoding import decoding
from feedline_core.errors import CheckpointError
from feedline_core.graph import Node
from feedline_core.places import Start
from feedline_core.randomness.keys import epoch_pass
from feedline_core.stream_version import STREAM_VERSION, apply_stream_version, get_stream_version

VERSION = 2


@dataclass(frozen=True)
class Checkpoint:
    epoch: int
    start: Start = field(default_factory=Start)
    history: mixes.History = ()
    # Only format 1 sets it: its last step took in a short batch, which `start` counts as consumed.
    ended: bool = False
    stream_version: int = STREAM_VERSION
    join_rules: joins.JoinRules | None = None  # `None` stands for the graph's own.


def to_json(checkpoint: Checkpoint, outline: Outline) -> dict[str, Any]:
    state = {
        "version": VERSION,
        "stream_version": checkpoint.stream_version,
        "epoch": checkpoint.epoch,
        "position": checkpoint.start.position,
        "ended": checkpoint.ended,
        "anchors": [each.tolist() for each in checkpoint.start.anchors],
        "earlier_weights": [
            [[until, list(weights)] for until, weights in each] for each in checkpoint.history
        ],
        "join_rules": joins.encode_join_rules(checkpoint.join_rules or ()),
        "pipeline": outline.brief(),
    }
    return state | {"checksum": _checksum(state)}


def _checksum(state: Mapping[str, Any]) -> int:
    content = {key: value for key, value in state.items() if key != "checksum"}
    # Some JSON writers spell 1.0 as 1.
    numbers_alike = json.loads(json.dumps(content), parse_int=float)
    return zlib.crc32(json.dumps(numbers_alike, sort_keys=True).encode())


def from_json(state: Any, graph: Node, outline: Outline, strict: bool) -> Checkpoint:
    """The checkpoint, if it is this pipeline's."""
    _check_whole(state)
    with decoding("The state", CheckpointError):
        state = _migrate(state)
        _check_contents(state)
        found = difference(saved := state["pipeline"], outline, graph)
    if found:
        raise CheckpointError(
            f"The state is from another pipeline: {found}. Build the pipeline as it was, or start "
            f"the epoch again with set_epoch({state['epoch']})."
        )
    stream_version = state["stream_version"]
    if stream_version > get_stream_version(graph):
        raise CheckpointError(
            f"The state has stream version {stream_version}, but an earlier Feedline release "
            "registered this dataset. Call register_dataset again."
        )
    graph = apply_stream_version(graph, stream_version)
    position, ended = state["position"], state["ended"]
    anchors = [np.array(each, np.int64) for each in state["anchors"]]
    start = Start(position) if ended else Start(position, position - 1, anchors)
    checkpoint = Checkpoint(
        epoch=state["epoch"],
        start=start,
        history=state["earlier_weights"],
        ended=ended,
        stream_version=stream_version,
        join_rules=(join_rules := _read_join_rules(state, graph)),
    )
    if saved["weights"] == outline.weights:
        return checkpoint
    if strict:
        raise CheckpointError(
            f"The mixing weights were {saved['weights']}, and are {outline.weights}. To go on with "
            "the new ones, pass strict=False."
        )
    pass_id = epoch_pass(checkpoint.epoch)
    graph = joins.apply_join_rules(graph, join_rules)
    history = mixes.extended(graph, checkpoint.history, saved["weights"], pass_id, start)
    return replace(checkpoint, history=history)


def _migrate(state: Mapping[str, Any]) -> Mapping[str, Any]:
    """Returns the state in the current format, with the values that its own format implied."""
    if state["version"] == 1:
        state = {**state, "stream_version": 1}
    return state


def _read_join_rules(state: Mapping[str, Any], graph: Node) -> joins.JoinRules:
    if state["version"] == 1:
        is_pinned = bool(state["pipeline"]["world_size"])
        return joins.get_version_1_join_rules(graph, is_world_size_pinned=is_pinned)
    with decoding("The state", CheckpointError):
        return joins.decode_join_rules(state["join_rules"], graph)


def _check_contents(state: Mapping[str, Any]) -> None:
    """A checksum only shows that the state is as it was written, by whoever wrote it."""
    history = [pair for each in state["earlier_weights"] for pair in each]
    counts = [state["epoch"], state["position"], *(until for until, _ in history)]
    numbers = [*counts, *(number for each in state["anchors"] for number in each)]
    weights = [*state["pipeline"]["weights"], *(each for _, each in history)]
    if not (
        all(type(each) is int and abs(each) < 1 << 63 for each in numbers)
        and all(isinstance(each, list | tuple) for each in (*state["anchors"], *weights))
        and all(weight >= 0 for each in weights for weight in each)
        and min(counts) >= 0
        and state["stream_version"] in range(1, STREAM_VERSION + 1)
        and isinstance(state["ended"], bool)
    ):
        raise ValueError("it holds values that state_dict() never gives")


def _check_whole(state: Any) -> None:
    if not isinstance(state, Mapping) or "version" not in state:
        raise CheckpointError(
            f"Expected the dict that state_dict() gave, but got {repr(state)[:80]}."
        )
    if state["version"] not in range(1, VERSION + 1):
        raise CheckpointError(
            f"The state has format version {state['version']!r}, and this Feedline reads "
            f"versions 1 to {VERSION}. Upgrade Feedline."
        )
    try:
        whole = state.get("checksum") == _checksum(state)
    except TypeError, ValueError, RecursionError:
        whole = False
    if not whole:
        raise CheckpointError(
            "The state is damaged, or has been edited: its checksum does not match. Load it just "
            "as state_dict() gave it."
        )
