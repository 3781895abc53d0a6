"""A trainer's one long call to the dispatcher."""

import queue
from collections.abc import Iterator
from typing import Any

from feedline.shipping.shipment import Shipment
from feedline_wire import codec, rpc
from feedline_wire.frames import frames_of
from feedline_wire.messages import Name, Say


class Attendance:
    def __init__(self, address: str, token: str) -> None:
        self.token = token
        self.peer = rpc.Peer(address, token)
        self.greeted = False
        self.held: set[str] = set()  # The graphs that can be read.
        self._outbox: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def send(self, message: Any) -> None:
        self._outbox.put(message)

    def news(self) -> Iterator[Any]:
        """Raises `RpcError` when the dispatcher is lost."""
        for data in self.peer.call("Attend", self._batches()):
            yield from codec.decode_batch("ToTrainer", data)

    def _batches(self) -> Iterator[bytes]:
        while True:
            ready = [self._outbox.get()]
            # A graph may be as large as a message.
            while isinstance(ready[-1], Say) and not self._outbox.empty():
                ready.append(self._outbox.get())
            yield codec.encode_batch("FromTrainer", filter(None, ready))
            if ready[-1] is None:
                return

    def put(self, shipment: Shipment, digests: list[str]) -> None:
        for digest in digests:
            self.peer.call("PutBlob", _frames(digest, shipment))

    def close(self) -> None:
        self._outbox.put(None)
        self.peer.channel.close()


def _frames(digest: str, shipment: Shipment) -> Iterator[bytes]:
    yield codec.encode("Name", Name(digest))
    for piece in shipment.blobs[digest].pieces:
        yield from frames_of(piece)
