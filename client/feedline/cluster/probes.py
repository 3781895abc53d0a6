"""Asks a running server how it is."""

from collections.abc import Iterator
from contextlib import contextmanager

from feedline.service.grpc_state import claim_grpc
from feedline_core.errors import ServiceError
from feedline_wire import auth, codec, rpc
from feedline_wire.messages import Name
from feedline_wire.status import ClusterStatus

_ANSWER_SECONDS = 5


class NoAnswer(ServiceError):
    """Unlike a refusal, it may pass."""


@contextmanager
def _peer_at(address: str, token: str, kind: str) -> Iterator[rpc.Peer]:
    claim_grpc()
    peer = rpc.Peer(address, token)
    try:
        with peer.channel:
            yield peer
    except rpc.RpcError as error:
        why = str(error.details()).rpartition(": ")[2]
        raise peer.refusal(error) or NoAnswer(
            f"No {kind} answers at {address} ({why}). Check the address, and that it is running."
        ) from None


def cluster_status(address: str) -> ClusterStatus:
    with _peer_at(address, auth.find_token(), "dispatcher") as peer:
        reply = peer.call("GetStatus", codec.encode("Name", Name("")), _ANSWER_SECONDS)
    status: ClusterStatus = codec.decode("ClusterStatus", reply)
    return status


def is_serving(address: str) -> bool:
    """Raises `NoAnswer` if nothing answers at all."""
    from feedline_wire.health import says_serving

    with _peer_at(address, "", "server") as peer:
        return says_serving(peer.channel, _ANSWER_SECONDS)
