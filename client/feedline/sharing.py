"""What a service keeps for all of its clients: registered datasets, and named caches."""

from typing import Any

from feedline.arguments import dataset_node
from feedline.dataset import Dataset
from feedline.dataset.service import remote_at, take_rank
from feedline.specs import UNSPECIFIED, stated_spec
from feedline_core.errors import InvalidArgumentError, ServiceError
from feedline_core.graph import Blob, Node
from feedline_core.ops.remote import Distribute, Registered
from feedline_core.ranks import cut_for
from feedline_core.specs import check_compatible, reshaped


def register_dataset(
    address: str,
    ds: Dataset,
    *,
    timeout: float | None = 120,
    py_modules: Any = None,
    env_vars: Any = None,
) -> str:
    """Returns an id, which lasts until `unregister_dataset` or the dispatcher's state is lost."""
    from feedline.service.registry import register

    node = dataset_node(ds, "ds")
    remote = remote_at(str(address), "auto", timeout, py_modules, env_vars)
    return register(remote, node, stated_spec(node))


def unregister_dataset(address: str, dataset_id: str, *, timeout: float | None = 120) -> None:
    """Ends the id. Whoever is reading the dataset can go on."""
    from feedline.service.registry import look_up

    look_up(remote_at(str(address), "auto", timeout), str(dataset_id), removes=True)


def from_dataset_id(
    address: str, dataset_id: str, element_spec: Any = None, *, job: str | None = None,
    rank: int | None = None, world_size: int | None = None, transport: str = "auto",
    timeout: float | None = 120,
) -> Dataset:  # fmt: skip
    """A registered dataset, as `distribute` would give it. None of its code runs here."""
    from feedline.service.registry import About, look_up

    remote = remote_at(str(address), transport, timeout)
    remote.registered, root, about = look_up(remote, str(dataset_id))
    rank, ranks = take_rank(
        remote, Node(Registered(Blob(root), Blob(about))), job, rank, world_size
    )
    if ranks > 1 and about.spec is not UNSPECIFIED:
        about = About(
            reshaped(about.spec, lambda shape: shape and (None, *shape[1:])), about.outline
        )
    source = Node(Registered(Blob(cut_for(root, rank, ranks)), Blob(about)))
    ds = Dataset(Node(Distribute(Blob(remote)), (source,)))
    if element_spec is not None:
        check_compatible(element_spec, ds.element_spec)
    return ds


def unshare(address: str, shared_name: str) -> None:
    """Frees what `materialize(shared_name)` left on the service, once nobody is reading it."""
    from feedline.service.grpc_state import claim_grpc
    from feedline_wire import auth, codec, rpc
    from feedline_wire.messages import Name

    claim_grpc()
    peer = rpc.Peer(rpc.check_address(address), auth.find_token())
    try:
        with peer.channel:
            peer.call("Unshare", codec.encode("Name", Name(shared_name)))
    except rpc.RpcError as error:
        if error.code() == rpc.Status.NOT_FOUND:
            raise InvalidArgumentError(f"{address} has nothing named {shared_name!r}.") from None
        raise peer.refusal(error) or ServiceError(f"No dispatcher answers at {address}.") from None
