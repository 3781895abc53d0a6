"""Serves trainers: blocks go out as gRPC frames or, on this host, as places in shared memory."""

import asyncio
import contextlib
import socket
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, Protocol

from feedline_core.schedule.messages import Done, Failed, Task, Worker
from feedline_wire import auth, codec, local_socket, rpc
from feedline_wire.conversation import Conversation
from feedline_wire.frames import frames_of
from feedline_wire.messages import Cancel, Greeting, Lent, Release
from feedline_wire.printing import Printed
from feedline_worker.executors import Outcome
from feedline_worker.process import Audience
from feedline_worker.store import Store, Stored

type _Reply = Outcome | tuple[Printed, None]


class Host(Protocol):
    worker: Worker
    store: Store

    def token(self) -> str: ...

    def perform(self, task: Task, audience: Audience) -> Awaitable[Outcome]: ...


class _Requests:
    """One trainer's open tasks."""

    def __init__(self, host: Host, deliver: Callable[[_Reply], None]) -> None:
        self._host = host
        self._deliver = deliver
        self._open: dict[int, asyncio.Task[None]] = {}

    def hear(self, message: Task | Cancel) -> None:
        if isinstance(message, Task):
            self._open[message.id] = asyncio.create_task(self._perform(message))
            return
        for id_ in message.tasks:
            if running := self._open.pop(id_, None):
                running.cancel()

    async def _perform(self, task: Task) -> None:
        outcome = await self._host.perform(task, lambda printed: self._deliver((printed, None)))
        del self._open[task.id]
        self._deliver(outcome)

    def close(self) -> None:
        self.hear(Cancel(list(self._open)))


async def serve_grpc(host: Host, _: Any, context: Any) -> None:
    async with _Reading(context, "ReadRequest", "ReadReply") as talk:
        if not _is_for(host, await anext(talk, None)):
            await context.abort(rpc.Status.NOT_FOUND, "That incarnation has ended.")
        talk.post((host.worker, None))
        requests = _Requests(host, talk.post)
        with contextlib.closing(requests):
            async for message in talk:
                requests.hear(message)


class _Reading(Conversation):
    """Messages go one by one, each followed by the frames of its block if it has one."""

    def _encode(self, messages: list[tuple[Any, Stored | None]]) -> Iterator[bytes]:
        for message, stored in messages:
            yield codec.encode(self._says, message)
            yield from frames_of(stored.array() if stored else b"")

    def _decode(self, data: bytes) -> list[Any]:
        return [codec.decode(self._hears, data)]


def _is_for(host: Host, greeting: Any) -> bool:
    return isinstance(greeting, Greeting) and greeting.incarnation == host.worker.incarnation


async def serve_local(
    host: Host, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    """What is lent is taken back when it is released, or when the trainer has gone."""
    lent: dict[int, Stored] = {}

    def deliver(outcome: _Reply) -> None:
        reply: Lent | Done | Failed | Printed = outcome[0]
        if isinstance(reply, Done) and (stored := outcome[1]):
            lent[stored.slot.offset] = stored
            reply = Lent(reply, stored.slot.offset)
        if not writer.is_closing():
            writer.write(local_socket.framed(codec.encode("ReadReply", reply)))

    async def receive() -> Any:
        return codec.decode("ReadRequest", await local_socket.receive_async(reader))

    with (
        contextlib.closing(writer),
        contextlib.ExitStack() as at_end,
        contextlib.closing(_Requests(host, deliver)) as requests,
        contextlib.suppress(EOFError, ConnectionError, asyncio.CancelledError),
    ):
        at_end.callback(lent.clear)  # A reset's traceback keeps this frame.
        connection: socket.socket
        with writer.get_extra_info("socket").dup() as connection:
            if not local_socket.is_same_user(connection):
                return
            greeting = await receive()
            if not (_is_for(host, greeting) and auth.matches(greeting.token, host.token())):
                return
            local_socket.send_descriptor(connection, host.store.arena.fd)
        while True:
            if isinstance(message := await receive(), Release):
                del lent[message.offset]
            else:
                requests.hear(message)
