"""The graphs that the supervisor has fetched. It keeps their blobs as bytes, once for the host."""

import asyncio
import os
import weakref
from dataclasses import dataclass, field

from feedline_wire import codec
from feedline_wire.arena import anonymous_file
from feedline_wire.messages import Graph, Name
from feedline_wire.rpc import Peer


class BlobFile:
    def __init__(self) -> None:
        self.fd = anonymous_file("blob")
        weakref.finalize(self, os.close, self.fd).atexit = False


@dataclass(eq=False)
class Fetched:
    id: str
    graph: Graph
    files: list[BlobFile]  # One for each blob that has no data.
    dropped: bool = False
    block_bytes: dict[int, int] = field(default_factory=dict)  # By site, of the last block made.
    idle_sites: set[int] = field(default_factory=set)  # Those seen to wait for storage.

    @property
    def owner(self) -> str:
        return self.graph.owner or self.id


class Graphs:
    def __init__(self) -> None:
        self.fetched: dict[str, Fetched] = {}
        self._fetching: dict[str, asyncio.Task[Fetched]] = {}
        self._files: weakref.WeakValueDictionary[str, BlobFile] = weakref.WeakValueDictionary()

    async def get(self, id_: str, dispatcher: Peer) -> Fetched:
        if id_ in self.fetched:
            return self.fetched[id_]
        if id_ not in self._fetching:
            self._fetching[id_] = task = asyncio.create_task(self._fetch(id_, dispatcher))
            task.add_done_callback(lambda _: self._arrived(id_, task))
        # A shield would log the fetch's error whenever its waiter has been cancelled.
        await asyncio.wait([fetching := self._fetching[id_]])
        return fetching.result()

    def drop(self, id_: str) -> None:
        self._fetching.pop(id_, None)
        if fetched := self.fetched.pop(id_, None):
            fetched.dropped = True

    def _arrived(self, id_: str, task: asyncio.Task[Fetched]) -> None:
        wanted = self._fetching.get(id_) is task
        if wanted:
            del self._fetching[id_]
        if task.cancelled() or task.exception():
            return
        task.result().dropped = not wanted
        if wanted:
            self.fetched[id_] = task.result()

    async def _fetch(self, id_: str, dispatcher: Peer) -> Fetched:
        reply = await dispatcher.call("GetGraph", codec.encode("Name", Name(id_)))
        graph: Graph = codec.decode("Graph", codec.decode("Hold", reply).graph)
        files = [await self._file(b.digest, dispatcher) for b in graph.blobs if not b.data]
        return Fetched(id_, graph, files)

    async def _file(self, digest: str, dispatcher: Peer) -> BlobFile:
        if known := self._files.get(digest):
            return known
        file, frames = (
            BlobFile(),
            aiter(dispatcher.call("GetBlob", codec.encode("Name", Name(digest)))),
        )
        await anext(frames)
        with open(file.fd, "wb", closefd=False) as out:
            async for frame in frames:
                out.write(frame)
        return self._files.setdefault(digest, file)
