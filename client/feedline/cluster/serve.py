"""What a `Child` runs: the same dispatcher and worker as the command line's."""

import asyncio
import contextlib
import json
import os
import signal
import sys
from collections.abc import Coroutine
from pathlib import Path
from typing import Any, NoReturn

from feedline_core.errors import FeedlineError
from feedline_server.service import serve_dispatcher
from feedline_worker.service import WorkerSettings, run_worker


def run_until_signalled(server: Coroutine[Any, Any, None]) -> NoReturn:
    loop = asyncio.new_event_loop()
    serving, status = loop.create_task(server), 0
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, lambda: serving.cancelling() or serving.cancel())
    try:
        loop.run_until_complete(serving)
    except asyncio.CancelledError:
        pass
    except FeedlineError as error:
        print(f"Error: {error}", file=sys.stderr, flush=True)
        status = 1
    # The server has cleaned up. Tearing down gRPC's leftover tasks would only print tracebacks.
    os._exit(status)


async def _serve(
    token: str, parent: int, reports: int, listen: str | None, worker: Any, state_dir: str | None
) -> None:
    def report(**news: str) -> None:
        with contextlib.suppress(OSError):
            os.write(reports, json.dumps(news).encode() + b"\n")

    async with contextlib.AsyncExitStack() as stack:
        stack.callback(asyncio.create_task(_watch(parent)).cancel)
        try:
            if listen:
                serving = serve_dispatcher(listen, token, Path(state_dir) if state_dir else None)
                report(address=await stack.enter_async_context(serving))
                await asyncio.Future()
            settings = WorkerSettings(**worker)
            await run_worker(settings, lambda: token, lambda: report(address=settings.dispatcher))
        except FeedlineError as error:
            report(error=str(error))


async def _watch(parent: int) -> None:
    # A pipe's end would not do: the parent's forks keep it open.
    while os.getppid() == parent:
        await asyncio.sleep(0.2)
    signal.raise_signal(signal.SIGINT)


if __name__ == "__main__":
    run_until_signalled(_serve(json.loads(sys.stdin.readline()), **json.loads(sys.argv[1])))
