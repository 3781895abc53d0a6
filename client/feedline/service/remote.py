"""Reads a graph through the service."""

import os
import secrets
import weakref
from collections.abc import Generator, Mapping
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec
from typing import TYPE_CHECKING

from feedline.cluster.embedded import Embedded, embedded_cluster
from feedline.launcher import RankSpec
from feedline.service.streams import Reading
from feedline.service.team import Rank
from feedline_core import notes
from feedline_core.blocks.block import Block
from feedline_core.graph import Node, Pipeline, node_of, nodes_of
from feedline_core.ops.caching import Keep
from feedline_core.ops.kinds import Site
from feedline_core.places import Start
from feedline_core.resources import default_memory
from feedline_core.schedule.messages import Ended
from feedline_core.schedule.reader import Reader
from feedline_core.schedule.window import Window
from feedline_wire.messages import Graph, Member

# The methods import these when they are called, so that gRPC loads while a cluster starts.
if TYPE_CHECKING:
    from feedline.service.connection import HeldGraph
    from feedline.service.session import Endpoint

DEFAULT_TIMEOUT = 120.0

_READ_AHEAD_SHARE = 8
_BLOCKS_PER_EXECUTOR = 3

# By the dataset that was distributed, so that executors stay warm when each epoch does that again.
_owner_ids: weakref.WeakKeyDictionary[Node, str] = weakref.WeakKeyDictionary()


@dataclass
class _GraphSlot:
    """Holds the graph that any `distribute` call on one dataset has last read."""

    graph: HeldGraph | None = None


_graph_slots: weakref.WeakKeyDictionary[Pipeline, _GraphSlot] = weakref.WeakKeyDictionary()


@dataclass(eq=False)
class Remote:
    """What one call of `distribute` said. It holds the graph that it last read."""

    address: str | None = None
    processes: int | None = None
    shared_memory: bool = True
    timeout: float = DEFAULT_TIMEOUT
    py_modules: Mapping[str, ModuleSpec] = field(default_factory=dict)
    env_vars: Mapping[str, str | None] = field(default_factory=dict)
    source: Node | None = None  # The dataset on which `distribute` was called.
    declared_rank: RankSpec | None = None
    rank: Rank | None = None
    registered: Graph | None = None
    _held: HeldGraph | None = None
    _slot: _GraphSlot | None = None

    def set_source(self, dataset: Pipeline) -> None:
        """Records the dataset that was distributed. While it lives, executors stay warm."""
        self.source = node_of(dataset)
        self._slot = _graph_slots.setdefault(dataset, _GraphSlot())

    @property
    def endpoint(self) -> Endpoint:
        if not self.address:
            return embedded_cluster(self.processes, self.rank.run if self.rank else None)
        from feedline.service.connection import Address

        return Address(self.address)

    def hold(self, root: Node, endpoint: Endpoint, *, is_resumed: bool = False) -> HeldGraph:
        from feedline.service.connection import HeldGraph, connection_to
        from feedline.shipping.graph_signature import sign_named_caches
        from feedline.shipping.shipment import ShippingOptions, reship, ship

        if self.registered:
            shipment = reship(root, self.registered)
        else:
            root = sign_named_caches(root, self.py_modules)
            world_size = self.declared_rank.world_size if self.declared_rank else 1
            options = ShippingOptions(
                owner=self._get_owner_id(root),
                py_modules=self.py_modules,
                env_vars=self.env_vars,
                sends_whole_environment=isinstance(endpoint, Embedded),
                is_stream_shared=is_resumed or world_size > 1,
            )
            shipment = ship(root, options)
        self._held = held = HeldGraph(connection_to(endpoint, self.shared_memory), shipment)
        if self._slot:
            self._slot.graph = held
        for node in nodes_of(root) if shipment.has_code else ():
            if isinstance(node.op, Keep):
                node.op.shelf.value.holdings.setdefault((os.getpid(), endpoint, node.key), held)
        return held

    def _join_ranks(self, root: Node, epoch: int | None) -> Member | None:
        if not self.rank or epoch is None:
            return None
        from feedline.service.rank_store import compare_with_first_rank
        from feedline.shipping.graph_signature import RankSignatures

        signatures = RankSignatures(self.py_modules)
        has_peers = self.rank.ranks > 1
        functions = signatures.list_functions(self.source) if self.source and has_peers else []
        code = "" if Site(root, []).static else signatures.sign_plan(root)
        member = self.rank.begin(epoch, code=code, functions=functions)
        if not self.address:
            compare_with_first_rank(member)
        return member

    def _get_owner_id(self, root: Node) -> str:
        """The ranks of a job are one owner, so an executor has one copy of their objects."""
        if self.rank and self.rank.id:
            return self.rank.id
        return _owner_ids.setdefault(self.source or root, secrets.token_hex(16))

    def __call__(
        self, root: Node, pass_id: int, start: Start, origins: bool, epoch: int | None = None
    ) -> Generator[Block]:
        # The old graph outlives the loading of the new, so that they can share unchanged blobs.
        previous = self._held, self._slot and self._slot.graph
        endpoint, member = self.endpoint, self._join_ranks(root, epoch)
        held = self.hold(root, endpoint, is_resumed=start.position > 0)
        connection, shipment, site = held.connection, held.shipment, Site(root, [])
        window = Window(site, default_memory() // _READ_AHEAD_SHARE, _BLOCKS_PER_EXECUTOR)
        ids, ranks = connection.session.ids, self.rank.ranks if self.rank else 1
        reader = Reader(shipment.id, site, pass_id, start, ids, window, origins, ranks=ranks)
        stream = Reading(shipment.id, pass_id, reader, site.static, member, epoch or 0)
        stream.has_code = shipment.has_code

        def poll() -> Block | Ended | None:
            found = reader.pop() if stream.admitted else None
            notes.report(reader.notes.take())
            return found

        try:
            with connection.carrying(stream):
                while isinstance(
                    found := connection.wait(
                        stream, poll, self.timeout, f"element {reader.position}"
                    ),
                    Block,
                ):
                    yield found
        except GeneratorExit:
            if self.rank and member and not reader.has_ended:
                self.rank.part(member, reader.position)
            raise
        del previous
        if found.failure:
            raise found.failure.to_error()
