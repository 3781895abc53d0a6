"""Tells pipelines apart across processes, where the pickles of one function differ."""

import hashlib

from feedline_core.graph import Blob, Node, nodes_of
from feedline_core.stored_fields import get_stored_values


def fingerprint(graph: Node) -> str:
    """Of a graph's ops, their plain attributes, its seeds and its sources' data. Not of code."""
    digest = hashlib.sha256()
    for node in nodes_of(graph):
        op = node.op
        values = get_stored_values(op, compared_only=True)
        attributes = [(key, value) for key, value in values.items() if not isinstance(value, Blob)]
        digest.update(
            repr((op.name, attributes, len(node.inputs), op.random_seed and node.key)).encode()
        )
        for buffer in op.contents:
            digest.update(buffer)
    return digest.hexdigest()
