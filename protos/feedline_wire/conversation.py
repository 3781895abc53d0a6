"""One end of a two-way asyncio gRPC stream. Posting never waits, and keeps its order."""

import asyncio
import contextlib
from collections import deque
from collections.abc import Iterable
from typing import Any, Self

from feedline_wire import codec

MAX_BATCH = 32


class Conversation:
    def __init__(self, stream: Any, hears: str, says: str) -> None:
        """`stream` is a call or a handler's context. `hears` and `says` name protobuf messages."""
        self._stream, self._hears, self._says = stream, hears, says
        self._outbox: asyncio.Queue[Any] = asyncio.Queue()
        self._inbox: deque[Any] = deque()

    def post(self, message: Any) -> None:
        self._outbox.put_nowait(message)

    def _encode(self, messages: list[Any]) -> Iterable[bytes]:
        return [codec.encode_batch(self._says, messages)]

    def _decode(self, data: bytes) -> list[Any]:
        return codec.decode_batch(self._hears, data)

    async def _write(self) -> None:
        # A broken stream is reported to whoever reads it.
        with contextlib.suppress(Exception):
            while True:
                await self._write_ready()

    async def _write_ready(self) -> None:
        messages = [await self._outbox.get()]
        messages += [self._outbox.get_nowait() for _ in range(min(self._outbox.qsize(), MAX_BATCH))]
        for data in self._encode(messages):
            await self._stream.write(data)

    async def __aenter__(self) -> Self:
        self._writer = asyncio.create_task(self._write())
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self._writer.cancel()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        while not self._inbox:
            data = await self._stream.read()
            if not isinstance(data, bytes):
                raise StopAsyncIteration
            self._inbox += self._decode(data)
        return self._inbox.popleft()
