"""A trainer's connection to one worker: shared memory if it is on this host, or else gRPC."""

import contextlib
import queue
import socket
import threading
import weakref
from collections.abc import Iterator
from typing import Any, Protocol

from feedline.service import forks
from feedline_core.arrays import Array
from feedline_core.blocks.block import Block
from feedline_core.blocks.codec import decode
from feedline_core.blocks.failure import Failure
from feedline_core.schedule.messages import Cause, Done, Failed, Task, Worker
from feedline_wire import codec, local_socket, rpc
from feedline_wire.arena import Arena
from feedline_wire.frames import Assembly, BufferPool
from feedline_wire.messages import Cancel, Greeting, Lent, Release
from feedline_wire.printing import Printed, show

# Below this size a copy is cheaper than a loan. Past this many loans, mappings could run out.
_BORROWED_FROM_BYTES = 128 << 10
_MAX_LOANS = 4096

Reply = tuple[Done, Array] | tuple[Failed | Printed, None]


class Listener(Protocol):
    def link_opened(self, link: Link) -> None: ...

    def replied(self, link: Link, result: Done | Failed, block: Block | None) -> None: ...

    def link_broke(self, link: Link, why: str) -> None: ...


class _Use:
    """While one reference to this lives, so does the connection."""


class Link:
    """The worker takes back all that it lent when the connection ends. So each borrowed array
    holds the connection open, also after `close`."""

    def __init__(self, worker: Worker, token: str, shared_memory: bool, listener: Listener) -> None:
        self.worker = worker
        self.is_open = False
        self._token = token
        self._listener = listener
        self._outbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._use: _Use | None = _Use()
        self._loans: set[int] = set()
        weakref.finalize(self._use, self._outbox.put, None).atexit = False
        _start("link", self._run, shared_memory)

    def send(self, message: Task | Cancel) -> None:
        self._outbox.put(message)

    def close(self) -> None:
        self._use = None

    def _run(self, shared_memory: bool) -> None:
        why = "it closed the connection"
        try:
            local = self._connect_locally() if shared_memory else None
            for result, data in self._local_replies(*local) if local else self._grpc_replies():
                if isinstance(result, Printed):
                    show(result)
                else:
                    self._listener.replied(self, *_decoded(result, data))
                del data  # Or this thread would keep it borrowed until the next reply.
        except Exception as error:
            why = str(error.details() if isinstance(error, rpc.RpcError) else error)
        self._listener.link_broke(self, why)

    def _encoded(self) -> Iterator[bytes]:
        return (codec.encode("ReadRequest", message) for message in iter(self._outbox.get, None))

    def _connect_locally(self) -> tuple[socket.socket, Arena] | None:
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(None)
        with contextlib.suppress(OSError, EOFError):
            connection.connect(local_socket.socket_name(self.worker.local_address))
            if local_socket.is_same_user(connection):
                greeting = codec.encode(
                    "ReadRequest", Greeting(self.worker.incarnation, self._token)
                )
                connection.sendall(local_socket.framed(greeting))
                return connection, Arena(local_socket.receive_descriptor(connection))
        connection.close()
        return None

    def _local_replies(self, connection: socket.socket, arena: Arena) -> Iterator[Reply]:
        _start("send", self._send_locally, connection)
        self._listener.link_opened(self)
        while True:
            reply = codec.decode("ReadReply", local_socket.receive(connection))
            yield (
                (reply.done, self._take(reply, arena)) if isinstance(reply, Lent) else (reply, None)
            )

    def _send_locally(self, connection: socket.socket) -> None:
        with connection, contextlib.suppress(OSError):
            for message in self._encoded():
                connection.sendall(local_socket.framed(message))
            connection.shutdown(socket.SHUT_RDWR)

    def _take(self, lent: Lent, arena: Arena) -> Array:
        use, memory = self._use, arena.at(lent.offset, lent.done.nbytes)
        weakref.finalize(memory, self._release, lent.offset, use).atexit = False
        if memory.size < _BORROWED_FROM_BYTES or len(self._loans) >= _MAX_LOANS:
            return memory.array().copy()
        self._loans.add(lent.offset)
        forks.protect(memory, arena, lent.offset)
        return memory.array()

    def _release(self, offset: int, use: _Use | None) -> None:
        """It runs wherever an array is dropped, so it takes no lock."""
        self._loans.discard(offset)
        self._outbox.put(Release(offset))

    def _grpc_replies(self) -> Iterator[Reply]:
        def requests() -> Iterator[bytes]:
            yield codec.encode("ReadRequest", Greeting(self.worker.incarnation))
            yield from self._encoded()

        peer, buffers = rpc.Peer(self.worker.address, self._token), BufferPool()
        with peer.channel:
            messages = peer.call("Read", requests())
            next(messages)
            self._listener.link_opened(self)
            for message in messages:
                if isinstance(reply := codec.decode("ReadReply", message), Done):
                    yield reply, _assemble(buffers.take(reply.nbytes), messages)
                else:
                    yield reply, None


def _decoded(result: Done | Failed, data: Array | None) -> tuple[Done | Failed, Block | None]:
    try:
        return result, None if data is None else decode(data)
    except Exception as error:  # Asking another worker would not help.
        return Failed(result.task, Cause.ERROR, Failure.of_stream(error)), None


def _assemble(buffer: Array, frames: Iterator[bytes]) -> Array:
    assembly = Assembly(buffer)
    while assembly.missing:
        assembly.add(next(frames))
    return buffer


def _start(job: str, target: Any, *args: Any) -> None:
    threading.Thread(target=target, args=args, name=f"feedline-{job}", daemon=True).start()
