"""Starts and stops a worker."""

import asyncio
import functools
import os
import platform
import signal
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, replace
from typing import Any

from feedline_core.resources import default_memory, usable_cores
from feedline_core.schedule.messages import Worker
from feedline_wire import local_socket, rpc
from feedline_wire.messages import PYTHON
from feedline_worker import trainers
from feedline_worker.addresses import is_wildcard
from feedline_worker.supervisor import Supervisor

_DRAIN_SECONDS = 25  # Kubernetes, for one, waits 30 before it kills.


@dataclass(frozen=True)
class WorkerSettings:
    dispatcher: str
    processes: int | None = None
    memory: int | None = None
    listen: str = "127.0.0.1:0"
    advertise: str | None = None
    metrics: str | None = None


async def run_worker(
    settings: WorkerSettings,
    find_token: Callable[[], str],
    on_join: Callable[[], None] = lambda: None,
) -> None:
    """Runs until it is cancelled, is refused by the dispatcher, or has drained after SIGTERM."""
    if settings.advertise:
        rpc.check_address(settings.advertise)
    worker = Worker(
        0, settings.processes or usable_cores(), settings.memory or default_memory(),
        f"{platform.node()}/{os.getpid()}", local_address=local_socket.new_address(), python=PYTHON,
    )  # fmt: skip
    supervisor = Supervisor(worker, find_token)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(supervisor.executors.stop)
        handlers: dict[str, Callable[..., Any]] = {
            "Read": functools.partial(trainers.serve_grpc, supervisor),
            "Fetch": supervisor.exchange.serve,
        }
        server, address = await rpc.start_server(
            settings.listen, handlers, supervisor.token, supervisor.is_serving
        )
        stack.push_async_callback(server.stop, None)
        supervisor.worker = replace(worker, address=settings.advertise or address)
        if settings.metrics:
            from feedline_wire.metrics import serve_metrics
            from feedline_worker.metrics import worker_metrics

            stack.enter_context(serve_metrics(settings.metrics, lambda: worker_metrics(supervisor)))
        local = await asyncio.start_unix_server(
            functools.partial(trainers.serve_local, supervisor),
            local_socket.socket_name(worker.local_address),
        )
        stack.callback(local.close)
        stack.callback(asyncio.create_task(_look_after(supervisor, on_join)).cancel)
        stack.callback(supervisor.store.close)
        staying = supervisor.stay_joined(
            rpc.check_address(settings.dispatcher), not settings.advertise and is_wildcard(address)
        )
        ends = [asyncio.create_task(each) for each in (staying, _drain_on_signal(supervisor))]
        for end in ends:
            stack.callback(end.cancel)
        for end in (await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED))[0]:
            end.result()


async def _drain_on_signal(supervisor: Supervisor) -> None:
    asked = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, asked.set)
    await asked.wait()
    with suppress(TimeoutError):
        await asyncio.wait_for(supervisor.drain(), _DRAIN_SECONDS)


async def _look_after(supervisor: Supervisor, on_join: Callable[[], None]) -> None:
    await supervisor.joined.wait()
    on_join()
    while True:
        await asyncio.sleep(1)
        supervisor.tidy()
        supervisor.executors.reclaim()
        supervisor.send_heartbeat()
        await supervisor.report_stalls()
