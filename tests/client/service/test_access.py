import socket

import psutil
import pytest

import feedline as fl
from feedline_wire import codec, local_socket, rpc
from feedline_wire.messages import Greeting


@pytest.fixture
def worker(cluster, private_token):
    peer = rpc.Peer(cluster.address, private_token)
    with peer.channel:
        return codec.decode_batch("ToTrainer", next(peer.call("Attend", iter([]))))[0].workers[0]


@pytest.mark.parametrize("token", ["", "wrong", "{}0", "{:.31}", "\N{SNOWMAN}"])
@pytest.mark.parametrize("method", rpc.METHODS.values(), ids=rpc.METHODS)
def test_every_call_needs_the_token(cluster, worker, private_token, method, token):
    """The request is no message at all, so a server that parsed it first would say so."""
    token, request = token.format(private_token), b"\xff"
    on_dispatcher = method.containing_service.name == "Dispatcher"
    peer = rpc.Peer(cluster.address if on_dispatcher else worker.address, token)
    with peer.channel, pytest.raises(rpc.RpcError) as caught:
        list(peer.call(method.name, iter([request]) if method.client_streaming else request))
    assert caught.value.code() == rpc.Status.UNAUTHENTICATED


def test_shared_memory_needs_the_token(worker, private_token):
    def greet(token):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(local_socket.socket_name(worker.local_address))
            greeting = codec.encode("ReadRequest", Greeting(worker.incarnation, token))
            connection.sendall(local_socket.framed(greeting))
            return connection.recv(1)

    assert greet(private_token)
    assert not greet("wrong")


def test_a_stale_incarnation_is_refused(worker, private_token):
    peer = rpc.Peer(worker.address, private_token)
    with peer.channel, pytest.raises(rpc.RpcError, match="incarnation has ended"):
        next(peer.call("Read", iter([codec.encode("ReadRequest", Greeting(1))])))


def test_a_wrong_token_is_said_to_be_wrong(cluster, monkeypatch, start):
    monkeypatch.setenv("FEEDLINE_TOKEN", "wrong")
    with pytest.raises(fl.AuthenticationError, match="FEEDLINE_TOKEN"):
        list(fl.Dataset.range(3).distribute(cluster.address))
    refused = start("-m", "feedline", "worker", "--dispatcher", cluster.address, "--processes", 1)
    assert "refused the token" in refused.communicate()[1]
    assert refused.returncode == 1


def test_a_worker_listens_on_loopback(cluster):
    sockets = psutil.Process(cluster.worker_pids[0]).net_connections()
    hosts = {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN}
    assert hosts and hosts <= {"127.0.0.1", "::ffff:127.0.0.1"}


def test_a_port_in_use_is_an_error(cluster, start):
    second = start("-m", "feedline", "dispatcher", "--listen", cluster.address)
    assert "port is in use" in second.communicate()[1]
    assert second.returncode == 1
