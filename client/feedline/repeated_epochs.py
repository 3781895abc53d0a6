"""Logs when a random pipeline is rebuilt for each epoch, and so reads epoch 0 each time."""

import logging
import threading
from collections.abc import Hashable

import numpy as np

from feedline_core import notes
from feedline_core.graph import Blob, Node, nodes_of
from feedline_core.ops.caching import Cache, Cached
from feedline_core.ops.files import ListFiles
from feedline_core.ops.mapping import RandomMap
from feedline_core.ops.remote import Distribute, Registered
from feedline_core.ops.sampling import Sample
from feedline_core.ops.shuffle import Permute, PermuteRuns, Shuffle
from feedline_core.ops.splitting import ReadFirstEpoch, Share
from feedline_core.stored_fields import get_stored_values

_MAX_SIGNATURES = 1024
_SERVICE_ATTRIBUTES = ("address", "processes", "shared_memory")

# How often a new dataset with each signature has read epoch 0, the least recent first.
_read_counts: dict[int, int] = {}


def record_first_epoch(graph: Node) -> None:
    """Called when a dataset whose epoch was never set or resumed begins to read epoch 0."""
    is_nested = notes.is_collecting() or threading.current_thread().name.startswith("feedline-map")
    if is_nested or (label := _find_epoch_randomness(graph)) is None:
        return
    signature = hash(tuple(map(_describe_node, nodes_of(graph))))
    _read_counts[signature] = read_count = _read_counts.pop(signature, 0) + 1
    if len(_read_counts) > _MAX_SIGNATURES:
        _read_counts.pop(next(iter(_read_counts)), None)
    if read_count == 2:
        logging.getLogger("feedline").warning(
            "A pipeline with %s was built again and reads epoch 0 again, so it repeats the same "
            "order and random numbers. Build it once, before the epoch loop, or call "
            "set_epoch(epoch) on each new dataset.",
            label,
        )


def _find_epoch_randomness(node: Node) -> str | None:
    """Returns the name of an op that draws new random numbers in each epoch."""
    op = node.op
    if isinstance(op, Cache | Cached | Share | ReadFirstEpoch):
        return None
    if isinstance(op, Shuffle | Permute | PermuteRuns) and op.reshuffle:
        return Shuffle.name
    if isinstance(op, Sample | RandomMap):
        return op.name
    inputs = (op.root.value,) if isinstance(op, Registered) else node.inputs
    return next(filter(None, map(_find_epoch_randomness, inputs)), None)


def _describe_node(node: Node) -> Hashable:
    """Tells pipelines apart in a time that does not depend on the size of their data."""
    op = node.op
    values = get_stored_values(op, compared_only=True).values()
    details = [value for value in values if not isinstance(value, Blob)]
    if isinstance(op, Distribute):
        details += [getattr(op.open.value, name, None) for name in _SERVICE_ATTRIBUTES]
    elif isinstance(op, Registered):
        details.append(op.about.value.outline)
    elif isinstance(op, ListFiles) and len(paths := op.files.value.paths):
        details += paths.take(np.array([0, len(paths) - 1])).to_list()
    return op.name, op.function_tag, node.length, repr(details)
