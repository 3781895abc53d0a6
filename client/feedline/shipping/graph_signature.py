"""The signatures of whole graphs: for named caches, and for the ranks of a job."""

import hashlib
import os
import pathlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from importlib.machinery import ModuleSpec
from typing import Any
from weakref import WeakKeyDictionary

from feedline.shipping.rank_signature import RankSigner
from feedline.shipping.signature import compute_signature
from feedline_core.blocks.segments import Text
from feedline_core.graph import Blob, Node, nodes_of, rewritten
from feedline_core.graph_codec import Unopened, flatten
from feedline_core.ops.batching import Batching
from feedline_core.ops.caching import Cache, Keep
from feedline_core.ops.files import CutFiles
from feedline_core.ops.function import Function
from feedline_core.ops.measuring import Measure
from feedline_core.ops.sources import Items, Slices
from feedline_core.ops.unbatching import RankRows
from feedline_core.randomness.keys import key_of
from feedline_core.stored_fields import list_blobs
from feedline_core.stream_version import get_stream_version

_constant_signatures: WeakKeyDictionary[Blob[Any], str] = WeakKeyDictionary()


class RankSignatures:
    """Signs the graphs of one rank at the start of one epoch."""

    def __init__(self, py_modules: Mapping[str, ModuleSpec]) -> None:
        self._py_modules = py_modules
        self._signatures: dict[Blob[Any], str] = {}

    def list_functions(self, graph: Node) -> list[str]:
        """Returns the signature and the op of each function. Ranks have to agree on them."""
        return [
            f"{self._sign_blob(blob)} {node.op.label}"
            for node in nodes_of(graph)
            for blob in _iterate_code_blobs(node)
        ]

    def sign_plan(self, root: Node) -> str:
        """Returns what is equal for the plans of ranks that can share their stages."""
        records = flatten(rewritten(root, _strip_rank), lambda blob, _: self._sign_blob(blob))
        return hashlib.sha256(repr(records).encode()).hexdigest()

    def _sign_blob(self, blob: Blob[Any]) -> str:
        if isinstance(blob, Unopened):
            return blob.digest
        known = _constant_signatures if blob.constant else self._signatures
        if blob not in known:
            known[blob] = RankSigner(self._py_modules).sign(blob.value)
        return known[blob]


def sign_functions(graph: Node) -> str:
    """Returns a signature of the functions of an unplanned graph, and of all that they reach."""
    blobs = (blob for node in nodes_of(graph) for blob in _iterate_code_blobs(node))
    return compute_signature([blob.value for blob in blobs])


def sign_named_caches(root: Node, py_modules: Mapping[str, ModuleSpec]) -> Node:
    """Returns the planned graph with a signature on each cache that has a shared name."""

    def sign(node: Node) -> Node:
        op = node.op
        if not (isinstance(op, Keep) and (source := op.shelf.value.source)):
            return node
        shelf = op.shelf.value
        shelf.signature = shelf.signature or _sign_cache_input(source, py_modules)
        # A stream of an earlier version has other random numbers, and so a copy of its own.
        key = key_of(node.key, shelf.signature, get_stream_version(node))
        return Node(replace(op, signature=shelf.signature), node.inputs, key)

    return rewritten(root, sign)


def _sign_cache_input(graph: Node, py_modules: Mapping[str, ModuleSpec]) -> str:
    """Returns a signature of the code, the arguments and the files of an unplanned graph."""
    values = []
    for node in nodes_of(graph):
        if not isinstance(node.op, Cache | CutFiles):
            values += [blob.value for blob in list_blobs(node.op)]
        values.append(_get_file_versions(node))
    return compute_signature(values, py_modules)


def _iterate_code_blobs(node: Node) -> Iterator[Blob[Any]]:
    """Yields the functions of an op that has any, and the arguments for them."""
    blobs = list_blobs(node.op)
    if any(isinstance(blob.value, Function) for blob in blobs):
        yield from blobs


def _get_file_versions(node: Node) -> list[tuple[int, int] | None]:
    """Returns sizes and modification times, for a source whose elements are local paths."""
    items: Any = None
    if isinstance(node.op, Items):
        items = getattr(node.op.function.value.fn, "__self__", None)
    elif isinstance(node.op, Slices) and isinstance(node.op.data.value[0], Text):
        items = node.op.data.value[0].to_list()
    if not isinstance(items, list | tuple) or not items or not _get_file_version(items[0]):
        return []
    return list(map(_get_file_version, items))


def _get_file_version(item: Any) -> tuple[int, int] | None:
    path = item[0] if isinstance(item, tuple) and item else item  # As in `(path, label)`.
    if not isinstance(path, str | pathlib.PurePath) or not os.path.isfile(path):
        return None
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


def _strip_rank(node: Node) -> Node:
    op = node.op
    if isinstance(op, Keep):
        return Node(replace(op, shelf=Unopened("")), node.inputs)
    if isinstance(op, Measure):
        return replace(node, op=replace(op, identity=""))
    return replace(node, op=replace(op, rank=0)) if isinstance(op, Batching | RankRows) else node
