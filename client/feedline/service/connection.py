"""A use of a session, which all of a process's datasets on one cluster share."""

import logging
import os
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from feedline.service.grpc_state import claim_grpc
from feedline.service.session import Endpoint, Session
from feedline.service.streams import Errand, Stream
from feedline.shipping.shipment import Shipment
from feedline_core.errors import ServiceError
from feedline_wire.auth import find_token

_OBSTACLE_NOTICE_SECONDS = 10
_WORK_NOTICE_SECONDS = 30


log = logging.getLogger("feedline")


@dataclass(frozen=True)
class Address:
    name: str

    def prepare(self) -> tuple[str, str]:
        return self.name, find_token()


class Connection:
    """Keeps a session open. The session's own threads do not refer to it."""

    def __init__(self, endpoint: Endpoint, shared_memory: bool) -> None:
        claim_grpc()
        self._session = session = Session(endpoint, shared_memory)
        self._owner = os.getpid()
        weakref.finalize(self, session.later, session.close).atexit = False

    @property
    def session(self) -> Session:
        if os.getpid() != self._owner:  # A fork has none of the session's threads.
            raise ServiceError(
                f"This iterator belongs to process {self._owner}, and cannot be read in a fork of "
                "it. Make an iterator in the fork, or share this one with string_handle()."
            )
        return self._session

    def add(self, stream: Stream) -> None:
        with self.session.changed:
            self.session.add(stream)

    @contextmanager
    def carrying(self, stream: Stream) -> Iterator[None]:
        self.add(stream)
        try:
            yield
        finally:
            self._session.later(self._session.remove, stream)

    def wait[T](self, stream: Stream, poll: Callable[[], T | None], timeout: float, what: str) -> T:
        """Calls `poll`, under the session's lock, until that has a result."""
        session, patience = self.session, None
        with session.changed:
            while (found := poll()) is None:
                session.pump(stream)
                if stream.error:
                    raise stream.error
                patience = patience or _Patience(timeout)
                patience.check(session.obstacle(stream), what)
                session.changed.wait(0.25)
            session.pump(stream)
            return found

    def ask(self, errand: Errand, timeout: float) -> Any:
        with self.carrying(errand):
            return self.wait(errand, lambda: errand.answer, timeout, "the dispatcher")


_connections: weakref.WeakValueDictionary[tuple[int, Endpoint, bool], Connection]
_connections = weakref.WeakValueDictionary()


def connection_to(endpoint: Endpoint, shared_memory: bool = True) -> Connection:
    key = os.getpid(), endpoint, shared_memory
    return _connections.get(key) or _connections.setdefault(key, Connection(*key[1:]))


class HeldGraph:
    """Keeps a graph on the cluster, and so its functions warm on the executors."""

    def __init__(self, connection: Connection, shipment: Shipment) -> None:
        self.connection, self.shipment = connection, shipment
        session = connection.session
        with session.changed:
            session.hold(shipment)
        weakref.finalize(self, session.later, session.drop, shipment.id).atexit = False


class _Patience:
    """Says what a long wait is for, and ends one that no work stands behind."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._began = self._told = self._last_free = time.monotonic()

    def check(self, obstacle: str | None, what: str) -> None:
        now = time.monotonic()
        if obstacle is None:
            self._last_free = now
        elif now - self._last_free >= self._timeout:
            raise ServiceError(f"{obstacle} Gave up after timeout={self._timeout:g} seconds.")
        if now - self._told >= (_OBSTACLE_NOTICE_SECONDS if obstacle else _WORK_NOTICE_SECONDS):
            self._told = now
            why = obstacle or "The workers are still computing it."
            log.warning("Waited %.0f s for %s. %s", now - self._began, what, why)
