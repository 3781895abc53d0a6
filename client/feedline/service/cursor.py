"""A holder's side of a shared cursor, and the string handle that names one."""

import hashlib
import re
import secrets
import weakref
import zlib
from dataclasses import replace
from typing import Any, Self

from feedline.cluster.embedded import SCHEME, visit_embedded
from feedline.reading import sized
from feedline.service.connection import Address, HeldGraph, connection_to
from feedline.service.remote import Remote
from feedline.service.session import Endpoint
from feedline.service.streams import Holding
from feedline_core import notes
from feedline_core.blocks.block import Block
from feedline_core.errors import (
    ExpiredHandleError,
    InvalidArgumentError,
    MalformedHandleError,
    UninitializedError,
)
from feedline_core.graph import Blob, Node, nodes_of
from feedline_core.ops.filtering import Collect
from feedline_core.ops.remote import Distribute
from feedline_core.places import Start
from feedline_core.planner import plan
from feedline_core.schedule.holder import Holder
from feedline_core.schedule.messages import Ended
from feedline_core.spec_codec import decode_spec, encode_spec
from feedline_wire.messages import Attach, Attached, Point

_HANDLE = re.compile(r"(feedline-handle-1/([0-9a-f]{32})@(\S{1,300}))/([0-9a-f]{8})")


class Cursor:
    def __init__(
        self, endpoint: Endpoint, id_: str, remote: Remote, *, creates: bool, spec: Any
    ) -> None:
        text = f"feedline-handle-1/{id_}@{endpoint.name}"
        self.handle = f"{text}/{zlib.crc32(text.encode()):08x}"
        self._endpoint, self._remote = endpoint, remote
        self._connection = connection = connection_to(endpoint, remote.shared_memory)
        session = connection.session
        holder = Holder(secrets.randbits(64), session.ids)
        attach = Attach(0, id_, holder.id, creates, False, encode_spec(spec))
        self._stream = stream = Holding(attach, holder)
        connection.add(stream)
        self.close = weakref.finalize(self, session.later, session.remove, stream)
        self.close.atexit = False
        connection.wait(stream, lambda: stream.state, remote.timeout, "the dispatcher")

    @classmethod
    def create(cls, address: str | None, graph: Node | None, name: str | None, spec: Any) -> Self:
        """On the cluster at `address`, or else on that of the graph. A name may exist already."""
        remote = Remote(address) if address or graph is None else _remote_of(graph)
        named = name and hashlib.sha256(name.encode()).hexdigest()[:32]
        return cls(remote.endpoint, named or secrets.token_hex(16), remote, creates=True, spec=spec)

    @classmethod
    def named_by(cls, handle: Any, timeout: float) -> Self:
        text = handle.decode(errors="replace") if isinstance(handle, bytes) else handle
        found = _HANDLE.fullmatch(text.strip()) if isinstance(text, str) else None
        if not found or zlib.crc32(found[1].encode(errors="replace")) != int(found[4], 16):
            raise MalformedHandleError(
                f"{repr(handle)[:120]} is not a string handle. Pass all of the text that "
                "string_handle() gave."
            )
        place = found[3]
        endpoint: Endpoint = visit_embedded(place) if place.startswith(SCHEME) else Address(place)
        return cls(endpoint, found[2], Remote(timeout=timeout), creates=False, spec=NotImplemented)

    @property
    def state(self) -> Attached:
        assert self._stream.state is not None
        return self._stream.state

    @property
    def position(self) -> int:
        return self._stream.holder.position

    @property
    def spec(self) -> Any:
        return decode_spec(self.state.spec)

    def point(self, graph: Node, epoch: int, start: Start, spec: Any, incarnation: int) -> None:
        remote = _remote_of(graph)
        if remote.address not in (None, self._endpoint.name):
            raise InvalidArgumentError(
                f"This iterator's cursor is not on {remote.address}, where the dataset is "
                "distributed. Pass that address to from_structure."
            )
        if not any(isinstance(node.op, Distribute) for node in nodes_of(graph)):
            remote.address = self._remote.address
            graph = Node(Distribute(Blob(remote)), (graph,))
        root = plan(sized(graph))
        if not isinstance(root.op, Distribute):
            raise InvalidArgumentError(
                "The holders of a handle get their elements from the workers, so no op can follow "
                "distribute(). Move those ops before it."
            )
        held = remote.hold(Node(Collect(), root.inputs), self._endpoint)
        held = HeldGraph(self._connection, held.shipment)  # Its transport may be another.
        self._aim(Point(0, held.shipment.id, epoch, start, encode_spec(spec), incarnation))

    def restart(self) -> None:
        self._aim(Point(0))
        if not self.state.incarnation:
            raise UninitializedError("The iterator has no dataset yet. Call initialize(dataset).")

    def revoke(self) -> None:
        """Makes it stale for every holder."""
        self._aim(Point(0, incarnation=self.state.incarnation + 1))

    def _aim(self, point: Point) -> None:
        if not self.close.alive:
            raise ExpiredHandleError(
                "This iterator gave up its handle when it was closed. Make a new iterator."
            )
        stream, session = self._stream, self._connection.session
        with session.changed:
            stream.aim(replace(point, number=next(session.ids)))
        self._wait(lambda: stream.point is None or None, "the dispatcher")

    def next_block(self, *, peek: bool = False) -> Block:
        """A block of one element."""
        holder = self._stream.holder

        def poll() -> Block | Ended | None:
            holder.claim(peek=peek)
            notes.report(holder.notes.take())
            return holder.pop(peek=peek)

        found = self._wait(poll, "the cursor's next element") if self.close.alive else Ended(0)
        if isinstance(found, Block):
            return found
        raise found.failure.to_error() if found.failure else StopIteration

    def _wait(self, poll: Any, what: str) -> Any:
        return self._connection.wait(self._stream, poll, self._remote.timeout, what)


def _remote_of(graph: Node) -> Remote:
    """A graph that is not distributed runs on the embedded cluster."""
    remotes = (node.op.open.value for node in nodes_of(graph) if isinstance(node.op, Distribute))
    return next((each for each in remotes if isinstance(each, Remote)), None) or Remote()
