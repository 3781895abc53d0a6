"""The process of an embedded cluster: a dispatcher, a worker, and the door that clients come by.

A client that the door lets in is told the address and the token, and its connection is its lease.
It sends its stdout and stderr in return.
"""

import asyncio
import contextlib
import json
import signal
import socket

from feedline.cluster.output import Output
from feedline_core.errors import FeedlineError
from feedline_server.service import serve_dispatcher
from feedline_wire import auth, local_socket
from feedline_worker.service import WorkerSettings, run_worker


async def _keep_door(door: socket.socket, welcome: dict[str, str], output: Output) -> None:
    """Returns when the last client has gone."""
    loop, leases, empty = asyncio.get_running_loop(), set[socket.socket](), asyncio.Event()

    def admit() -> None:
        lease = door.accept()[0]
        if not local_socket.is_same_user(lease):
            lease.close()
            return
        with contextlib.suppress(OSError):
            lease.sendall(json.dumps(welcome).encode() + b"\n")
        leases.add(lease)
        loop.add_reader(lease, hear, lease)

    def hear(lease: socket.socket) -> None:
        try:
            said, streams, _, _ = socket.recv_fds(lease, 1, 2)
        except OSError:
            said = b""
        if said:
            output.add(lease, streams)
        else:
            release(lease)

    def release(lease: socket.socket) -> None:
        loop.remove_reader(lease)
        leases.remove(lease)
        if leases:
            output.remove(lease)
            lease.close()
            return
        loop.remove_reader(door)
        door.close()
        with contextlib.suppress(OSError):
            lease.sendall(b"last")
        lease.detach()  # It closes as this process ends, which is what the client waits for.
        empty.set()

    loop.add_reader(door, admit)
    await empty.wait()


async def serve(door_fd: int, processes: int) -> None:
    door, token, joined = socket.socket(fileno=door_fd), auth.new_token(), asyncio.Event()
    door.set_inheritable(False)
    output = Output()

    async def serve_clients(address: str) -> None:
        await joined.wait()
        await _keep_door(door, {"address": address, "token": token}, output)
        signal.raise_signal(signal.SIGINT)

    async with contextlib.AsyncExitStack() as stack:
        stack.callback(output.close)
        try:
            listen = local_socket.new_address()
            address = await stack.enter_async_context(serve_dispatcher(listen, token))
            stack.callback(asyncio.create_task(serve_clients(address)).cancel)
            settings = WorkerSettings(address, processes, listen=local_socket.new_address())
            await run_worker(settings, lambda: token, joined.set)
        except FeedlineError as error:
            await _keep_door(door, {"error": str(error)}, output)
