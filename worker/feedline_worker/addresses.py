"""Where others can reach a worker that listens on every interface."""

import ipaddress
import socket

from feedline_wire.transport import is_unix

_EVERY_INTERFACE = ("0.0.0.0", "[::]")


def is_wildcard(address: str) -> bool:
    return address.rpartition(":")[0] in _EVERY_INTERFACE


def reachable(listen: str, dispatcher: str) -> str:
    """The address by which this host reaches the dispatcher. Raises `OSError` while it cannot."""
    host = "127.0.0.1" if is_unix(dispatcher) else _source_towards(dispatcher)
    if _is_loopback(host):  # That route is no use to other hosts, but this host's name may be.
        host = next((each for each in _named_addresses() if not _is_loopback(each)), host)
    port = listen.rpartition(":")[2]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _source_towards(address: str) -> str:
    host, _, port = address.rpartition(":")
    found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_DGRAM)
    for family, kind, _, _, target in found:
        try:
            with socket.socket(family, kind) as probe:
                probe.connect(target)  # It chooses a route, and sends nothing.
                return str(probe.getsockname()[0])
        except OSError:
            continue
    raise OSError(f"No route leads to {address}.")


def _named_addresses() -> list[str]:
    try:
        return socket.gethostbyname_ex(socket.gethostname())[2]
    except OSError:
        return []


def _is_loopback(host: str) -> bool:
    return ipaddress.ip_address(host).is_loopback
