"""Moves rows between workers. A holder sends only the rows that a task needs, in one call."""

import asyncio
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from feedline_core.arrays import Array, offsets_of
from feedline_core.blocks.codec import Encoding, decode
from feedline_core.run.evaluation import gather
from feedline_core.schedule.messages import Done, Holder, Supply, Task
from feedline_wire import codec, rpc
from feedline_wire.frames import Assembly, frames_of
from feedline_wire.messages import FetchRequest
from feedline_worker.store import Store, Stored

_IDLE_SECONDS = 60


class Unreachable(Exception):
    """A task's inputs cannot be had from where the task says they are."""


class Exchange:
    def __init__(self, store: Store, token: Callable[[], str]) -> None:
        self.incarnation = 0
        self.chunks: dict[int, Stored] = {}
        self._store = store
        self._token = token
        self._peers: dict[str, tuple[rpc.Peer, float]] = {}  # With its last use, oldest first.

    async def inputs_of(self, task: Task) -> tuple[Task, dict[int, Stored]]:
        """The task's chunks. Fetched rows become chunks too, and the task is pointed at them."""
        chunks: dict[int, Stored] = {}
        remote = []
        for holder in task.inputs.holders:
            if holder.worker.incarnation == self.incarnation:
                chunks |= self._own(holder.chunks)
            else:
                remote.append(holder)
        if not remote:
            return task, chunks
        supplies = [Supply(s.chunks.copy(), s.rows.copy(), s.counts) for s in task.inputs.supplies]
        fetches = (self._fetch(holder, supplies, chunks) for holder in remote)
        for failure in await asyncio.gather(*fetches, return_exceptions=True):
            if failure:
                raise failure
        return replace(task, inputs=replace(task.inputs, supplies=supplies)), chunks

    def _own(self, ids: list[int]) -> dict[int, Stored]:
        try:
            return {id_: self.chunks[id_] for id_ in ids}
        except KeyError:
            raise Unreachable("A worker no longer holds a block.") from None

    def _peer(self, address: str) -> rpc.Peer:
        """Nobody says when another worker has gone, so channels that lie unused are dropped."""
        known, now = self._peers.pop(address, None), time.monotonic()
        peer = known[0] if known else rpc.Peer(address, self._token(), aio=True)
        self._peers[address] = peer, now
        while self._peers[oldest := next(iter(self._peers))][1] < now - _IDLE_SECONDS:
            del self._peers[oldest]
        return peer

    async def _fetch(
        self, holder: Holder, supplies: list[Supply], chunks: dict[int, Stored]
    ) -> None:
        wanted = [(supply, np.isin(supply.chunks, holder.chunks)) for supply in supplies]
        wanted = [(supply, runs) for supply, runs in wanted if runs.any()]
        parts = [Supply(s.chunks[runs], s.rows[runs], s.counts[runs]) for s, runs in wanted]
        request = codec.encode("FetchRequest", FetchRequest(holder.worker.incarnation, parts))
        address = holder.worker.address
        peer = self._peer(address)
        call = peer.call("Fetch", request)
        try:
            for supply, runs in wanted:
                size = codec.decode("ReadReply", await call.read()).nbytes
                stored = self._store.written(self._store.reserve(size), size)
                assembly = Assembly(stored.array())
                while assembly.missing:
                    assembly.add(await call.read())
                chunks[name := -1 - len(chunks)] = stored
                supply.chunks[runs], supply.rows[runs] = name, offsets_of(supply.counts[runs])[:-1]
            await call.code()
        except rpc.RpcError as error:
            self._peers.pop(address, None)
            raise Unreachable(
                f"One worker cannot fetch blocks from another, at {address} ({error.details()}). "
                "Each must be able to reach the others' --advertise address."
            ) from None
        finally:
            call.cancel()

    async def serve(self, request: bytes, context: Any) -> None:
        fetch: FetchRequest = codec.decode("FetchRequest", request)
        try:
            if fetch.incarnation != self.incarnation:
                raise Unreachable("That incarnation has ended.")
            held = [self._own(np.unique(supply.chunks).tolist()) for supply in fetch.supplies]
        except Unreachable as error:
            await context.abort(rpc.Status.NOT_FOUND, str(error))
        for supply, chunks in zip(fetch.supplies, held, strict=True):
            arrays = {id_: stored.array() for id_, stored in chunks.items()}
            data = await asyncio.to_thread(_rows, supply, arrays)
            await context.write(codec.encode("ReadReply", Done(0, 0, len(data), 0)))
            for frame in frames_of(data):
                await context.write(frame)


def _rows(supply: Supply, arrays: Mapping[int, Array]) -> Array:
    """Pickles are moved as bytes, and never opened."""
    return Encoding(gather(supply, lambda id_: decode(arrays[id_], pickles=True))).to_array()
