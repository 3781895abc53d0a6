"""Hosts for tests, which are network namespaces of their own. No route leads outside."""

import shutil
import subprocess
import uuid

import pytest


def _ip(*words):
    subprocess.run(["ip", *words], check=True, capture_output=True)


class Network:
    """A host with an address has one link, to a bridge. One without has only loopback."""

    def __init__(self):
        self._prefix = f"feedline-{uuid.uuid4().hex[:8]}-"
        self._made = []

    def add(self, host, address=None):
        _ip("netns", "add", self._prefix + host)
        self._made.append(self._prefix + host)
        self.ip(host, "link set lo up")
        if address:
            peer = f"peer name eth0 netns {self._prefix}{host}"
            self.ip("switch", f"link add name to-{host} up master bridge0 type veth {peer}")
            self.ip(host, f"address add {address}/24 dev eth0")
            self.ip(host, "link set eth0 up")

    def ip(self, host, command):
        _ip("-n", self._prefix + host, *command.split())

    def link(self, host, state):
        self.ip("switch", f"link set to-{host} {state}")

    def on(self, host):
        """What to put before a command. The mounts that the command makes are its own too."""
        return "ip", "netns", "exec", self._prefix + host

    def file_of(self, host):
        return f"/run/netns/{self._prefix}{host}"

    def remove(self):
        for name in self._made:
            _ip("netns", "delete", name)


@pytest.fixture
def network():
    if not shutil.which("ip"):
        pytest.skip("It needs iproute2.")
    network = Network()
    try:
        try:
            network.add("switch")
            network.ip("switch", "link add bridge0 up type bridge")
        except subprocess.CalledProcessError as error:
            pytest.skip(f"Namespaces cannot be made here: {error.stderr.decode()}")
        yield network
    finally:
        network.remove()
