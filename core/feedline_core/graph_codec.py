"""A planned graph as plain records. Blobs stay apart, named by their digests."""

import importlib
import pkgutil
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, Union, get_args, get_origin

import msgpack

from feedline_core import ops
from feedline_core.decoding import decoding
from feedline_core.errors import InvalidArgumentError, ServiceError
from feedline_core.graph import MAX_DEPTH, MAX_NODES, OPS, Blob, Node
from feedline_core.stored_fields import build_op, get_stored_fields, get_stored_values

_BLOB, _BIG_INT = 1, 2
# Planning adds a few ops around each of the user's.
_MAX_DEPTH, _MAX_NODES = 3 * MAX_DEPTH, 3 * MAX_NODES
_SCALARS: dict[Any, Any] = {int: int, float: int | float, str: str}

# Each op registers its name as it is imported.
for _module in pkgutil.iter_modules(ops.__path__, f"{ops.__name__}."):
    importlib.import_module(_module.name)


@dataclass(frozen=True)
class NodeRecord:
    op: str
    attributes: bytes
    inputs: list[int]  # Of earlier records; the last record is the root.
    key: int


def flatten(root: Node, store: Callable[[Blob[Any], str], str]) -> list[NodeRecord]:
    """`store(blob, the op's label)` keeps a blob and returns its digest."""
    records: list[NodeRecord] = []

    def add(node: Node) -> int:
        def extension(value: Any) -> msgpack.ExtType:
            if isinstance(value, Blob):
                return msgpack.ExtType(_BLOB, store(value, node.op.label).encode())
            return msgpack.ExtType(_BIG_INT, b"%d" % value)

        inputs = [add(child) for child in node.inputs]
        packed = msgpack.packb(get_stored_values(node.op), default=extension)
        records.append(NodeRecord(node.op.name, packed, inputs, node.key))
        return len(records) - 1

    add(root)
    return records


class Unopened(Blob[Any]):
    def __init__(self, digest: str) -> None:
        super().__init__(None)
        self.digest = digest

    @property
    def value(self) -> NoReturn:
        raise ServiceError("Only an executor may open a blob.")


def rebuild(records: Sequence[NodeRecord], load: Callable[[str], Any] | None = None) -> Node:
    """The graph. Without `load`, its blobs cannot be opened, and nothing is unpickled."""

    def extension(code: int, data: bytes) -> Any:
        if code == _BIG_INT:
            return int(data)
        return Blob(load(data.decode())) if load else Unopened(data.decode())

    if load:  # The dispatcher has checked it, and what a blob raises is the user's own error.
        return _build(records, extension)
    with decoding("The graph"):
        return _build(records, extension)


def _build(records: Sequence[NodeRecord], extension: Callable[[int, bytes], Any]) -> Node:
    _check_size(1, len(records))
    nodes: list[Node] = []
    for record in records:
        attributes = msgpack.unpackb(record.attributes, use_list=False, ext_hook=extension)
        for key, field in get_stored_fields(OPS[record.op]).items():
            if key in attributes and not _fits(attributes[key], field.type):
                raise ValueError(f"the {key} of {record.op} has the wrong type")
        if not all(0 <= at < len(nodes) for at in record.inputs):
            raise ValueError("an op comes before its input")
        inputs = tuple(nodes[at] for at in record.inputs)
        nodes.append(Node(build_op(OPS[record.op], attributes), inputs, record.key))
        _check_size(nodes[-1].depth, nodes[-1].size)
    return nodes[-1]


def _check_size(depth: int, size: int) -> None:
    if depth > _MAX_DEPTH or size > _MAX_NODES:
        raise InvalidArgumentError(
            f"The graph is too large. Once planned, it may be {_MAX_DEPTH} ops deep and hold "
            f"{_MAX_NODES:,} in all."
        )


def _fits(value: Any, kind: Any) -> bool:
    """Ops multiply their sizes, so text in place of a number could fill the memory."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (Union, types.UnionType):
        return any(_fits(value, part) for part in parts)
    if origin is tuple:
        if not isinstance(value, tuple):
            return False
        parts = parts[:1] * len(value) if parts[-1] is ... else parts
        return len(parts) == len(value) and all(map(_fits, value, parts, strict=True))
    if origin is Blob:
        return isinstance(value, Blob)
    return (
        value is None if kind is types.NoneType else isinstance(value, _SCALARS.get(kind, object))
    )
