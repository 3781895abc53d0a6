"""Messages on Unix sockets, which can also carry descriptors. Each follows its length."""

import errno
import os
import secrets
import socket
import struct
import sys
import tempfile
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import asyncio

_LENGTH = struct.Struct("<Q")
_CREDENTIALS = struct.Struct("iII")


def new_address() -> str:
    """In gRPC's spelling. An abstract socket leaves no file behind when its owner is killed."""
    if sys.platform == "linux":
        return f"unix-abstract:feedline-{secrets.token_hex(16)}"
    return f"unix:{tempfile.mkdtemp(prefix='feedline-')}/socket"


def named_address(name: str) -> str:
    """The same for every process of this user."""
    if sys.platform == "linux":
        return f"unix-abstract:feedline-{os.geteuid()}-{name}"
    return f"unix:{tempfile.gettempdir()}/feedline-{name}"


def socket_name(address: str) -> str:
    scheme, _, name = address.partition(":")
    return "\0" + name if scheme == "unix-abstract" else name


def bind(listener: socket.socket, name: str) -> None:
    """Unlike an abstract socket, a file stays when its owner is killed."""
    if not name.startswith("\0"):
        with socket.socket(socket.AF_UNIX) as probe:
            if probe.connect_ex(name) == errno.ECONNREFUSED:
                os.unlink(name)
    listener.bind(name)


def is_same_user(connection: socket.socket) -> bool:
    if sys.platform != "linux":
        return True  # The socket's folder is private.
    peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    return bool(_CREDENTIALS.unpack(peer)[1] == os.geteuid())


def framed(message: bytes) -> bytes:
    return _LENGTH.pack(len(message)) + message


def receive(connection: socket.socket) -> bytes:
    """Raises `EOFError` when the other end has closed."""
    (length,) = _LENGTH.unpack(_exactly(connection, _LENGTH.size))
    return _exactly(connection, length)


def _exactly(connection: socket.socket, size: int) -> bytes:
    parts = []
    while size:
        parts.append(connection.recv(size, socket.MSG_WAITALL))
        if not parts[-1]:
            raise EOFError("the connection was closed")
        size -= len(parts[-1])
    return b"".join(parts)


async def receive_async(reader: asyncio.StreamReader) -> bytes:
    (length,) = _LENGTH.unpack(await reader.readexactly(_LENGTH.size))
    return await reader.readexactly(length)


def send_descriptor(connection: socket.socket, fd: int) -> None:
    socket.send_fds(connection, [b"\0"], [fd])


def receive_descriptor(connection: socket.socket) -> int:
    fds = socket.recv_fds(connection, 1, 1)[1]
    if not fds:
        raise EOFError("no descriptor was sent")
    os.set_inheritable(fds[0], False)
    return fds[0]
