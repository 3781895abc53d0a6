"""Datasets that a dispatcher keeps under an id, for processes that have none of their code."""

import json
import secrets
from dataclasses import dataclass
from typing import Any

import msgpack

from feedline.reading import sized
from feedline.service.connection import connection_to
from feedline.service.remote import Remote
from feedline.service.streams import Errand
from feedline_core.checkpoints.outline import Outline, outline_of
from feedline_core.errors import InvalidArgumentError
from feedline_core.graph import Blob, Node
from feedline_core.graph_codec import rebuild
from feedline_core.ops.remote import Distribute
from feedline_core.planner import plan
from feedline_core.spec_codec import decode_spec, encode_spec
from feedline_wire import codec
from feedline_wire.messages import Found, Graph, Lookup, Register


@dataclass(frozen=True)
class About:
    """What only the pipeline's code could tell."""

    spec: Any
    outline: Outline


def register(remote: Remote, graph: Node, spec: Any) -> str:
    if isinstance(graph.op, Distribute):
        raise InvalidArgumentError("Register the dataset as it is before distribute().")
    (root,) = plan(sized(Node(Distribute(Blob(remote)), (graph,)))).inputs
    held = remote.hold(root, remote.endpoint)
    outline = json.dumps(outline_of(graph).to_json())
    id_, about = secrets.token_hex(16), msgpack.packb([encode_spec(spec), outline])
    graph_id = held.shipment.id
    errand = Errand(lambda reader: Register(reader, id_, graph_id, about), graph_id)
    held.connection.ask(errand, remote.timeout)
    return id_


def look_up(remote: Remote, id_: str, *, removes: bool = False) -> tuple[Graph, Node, About]:
    errand = Errand(lambda reader: Lookup(reader, id_, removes))
    errand.has_code = False
    found: Found = connection_to(remote.endpoint, remote.shared_memory).ask(errand, remote.timeout)
    graph: Graph = codec.decode("Graph", found.hold.graph)
    spec, outline = msgpack.unpackb(found.about)
    return (
        graph,
        rebuild(graph.nodes),
        About(decode_spec(spec), Outline.from_json(json.loads(outline))),
    )
