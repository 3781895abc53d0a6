"""Runs workers as actors on a Ray cluster, which places them and restarts them."""

import contextlib
import logging
import os
import threading
import time
from collections import deque
from typing import Any, Self

from feedline.arguments import whole
from feedline.cluster.keeper import Keeper
from feedline.cluster.probes import cluster_status
from feedline_core.errors import FeedlineError, ServiceError
from feedline_core.extras import require
from feedline_wire import auth, secrets_folder, transport

ray = require("ray", "ray")

log = logging.getLogger("feedline")

_POLL_SECONDS = 0.1
_REVIEW_SECONDS = 2
_ANSWER_SECONDS = 2
_DRAIN_SECONDS = 30


class Workers:
    """`count` workers for the dispatcher at an address, each with `processes` executors.

    It returns once they have joined. With `max_count`, their number follows the load, and falls
    once that has been lower for `idle_seconds`. Other keywords are Ray's options for an actor.
    """

    def __init__(
        self,
        dispatcher: str,
        count: int = 1,
        *,
        max_count: int | None = None,
        processes: int = 1,
        memory: int | None = None,
        idle_seconds: float = 300,
        timeout: float = 120,
        **actor_options: Any,
    ) -> None:
        self._dispatcher = transport.check_address(dispatcher)
        self._least = whole(count, "count", 0)
        self._most = None if max_count is None else whole(max_count, "max_count", self._least)
        is_local = transport.is_loopback(dispatcher) or transport.is_unix(dispatcher)
        self._settings = {
            "dispatcher": dispatcher,
            "processes": whole(processes, "processes", 1),
            "memory": None if memory is None else whole(memory, "memory", 1),
            "listen": "127.0.0.1:0" if is_local else "0.0.0.0:0",
        }
        if not ray.is_initialized():  # Or Ray would start a cluster of its own, without a word.
            raise ServiceError("Workers need a Ray cluster. Call ray.init() to join one first.")
        cluster_status(dispatcher)  # A wrong address or token is best refused here, and at once.
        self._variables = _variables_for(dispatcher)
        options = {"num_cpus": processes, "max_restarts": -1, "max_task_retries": -1}
        self._actor_class = ray.remote(Keeper).options(**options | actor_options)
        self.actors: list[Any] = []
        self._scaling = threading.RLock()
        self._closed = threading.Event()
        try:
            self.scale(count)
            self.wait(timeout)
        except BaseException:
            self.close()
            raise
        if self._most is not None:
            threading.Thread(
                target=self._follow_load, args=(self._most, idle_seconds), name="feedline-scaler",
                daemon=True,
            ).start()  # fmt: skip

    def __len__(self) -> int:
        return len(self.actors)

    def scale(self, count: int) -> None:
        """It waits for workers that leave to drain, and not for new ones to join."""
        count = whole(count, "count", 0)
        with self._scaling:
            if count and self._closed.is_set():
                raise ServiceError("These workers have been closed. Make new ones.")
            while len(self.actors) < count:
                self.actors.append(self._actor_class.remote(self._settings, self._variables))
            self.actors, leaving = self.actors[:count], self.actors[count:]
            # One that Ray has yet to place has nothing to drain, and would never answer.
            drains = [actor.drain.remote() for actor, _ in _answers(leaving)]
            if drains:
                ray.wait(drains, num_returns=len(drains), timeout=_DRAIN_SECONDS)
            for actor in leaving:
                ray.kill(actor)

    def wait(self, timeout: float = 120) -> None:
        """Returns once every worker has joined."""
        deadline = time.monotonic() + timeout
        while True:
            actors = list(self.actors)
            try:
                states = [ray.get(answer) for _, answer in _answers(actors)]
            except ray.exceptions.RayError as error:
                raise ServiceError(
                    f"A worker's actor failed. Is Feedline installed on every node?\n{error}"
                ) from None
            if trouble := max((trouble for _, trouble in states), default=""):
                raise ServiceError(trouble)
            if (joined := sum(has_joined for has_joined, _ in states)) == len(actors):
                return
            if time.monotonic() >= deadline:
                raise ServiceError(
                    f"After {timeout:g} seconds, Ray has placed {len(states)} of {len(actors)} "
                    f"workers, and {joined} have joined. Check `ray status` for free CPUs, and "
                    f"that every node can reach {self._dispatcher}."
                )
            time.sleep(_POLL_SECONDS)

    def _follow_load(self, most: int, idle_seconds: float) -> None:
        wishes: deque[int] = deque([len(self)], max(int(idle_seconds / _REVIEW_SECONDS), 1))
        while not self._closed.wait(_REVIEW_SECONDS) and ray.is_initialized():
            with contextlib.suppress(FeedlineError):  # The dispatcher may be restarting.
                wishes.append(cluster_status(self._dispatcher).workers_wanted)
                if (count := min(max(*wishes, self._least), most)) != len(self):
                    log.info("Scaling from %d workers to %d", len(self), count)
                    self.scale(count)

    def close(self) -> None:
        """Drains the workers, and ends their actors."""
        self._closed.set()
        if ray.is_initialized():
            self.scale(0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


def _answers(actors: list[Any]) -> list[tuple[Any, Any]]:
    """The actors that answer in time, each with a reference to its state."""
    asked = {actor.state.remote(): actor for actor in actors}
    if not asked:
        return []
    ready, _ = ray.wait(list(asked), num_returns=len(asked), timeout=_ANSWER_SECONDS)
    return [(asked[answer], answer) for answer in ready]


def _variables_for(dispatcher: str) -> dict[str, str]:
    """Ray's own traffic is plaintext by default, so with TLS each node reads the secrets itself."""
    if transport.tls_for(dispatcher) and (folder := secrets_folder.chosen_folder()):
        variables = {secrets_folder.VARIABLE: str(folder.absolute()), transport.PLAINTEXT: ""}
        # The folder's token serves here, so a node's own variable must not override it there.
        return variables if os.environ.get(auth.VARIABLE) else variables | {auth.VARIABLE: ""}
    return {
        auth.VARIABLE: auth.find_token(),
        secrets_folder.VARIABLE: "",
        transport.PLAINTEXT: os.environ.get(transport.PLAINTEXT, ""),
    }
