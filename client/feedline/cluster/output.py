"""Passes what an embedded cluster prints on to its oldest client.

Were the cluster to write to a client's own pipes, whoever reads those would wait for the cluster,
which may outlive that client.
"""

import contextlib
import os
import threading
from collections.abc import Hashable

_STREAMS = (1, 2)
_FLUSH_SECONDS = 1


class Output:
    def __init__(self) -> None:
        self._clients: dict[Hashable, list[int]] = {}
        self._lock = threading.Lock()
        self._copiers = []
        for at, stream in enumerate(_STREAMS):
            source, sink = os.pipe()
            os.dup2(sink, stream)
            os.close(sink)
            self._copiers.append(
                threading.Thread(target=self._copy, args=(source, at), daemon=True)
            )
            self._copiers[-1].start()

    def add(self, client: Hashable, streams: list[int]) -> None:
        with self._lock:
            self._clients[client] = streams

    def remove(self, client: Hashable) -> None:
        with self._lock:
            for stream in self._clients.pop(client, ()):
                os.close(stream)

    def _copy(self, source: int, at: int) -> None:
        while data := os.read(source, 1 << 16):
            with contextlib.suppress(OSError, StopIteration):
                with self._lock:
                    target = os.dup(next(iter(self._clients.values()))[at])
                with open(target, "wb") as out:
                    out.write(data)

    def close(self) -> None:
        with open(os.devnull, "wb") as nowhere:
            for stream in _STREAMS:
                os.dup2(nowhere.fileno(), stream)
        for copier in self._copiers:
            copier.join(_FLUSH_SECONDS)
