"""The executor process: runs users' code, one order at a time."""

import contextlib
import ctypes
import faulthandler
import gc
import logging
import os
import pickle
import signal
import socket
import sys
import time
from dataclasses import replace
from pathlib import Path

from feedline_core.arrays import Array
from feedline_core.beacon import Beacon, this_thread
from feedline_core.blocks.block import Block
from feedline_core.blocks.codec import Encoding, decode
from feedline_core.blocks.failure import Failure
from feedline_core.errors import SerializationError
from feedline_core.memory import map_file
from feedline_core.run.delivery import deliverable
from feedline_core.run.local import LocalEngine
from feedline_core.run.runner import Runner
from feedline_core.schedule.messages import Cause, Done, Failed
from feedline_wire import local_socket
from feedline_wire.arena import Arena
from feedline_worker.loading import LoadedGraphs
from feedline_worker.orders import SLOT_BYTES, STACK_SIGNAL, Declined, Forget, Load, Perform
from feedline_worker.output import LogForwarder
from feedline_worker.variables import UnavailableVariable
from feedline_worker.watch import beacon_in

_PR_SET_PDEATHSIG = 1

type _Reply = Done | Failed | Failure | Declined | None


class Executor:
    def __init__(self, orders: socket.socket, arena: Arena, spill: Arena, beacon: Beacon) -> None:
        self._beacon = this_thread.beacon = beacon
        self._orders, self._arena, self._spill = orders, arena, spill
        self._graphs = LoadedGraphs()
        self._runner = Runner(LocalEngine(), may_replay=True)
        self._ledger_graphs: dict[int, str] = {}

    def serve(self, replies: socket.socket) -> None:
        reply: _Reply = None
        while True:
            try:
                replies.sendall(local_socket.framed(pickle.dumps(reply)))
                order = pickle.loads(local_socket.receive(self._orders))
            except EOFError, ConnectionError:
                self._close_parked(list(self._ledger_graphs))
                return
            reply = self._obey(order)

    def _obey(self, order: Load | Perform | Forget) -> _Reply:
        if isinstance(order, Perform):
            result = self._perform(order)
            return Declined() if self._graphs.needs_new_process else result
        if isinstance(order, Load):
            return self._load(order)
        self._close_parked(order.ledgers)
        self._graphs.forget(order.graphs)
        return None

    def _load(self, order: Load) -> Failure | Declined | None:
        blobs = order.graph.blobs
        large = {blob.digest: self._receive_blob(blob.size) for blob in blobs if not blob.data}
        failure = self._graphs.load(order.id, order.graph, large)
        reply = Declined() if self._graphs.needs_new_process else failure
        if reply:
            self._graphs.forget([order.id])
        return reply

    def _close_parked(self, ledgers: list[int]) -> None:
        """A generator cleans up in its own namespace and directory."""
        parked_ledgers = {ledger for ledger, _ in self._runner.parked}
        for ledger in ledgers:
            graph = self._ledger_graphs.pop(ledger, "")
            if ledger in parked_ledgers:
                if graph in self._graphs:
                    self._graphs.use(graph)
                self._runner.forget([ledger])

    def _receive_blob(self, size: int) -> Array:
        fd = local_socket.receive_descriptor(self._orders)
        try:
            return map_file(fd, 0, size, private=True).array()
        finally:
            os.close(fd)

    def _perform(self, order: Perform) -> Done | Failed:
        started, task = time.perf_counter(), order.task
        root = self._graphs.use(task.graph)
        if task.ledger:
            self._ledger_graphs[task.ledger] = task.graph
        self._beacon.sites, self._beacon.careful = root.sites, order.condemned is not None
        self._beacon.condemned = order.condemned or {}

        def chunk(id_: int) -> Block:
            offset, size, spilled = order.chunks[id_]
            memory = (self._spill if spilled else self._arena).at(offset, size)
            return decode(memory.array(), pickles=True)

        try:
            result = self._runner.run(root, task, chunk)
        except Exception:
            raise
        except UnavailableVariable as error:
            return Failed(task.id, Cause.ERROR, Failure.of_stream(SerializationError(str(error))))
        except BaseException as error:  # A Rust panic, say, or a cancelled coroutine.
            failure = Failure.of_user(error, "A function", f"elements from {task.start} of a stage")
            return Failed(task.id, Cause.ERROR, failure)
        if isinstance(result, Failed):
            return result
        block, done = result
        try:
            block = block if task.ledger else deliverable(block, root)
            is_chunk = bool(task.ledger)
            encoding = Encoding(block, origins=is_chunk or task.origins, gaps=is_chunk)
            if encoding.nbytes > SLOT_BYTES:
                raise SerializationError(f"An element may hold at most {SLOT_BYTES >> 30} GiB.")
            encoding.write(self._arena.at(order.offset, encoding.nbytes).array())
        except Exception as error:
            return Failed(task.id, Cause.ERROR, Failure.of_stream(error))
        return replace(done, nbytes=encoding.nbytes, seconds=time.perf_counter() - started)


def main() -> None:
    run(*map(int, sys.argv[1:]))


def run(parent: int, orders: int, replies: int, arena: int, spill: int, watch: int) -> None:
    del sys.argv[1:]  # Users' modules may parse it as they are imported.
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        with contextlib.suppress(OSError):  # When memory runs out, this process is the one to go.
            Path("/proc/self/oom_score_adj").write_text("1000")
    if os.getppid() != parent:
        return
    for fd in (orders, replies, arena, spill, watch):
        os.set_inheritable(fd, False)
    executor = Executor(
        socket.socket(fileno=orders), Arena(arena), Arena(spill, populate=False), beacon_in(watch)
    )
    faulthandler.register(STACK_SIGNAL, watch)
    logging.root.addHandler(LogForwarder())
    gc.freeze()
    executor.serve(socket.socket(fileno=replies))
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    os._exit(0)  # A thread of the user's must not keep the process.
