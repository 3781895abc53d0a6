"""The supervisor: stays in the cluster, and takes tasks from the dispatcher and from trainers."""

import asyncio
import gc
import logging
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NoReturn

from feedline_core.blocks.failure import Failure
from feedline_core.errors import ServiceError, StorageError
from feedline_core.schedule.messages import Cause, Done, Failed, Free, Released, Task, Worker
from feedline_wire import rpc
from feedline_wire.conversation import Conversation
from feedline_wire.messages import Draining, Drop, Hello
from feedline_wire.printing import Printed, show
from feedline_wire.status import Memory
from feedline_worker.addresses import reachable
from feedline_worker.exchange import Exchange, Unreachable
from feedline_worker.executors import Executors, Outcome
from feedline_worker.graphs import Graphs
from feedline_worker.meter import Meter, memory_of
from feedline_worker.process import Audience
from feedline_worker.store import Store

log = logging.getLogger("feedline.worker")

# Long enough for the news of a lost worker to overtake a second attempt to reach it.
_RETRY_SECONDS = 0.1
_LINGER_SECONDS = 0.3


class Supervisor:
    def __init__(self, worker: Worker, find_token: Callable[[], str]) -> None:
        self.worker = worker
        self.store = Store(worker.memory)
        self.exchange = Exchange(self.store, self.token)
        self.executors = Executors(worker.slots, self.store, self._pass_on)
        self.meter = Meter(worker.slots)
        self.joined = asyncio.Event()
        self._find_token = find_token
        self._token = ""
        self._graphs = Graphs()
        self._dispatcher: rpc.Peer | None = None
        self._open: defaultdict[int, set[asyncio.Task[Done | Failed]]] = defaultdict(set)
        self._ledger_of: dict[int, int] = {}  # By chunk.
        self._post: Callable[[Any], None] = lambda _: None
        self._draining = self._released = self._may_hold_garbage = False

    def token(self) -> str:
        return self._token

    async def perform(self, task: Task, audience: Audience) -> Outcome:
        self.meter.began()
        try:
            outcome = await self._perform(task, audience)
        finally:
            self.meter.ended()
        self.meter.count(task, outcome[0])
        return outcome

    def _pass_on(self, printed: Printed) -> None:
        (self._post if self.joined.is_set() else show)(printed)

    def is_serving(self) -> bool:
        return self.joined.is_set() and not self._draining

    def memory(self) -> Memory:
        return memory_of(self.store, self.executors.pids)

    def tidy(self) -> None:
        """A job that ends in an error may leave blocks in a traceback's cycle, and an idle
        process never runs the collector."""
        if self._may_hold_garbage:
            self._may_hold_garbage = False
            gc.collect()
        self.store.tidy()

    def send_heartbeat(self) -> None:
        beat = self.meter.beat(self.memory())
        if self.joined.is_set():
            self._post(beat)

    async def report_stalls(self) -> None:
        for stall in await self.executors.stalls():
            log.warning(
                "A task has been at one element for %.0f s:\n%s", stall.seconds, stall.stacks
            )
            self._post(stall)

    async def drain(self) -> None:
        """Returns when nobody needs this worker."""
        self._draining = True
        self._post(Draining(self.worker.incarnation))
        while self.joined.is_set() and not self._released:
            await asyncio.sleep(_RETRY_SECONDS)
        # Trainers' last tasks, and fetches of chunks that have been located here, are on their way.
        await asyncio.sleep(_LINGER_SECONDS)
        while self.meter.open_tasks:
            await asyncio.sleep(_RETRY_SECONDS)
        await asyncio.sleep(_RETRY_SECONDS)

    async def _perform(self, task: Task, audience: Audience) -> Outcome:
        assert self._dispatcher is not None
        try:
            graph = await self._graphs.get(task.graph, self._dispatcher)
            task, chunks = await self.exchange.inputs_of(task)
        except (Unreachable, rpc.RpcError) as error:
            await asyncio.sleep(_RETRY_SECONDS)
            why = (
                str(error)
                if isinstance(error, Unreachable)
                else (f"Worker {self.worker.name} cannot get the graph: {error.details()}")
            )
            return Failed(task.id, Cause.UNREACHABLE, Failure.of_stream(ServiceError(why))), None
        except Exception as error:
            return Failed(task.id, Cause.ERROR, Failure.of_stream(error)), None
        return await self.executors.run(task, graph, chunks, audience)

    async def stay_joined(self, address: str, finds_own_address: bool) -> NoReturn:
        """Joins, and joins again whenever the dispatcher is lost. Raises if it is refused."""
        waiting = False
        while True:
            # The first dispatcher creates the token's file, and may start after this worker.
            self._token = self._find_token()
            self._dispatcher = peer = rpc.Peer(address, self._token, aio=True)
            try:
                if finds_own_address:
                    found = await asyncio.to_thread(reachable, self.worker.address, address)
                    self.worker = replace(self.worker, address=found)
                await self._serve(peer)
            except OSError:  # The dispatcher's name, or the route to it, may be yet to come.
                pass
            except rpc.RpcError as error:
                if (refusal := peer.refusal(error)) and self._token == self._find_token():
                    raise refusal from None
            finally:
                self._leave()
            if self.joined.is_set() or not waiting:
                log.info("Waiting for the dispatcher at %s", address)
            waiting = True
            self.joined.clear()
            await asyncio.sleep(_RETRY_SECONDS)

    async def _serve(self, dispatcher: rpc.Peer) -> None:
        async with Conversation(dispatcher.call("Join", None), "ToWorker", "FromWorker") as talk:
            talk.post(Hello(self.worker, list(self._graphs.fetched)))
            self._post = talk.post
            if self._draining:
                talk.post(Draining(0))
            async for message in talk:
                match message:
                    case Task():
                        self._start(message, talk.post)
                    case Free():
                        self._free(message.chunks, message.ledgers)
                    case Drop(graph):
                        self._graphs.drop(graph)
                        self._may_hold_garbage = True
                        self.executors.advance()
                    case Released():
                        self._released = True
                    case Worker(incarnation):
                        self.worker = replace(self.worker, incarnation=incarnation)
                        self.exchange.incarnation = incarnation
                        self.joined.set()
                        log.info("Joined %s as incarnation %d", dispatcher.address, incarnation)

    def _start(self, task: Task, post: Callable[[Done | Failed], None]) -> None:
        def report(running: asyncio.Task[Done | Failed]) -> None:
            self._open.get(task.ledger, set()).discard(running)
            if running.cancelled():  # The scheduler counts a task until it is answered.
                post(Failed(task.id, Cause.ERROR, Failure.of_stream(ServiceError("Cancelled."))))
            else:
                post(running.result())

        self._open[task.ledger].add(running := asyncio.create_task(self._make_chunk(task)))
        running.add_done_callback(report)

    async def _make_chunk(self, task: Task) -> Done | Failed:
        result, stored = await self.perform(task, self._pass_on)
        if stored and isinstance(result, Done) and result.rows:
            try:
                self.exchange.chunks[task.id] = await self.store.keep(stored)
            except StorageError as error:
                return Failed(task.id, Cause.ERROR, Failure.of_stream(error))
            self._ledger_of[task.id] = task.ledger
        return result

    def _free(self, chunks: list[int], ledgers: list[int]) -> None:
        if ledgers:
            chunks = [*chunks, *(id_ for id_, of in self._ledger_of.items() if of in ledgers)]
            for ledger in ledgers:
                for running in self._open.pop(ledger, ()):
                    running.cancel()
            self.executors.forget(ledgers)
        for id_ in chunks:
            self._ledger_of.pop(id_, None)
            self.exchange.chunks.pop(id_, None)

    def _leave(self) -> None:
        """Ledgers end with their dispatcher. Reads that need none go on."""
        self.exchange.incarnation = 0
        self._free(list(self._ledger_of), list(self._open))
        self.executors.forget()
