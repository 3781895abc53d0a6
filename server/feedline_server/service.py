"""The dispatcher's gRPC calls."""

import asyncio
import hashlib
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

from feedline_core.errors import StorageError
from feedline_server.dispatcher import Dispatcher
from feedline_server.state import State
from feedline_wire import codec, rpc
from feedline_wire.conversation import Conversation
from feedline_wire.messages import Hello

# After a restart, trainers get this long to hold their graphs again before workers forget them.
_RETURN_SECONDS = 30
# How long a cursor keeps the claim of a holder whose connection has broken.
_RECONNECT_SECONDS = 20


@asynccontextmanager
async def serve_dispatcher(
    listen: str, token: str, state_dir: Path | None = None, metrics: str | None = None
) -> AsyncIterator[str]:
    """Runs a dispatcher, and gives its address."""
    dispatcher = Dispatcher(state := State(state_dir) if state_dir else None)
    for holder in dispatcher.restore():
        asyncio.get_running_loop().call_later(_RETURN_SECONDS, dispatcher.cursors.detach, holder)
    calls = _Calls(dispatcher)
    handlers = {
        "Join": calls.join,
        "Attend": calls.attend,
        "GetGraph": calls.get_graph,
        "PutBlob": calls.put_blob,
        "GetBlob": calls.get_blob,
        "Unshare": calls.unshare,
        "GetStatus": calls.get_status,
    }
    async with AsyncExitStack() as stack:
        if state:
            stack.callback(state.close)
        server, address = await rpc.start_server(listen, handlers, lambda: token)
        stack.push_async_callback(server.stop, None)
        if metrics:
            from feedline_server.metrics import cluster_metrics
            from feedline_wire.metrics import serve_metrics

            stack.enter_context(
                serve_metrics(metrics, lambda: cluster_metrics(dispatcher.status()))
            )
        yield address


class _Calls:
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._library = dispatcher.library

    async def join(self, _: Any, context: Any) -> None:
        async with Conversation(context, "FromWorker", "ToWorker") as talk:
            hello = await anext(talk, None)
            if not isinstance(hello, Hello):
                return
            worker = self._dispatcher.worker_joined(hello.worker, talk.post)
            review = asyncio.get_running_loop().call_later(
                _RETURN_SECONDS, self._dispatcher.drop_unheld, hello.graphs, talk.post
            )
            try:
                async for message in talk:
                    self._dispatcher.worker_said(worker, message)
            finally:
                review.cancel()
                self._dispatcher.worker_left(worker)

    async def attend(self, _: Any, context: Any) -> None:
        async with Conversation(context, "FromTrainer", "ToTrainer") as talk:
            trainer = self._dispatcher.trainer_came(talk.post)
            try:
                async for message in talk:
                    self._dispatcher.hear(trainer, message)
            finally:
                self._dispatcher.trainer_left(trainer)
                for holder in trainer.holders.values():
                    loop = asyncio.get_running_loop()
                    loop.call_later(_RECONNECT_SECONDS, self._dispatcher.cursors.detach, holder)

    async def get_graph(self, request: bytes, context: Any) -> bytes:
        entry = self._library.graphs.get(codec.decode("Name", request).text)
        if entry is None:
            await context.abort(rpc.Status.NOT_FOUND, "No trainer holds this graph.")
        assert entry is not None
        return codec.encode("Hold", entry.hold)

    async def put_blob(self, requests: AsyncIterator[bytes], context: Any) -> bytes:
        name, frames, digest = await anext(requests), [], hashlib.sha256()
        async for frame in requests:
            frames.append(frame)
            digest.update(frame)
        if digest.hexdigest() != codec.decode("Name", name).text:
            why = "An array that the pipeline captures changed while it was being sent."
            await context.abort(rpc.Status.FAILED_PRECONDITION, why)
        self._library.put(digest.hexdigest(), frames)
        await self._save_names(context)
        return name

    async def get_blob(self, request: bytes, context: Any) -> None:
        frames = self._library.blobs.get(codec.decode("Name", request).text, [])
        if not frames:
            await context.abort(rpc.Status.NOT_FOUND, "No trainer has put this blob.")
        for frame in (request, *frames):
            await context.write(frame)

    async def unshare(self, request: bytes, context: Any) -> bytes:
        if not self._library.unshare(codec.decode("Name", request).text):
            await context.abort(rpc.Status.NOT_FOUND, "Nothing has that name.")
        await self._save_names(context)
        return request

    async def get_status(self, request: bytes, context: Any) -> bytes:
        return codec.encode("ClusterStatus", self._dispatcher.status())

    async def _save_names(self, context: Any) -> None:
        try:
            self._dispatcher.archive.save_names()
        except StorageError as error:
            await context.abort(rpc.Status.RESOURCE_EXHAUSTED, str(error))
