"""Hands a dataset to the service."""

from typing import TYPE_CHECKING, Any, Self

from feedline.arguments import whole
from feedline.dataset.base import Base
from feedline.launcher import checked_rank, launcher_run
from feedline_core.errors import InvalidArgumentError
from feedline_core.graph import Blob, Node
from feedline_core.ops.remote import Distribute
from feedline_core.ranks import cut_for

if TYPE_CHECKING:
    from feedline.service.remote import Remote


class Service(Base):
    def distribute(
        self, address: str | None = None, *, processes: int | None = None, job: str | None = None,
        rank: int | None = None, world_size: int | None = None, transport: str = "auto",
        timeout: float | None = 120, py_modules: Any = None, env_vars: Any = None,
    ) -> Self:  # fmt: skip
        """The same stream, computed by the cluster at `address`, or on this machine's cores.

        Ops that are added afterwards run in this process. With `world_size`, each element is a
        global batch, and this gives `rank`'s rows of it; the ranks of one `job` share their work.
        `transport="grpc"` turns shared memory off. `timeout` is the seconds to wait with no
        dispatcher or no worker. `py_modules` are more modules to send, and `env_vars` more
        environment variables: their names, or a dict of values.
        """
        remote = remote_at(address, transport, timeout, py_modules, env_vars)
        remote.set_source(self)
        if address is not None and processes is not None:
            raise InvalidArgumentError(
                "processes sizes the embedded cluster. With an address, use `feedline worker "
                "--processes`."
            )
        remote.processes = None if processes is None else whole(processes, "processes", 1)
        place = take_rank(remote, self._node, job, rank, world_size)
        node = Node(Distribute(Blob(remote)), (cut_for(self._node, *place),))
        return self._build_distributed(node, arguments=(address, processes, job, place, transport))


# These import when they are called, so that in-process use never loads gRPC.


def remote_at(
    address: str | None,
    transport: str,
    timeout: float | None,
    py_modules: Any = None,
    env_vars: Any = None,
) -> Remote:
    from feedline.service.remote import Remote
    from feedline.shipping.environment import validate_env_vars
    from feedline.shipping.modules import resolve
    from feedline_wire.transport import check_address

    if transport not in ("auto", "grpc"):
        raise InvalidArgumentError(f'transport is "auto" or "grpc"; got {transport!r}.')
    if timeout is not None and not timeout > 0:
        raise InvalidArgumentError(f"timeout must be above 0 seconds; got {timeout!r}.")
    address = None if address is None else check_address(address)
    return Remote(
        address=address,
        shared_memory=transport == "auto",
        timeout=timeout or float("inf"),
        py_modules=resolve(py_modules),
        env_vars=validate_env_vars(env_vars),
    )


def take_rank(
    remote: Remote, graph: Node, job: str | None, rank: int | None, world_size: int | None
) -> tuple[int, int]:
    from feedline.service.team import Rank

    if job is not None and not (isinstance(job, str) and job):
        raise InvalidArgumentError(f"job must be some text; got {job!r}.")
    rank_spec = checked_rank(rank, world_size)
    remote.declared_rank = None if rank is None else rank_spec
    rank, ranks = rank_spec
    if job or (ranks > 1 and launcher_run()):
        remote.rank = Rank(graph, job, launcher_run(), rank, ranks)
    return rank, ranks
