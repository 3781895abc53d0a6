import socket

import pytest

from feedline_wire import rpc


def test_a_peer_that_accepts_and_never_answers_is_given_up():
    with socket.create_server(("127.0.0.1", 0)) as frozen:
        peer = rpc.Peer(f"127.0.0.1:{frozen.getsockname()[1]}", "token")
        with peer.channel, pytest.raises(rpc.RpcError) as caught:
            peer.call("GetGraph", b"", timeout=12)
    assert caught.value.code() == rpc.Status.UNAVAILABLE
