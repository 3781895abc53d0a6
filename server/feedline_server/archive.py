"""Moves records, with their graphs, between the library and the state folder, if there is one."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from feedline_server.library import Library
from feedline_server.state import State
from feedline_wire.messages import Hold

REGISTERED, NAME, CURSOR = "registered", "name", "cursor"


class Archive:
    def __init__(self, state: State | None, library: Library) -> None:
        self._state, self._library = state, library
        self._names: dict[str, str] = {}

    def __bool__(self) -> bool:
        return self._state is not None

    def save(self, kind: str, id_: str, graph: str, data: bytes = b"") -> None:
        if self._state and graph:
            entry = self._library.graphs[graph]
            blobs = {digest: self._library.blobs[digest] for digest in entry.blobs}
            self._state.save(kind, id_, data, graph, entry.hold.graph, blobs)
        elif self._state:
            self._state.save(kind, id_, data)

    def delete(self, kind: str, id_: str) -> None:
        if self._state:
            self._state.delete(kind, id_)

    def save_names(self) -> None:
        """Those whose graphs have all their blobs."""
        names = self._library.shared_names if self._state else {}
        for name in self._names.keys() - names.keys():
            self.delete(NAME, name)
            del self._names[name]
        for name, graph in names.items() - self._names.items():
            if not self._library.missing(graph):
                self.save(NAME, name, graph)
                self._names[name] = graph

    @contextmanager
    def restoring(self) -> Iterator[dict[str, list[tuple[str, str, bytes]]]]:
        """Gives the records by kind, and holds their graphs meanwhile."""
        state, library = self._state, self._library
        records = {
            kind: state.records(kind) if state else [] for kind in (NAME, REGISTERED, CURSOR)
        }
        with ExitStack() as held:
            for graph in filter(None, (each[1] for kind in records.values() for each in kind)):
                assert state is not None
                library.hold(graph, Hold(state.graph(graph)))
                held.callback(library.drop, graph)
                for digest in library.missing(graph):
                    library.put(digest, list(state.frames(digest)))
            yield records
        self._names = {name: graph for name, graph, _ in records[NAME]}
        # Holding a graph shares each name in it, also one that had been ended.
        for name in library.shared_names.keys() - self._names.keys():
            library.unshare(name)
