"""The graphs, blobs and caches that trainers hold.

A trainer holds graphs. A held graph uses the caches in it, and a cache uses the graph that fills
it, so that may outlive its trainer. A shared name is one more use of a cache. Of the graphs that
ranks have for the same code, one is the leader: it runs their stages, and the others hold it.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from feedline_core.errors import InvalidArgumentError
from feedline_core.graph_codec import rebuild
from feedline_core.ops.caching import Keep
from feedline_core.ops.kinds import Site
from feedline_wire import codec
from feedline_wire.messages import Graph, Hold


class Listener(Protocol):
    def cache_added(self, graph: str, site: Site) -> None: ...

    def cache_removed(self, key: int) -> None: ...

    def graph_removed(self, graph: str) -> None: ...


@dataclass
class Entry:
    hold: Hold
    root: Site
    blobs: list[str]  # Those too large to travel within the graph.
    uses: int = 0
    leader: str = ""


@dataclass
class _Cache:
    graph: str
    site: Site
    op: Keep
    shared: bool = False
    uses: int = 0


class Library:
    def __init__(self, listener: Listener) -> None:
        self.graphs: dict[str, Entry] = {}
        self.blobs: dict[str, list[bytes]] = {}  # As the frames that they came in.
        self._listener = listener
        self._blob_uses: Counter[str] = Counter()
        self._caches: dict[int, _Cache] = {}
        self._leaders: dict[str, str] = {}  # By code.

    def hold(self, id_: str, hold: Hold) -> None:
        entry = self.graphs.get(id_) or _entry_of(hold)
        for site in entry.root.sites:
            if isinstance(site.op, Keep) and site.op.shared_name:
                self._check_name(site.op)
        if id_ not in self.graphs:
            self.graphs[id_] = entry
            self._blob_uses.update(entry.blobs)
        entry.uses += 1
        self._use_caches(id_, entry.root)

    def leader_of(self, id_: str, code: str) -> str:
        leader, entry = self._leaders.setdefault(code, id_), self.graphs[id_]
        if leader != id_ and not entry.leader:
            self.hold(leader, self.graphs[leader].hold)
            entry.leader = leader
        return entry.leader or id_

    @property
    def shared_names(self) -> dict[str, str]:
        """With the graph that fills each."""
        shared = (cache for cache in self._caches.values() if cache.shared)
        return {cache.op.shared_name: cache.graph for cache in shared}

    def missing(self, id_: str) -> list[str]:
        return [digest for digest in self.graphs[id_].blobs if digest not in self.blobs]

    def put(self, digest: str, frames: list[bytes]) -> None:
        if self._blob_uses[digest]:
            self.blobs[digest] = frames

    def drop(self, id_: str) -> None:
        root = self.graphs[id_].root
        for site, op in _caches_in(root):
            # Nobody could fill it.
            if op.shared_name and self._caches[site.key].graph == id_ and self.missing(id_):
                self.unshare(op.shared_name)
        self._leave_caches(root)
        self._leave_graph(id_)

    def unshare(self, name: str) -> bool:
        caches = [cache for cache in self._find_named(name) if cache.shared]
        for cache in caches:
            cache.shared = False
            self._leave_cache(cache)
        return bool(caches)

    def _find_named(self, name: str) -> list[_Cache]:
        """Beside a name's cache, there may be one that an earlier release's stream needs."""
        return [cache for cache in self._caches.values() if cache.op.shared_name == name]

    def _check_name(self, op: Keep) -> None:
        for cache in self._find_named(op.shared_name):
            signatures = {op.signature, cache.op.signature} - {""}
            if cache.op.fingerprint != op.fingerprint or len(signatures) > 1:
                raise InvalidArgumentError(
                    f"The service has other ops, code, arguments or files materialized as "
                    f"{op.shared_name!r}. Choose another name, or call feedline.unshare."
                )

    def _use_caches(self, graph: str, *roots: Site) -> None:
        for site, op in _caches_in(*roots):
            if site.key not in self._caches:
                self._use_caches(graph, *site.inputs)
                self._caches[site.key] = _Cache(graph, site, op)
                self.graphs[graph].uses += 1
                self._listener.cache_added(graph, site)
            cache = self._caches[site.key]
            cache.uses += 1 + (bool(op.shared_name) and not cache.shared)
            cache.shared = bool(op.shared_name)

    def _leave_caches(self, *roots: Site) -> None:
        for site, _ in _caches_in(*roots):
            self._leave_cache(self._caches[site.key])

    def _leave_cache(self, cache: _Cache) -> None:
        cache.uses -= 1
        if not cache.uses:
            del self._caches[cache.site.key]
            self._listener.cache_removed(cache.site.key)
            self._leave_caches(*cache.site.inputs)
            self._leave_graph(cache.graph)

    def _leave_graph(self, id_: str) -> None:
        entry = self.graphs[id_]
        entry.uses -= 1
        if entry.uses:
            return
        del self.graphs[id_]
        self._leaders = {code: each for code, each in self._leaders.items() if each != id_}
        self._listener.graph_removed(id_)
        if entry.leader:
            self.drop(entry.leader)
        self._blob_uses -= Counter(entry.blobs)
        for digest in entry.blobs:
            if not self._blob_uses[digest]:
                self.blobs.pop(digest, None)


def _entry_of(hold: Hold) -> Entry:
    graph: Graph = codec.decode("Graph", hold.graph)
    large = [blob.digest for blob in graph.blobs if not blob.data]
    return Entry(hold, Site(rebuild(graph.nodes), []), large)


def _caches_in(*roots: Site) -> Iterator[tuple[Site, Keep]]:
    """The outermost ones."""
    for site in roots:
        if isinstance(site.op, Keep):
            yield site, site.op
        else:
            yield from _caches_in(*site.inputs)
