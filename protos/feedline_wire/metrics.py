"""Serves Prometheus metrics. Only a server that was given an address for them imports this."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, Metric, ProcessCollector, start_http_server
from prometheus_client.registry import Collector

from feedline_core.errors import InvalidArgumentError, ServiceError
from feedline_wire.transport import check_address, is_unix

log = logging.getLogger("feedline.metrics")

_SCRAPE_SECONDS = 10


class _OnLoop(Collector):
    """Scrapes come on other threads, and a server's state belongs to its event loop."""

    def __init__(self, read: Callable[[], Iterable[Metric]]) -> None:
        self._read = read
        self._loop = asyncio.get_running_loop()

    async def _gather(self) -> list[Metric]:
        return list(self._read())

    def collect(self) -> list[Metric]:
        return asyncio.run_coroutine_threadsafe(self._gather(), self._loop).result(_SCRAPE_SECONDS)


@contextmanager
def serve_metrics(address: str, read: Callable[[], Iterable[Metric]]) -> Iterator[None]:
    if is_unix(check_address(address)):
        raise InvalidArgumentError(f"--metrics takes HOST:PORT; got {address!r}.")
    host, _, port = address.rpartition(":")
    registry = CollectorRegistry()
    registry.register(_OnLoop(read))
    ProcessCollector(registry=registry)
    try:
        server, _ = start_http_server(int(port), host.strip("[]"), registry)
    except OSError as error:
        raise ServiceError(
            f"Cannot serve metrics on {address}: {error.strerror}. Choose another with --metrics."
        ) from None
    log.info("Metrics are at http://%s:%d/metrics", host, server.server_port)
    with server:
        try:
            yield
        finally:
            server.shutdown()
