"""The version of the rules that define a stream.

A checkpoint has to go on with the stream that it was saved from. So a change to those rules is a
parameter of the affected ops, which a checkpoint records and sets again when it is loaded.

Version 1 differs from version 2 as follows:

- A function's name is part of the seed of the global generators.
- Serial ops seed neither the generators that their functions hold nor OpenCV's.
- A source's own `set_epoch` is not called, and a generator's replay is not checked.
- `random_split` counts the elements that `ignore_errors` leaves.
- `pack` adds a scalar `eos_id` to every key.
"""

from dataclasses import dataclass, field, replace

from feedline_core.graph import Blob, Node, Op, nodes_of, rewritten
from feedline_core.ops.remote import Registered

STREAM_VERSION = 2


@dataclass(frozen=True, kw_only=True)
class VersionedOp(Op):
    """An op whose outputs depend on the stream version."""

    stream_version: int = field(
        default=STREAM_VERSION, compare=False, metadata={"key": "stream_version", "absent": 1}
    )

    def apply_stream_version(self, node: Node, version: int) -> Node:
        """Returns `node`, which holds this op and may be planned already, under `version`."""
        return replace(node, op=replace(self, stream_version=version))


def apply_stream_version(graph: Node, version: int) -> Node:
    """Returns the graph with every op under the rules of `version`, or of an earlier one."""

    def apply(node: Node) -> Node:
        op = node.op
        if isinstance(op, Registered):
            return Node(replace(op, root=Blob(rewritten(op.root.value, apply))))
        if isinstance(op, VersionedOp) and op.stream_version > version:
            return op.apply_stream_version(node, version)
        return node

    return graph if version == STREAM_VERSION else rewritten(graph, apply)


def get_stream_version(graph: Node) -> int:
    """Returns the earliest version of any op. A dataset keeps the one it was registered under."""
    version = STREAM_VERSION
    for node in nodes_of(graph):
        if isinstance(node.op, Registered):
            version = min(version, get_stream_version(node.op.root.value))
        elif isinstance(node.op, VersionedOp):
            version = min(version, node.op.stream_version)
    return version
