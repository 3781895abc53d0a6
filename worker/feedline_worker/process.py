"""The supervisor's handle on one executor process."""

import asyncio
import contextlib
import os
import pickle
import platform
import signal
import socket
import sys
from collections.abc import Callable, Sequence
from typing import Any

from feedline_wire import local_socket
from feedline_wire.printing import Line, Printed, show
from feedline_worker.graphs import Fetched
from feedline_worker.lifeline import lifeline
from feedline_worker.orders import ENVIRONMENT, STACK_SIGNAL, Forget, Load, Perform
from feedline_worker.output import Output
from feedline_worker.spares import Spare, spares
from feedline_worker.store import Store
from feedline_worker.watch import Watch

type Audience = Callable[[Printed], None]

_MAIN = "from feedline_worker.executor import main; main()"
_STACK_SECONDS = 0.5


class ExecutorDied(Exception):
    """Its message says how."""


class ExecutorProcess:
    def __init__(self, store: Store, on_exit: Callable[[ExecutorProcess], None]) -> None:
        self.busy = self.tidying = False
        self.has_worked = False
        self.declined_owners: set[str] = set()  # Of graphs whose modules it cannot import again.
        self.graphs: dict[str, Fetched] = {}
        self.ledgers: set[int] = set()  # Those that it has worked for.
        self.freed_ledgers: set[int] = set()  # Those of them that it has yet to forget.
        self.lanes: set[tuple[int, int]] = set()
        self.watch = Watch()
        self.signal = 0  # That it died of.
        self.audience: tuple[Audience, str] = show, ""  # For its output, and of which graph.
        self._output, self._name = Output(self._tell), ""
        self._pid: int | None = None
        self._killed = self._greeted = False
        self._orders, their_orders = socket.socketpair()
        self._replies = asyncio.StreamReader()
        self.ended = asyncio.create_task(self._run(their_orders, store))
        self.ended.add_done_callback(lambda _: on_exit(self))

    async def _run(self, their_orders: socket.socket, store: Store) -> str:
        replies, their_replies = socket.socketpair()
        transport, _ = await asyncio.get_running_loop().create_unix_connection(
            lambda: asyncio.StreamReaderProtocol(self._replies), sock=replies
        )
        try:
            with their_orders, their_replies:
                sockets = their_orders.fileno(), their_replies.fileno()
                process = await self._start(
                    (*sockets, store.arena.fd, store.spill.fd, self.watch.fd)
                )
            self._pid, self._name = process.pid, f"worker {platform.node()}, process {process.pid}"
            if self._killed:
                self.kill()
            with lifeline(process.pid):
                code = await process.wait()
            self.kill()  # What the user's code started goes with it.
            self._pid, self.signal = None, max(-code, 0)
            return (
                f"exited with status {code}" if code >= 0 else f"died of {signal.strsignal(-code)}"
            )
        except OSError as error:
            return f"could not be started ({error})"
        finally:
            transport.close()
            self._orders.close()
            self._output.close()

    async def _start(self, fds: Sequence[int]) -> Spare | asyncio.subprocess.Process:
        stdout, stderr = self._output.stdout, self._output.stderr
        if spares:
            spares[-1].start(fds, stdout, stderr)
            return spares.pop()
        return await asyncio.create_subprocess_exec(
            sys.executable, "-P", "-u", "-c", _MAIN, *map(str, (os.getpid(), *fds)),
            pass_fds=fds, env=os.environ | ENVIRONMENT, stdin=asyncio.subprocess.DEVNULL,
            stdout=stdout, stderr=stderr, start_new_session=True,
        )  # fmt: skip

    def _tell(self, lines: list[Line]) -> None:
        tell, graph = self.audience
        tell(Printed(graph, self._name, lines))

    @property
    def pid(self) -> int | None:
        return self._pid

    def can_run(self, graph: Fetched) -> bool:
        return graph.owner not in self.declined_owners

    async def order(self, order: Load | Perform | Forget, fds: Sequence[int] = ()) -> Any:
        try:
            if not self._greeted:
                await local_socket.receive_async(self._replies)
                self._greeted = True
            # It is idle and reading, so a blocking send is brief.
            self._orders.sendall(local_socket.framed(pickle.dumps(order)))
            for fd in fds:
                local_socket.send_descriptor(self._orders, fd)
            reply = await local_socket.receive_async(self._replies)
            self._output.flush()  # So that it is heard before the result.
            return pickle.loads(reply)
        except EOFError, OSError:
            self.kill()
            raise ExecutorDied(await asyncio.shield(self.ended)) from None

    async def stacks(self) -> str:
        """They come from a signal handler in C, which needs no GIL."""
        self.watch.clear_stacks()
        if self._pid and self._greeted:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._pid, STACK_SIGNAL)
            await asyncio.sleep(_STACK_SECONDS)
        return self.watch.stacks()

    def dismiss(self) -> None:
        """It closes its parked iterators, and exits."""
        self._orders.close()

    def kill(self) -> None:
        self._killed = True
        if self._pid:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._pid, signal.SIGKILL)
