"""Which connections use TLS, and what to say when the two ends disagree.

A Unix socket never does, and neither does a process that asked for plaintext. With secrets, every
other connection does. Without them, only loopback is allowed.
"""

import ipaddress
import os
import re
import socket
import ssl

from feedline_core.errors import AuthenticationError, InvalidArgumentError
from feedline_wire.secrets_folder import VARIABLE as SECRETS
from feedline_wire.secrets_folder import TlsFiles, chosen_folder, read_tls

PLAINTEXT = "FEEDLINE_PLAINTEXT"

_YES = ("1", "true", "t", "yes", "y", "on")  # As the command line reads a flag's variable.
_PROBE_SECONDS = 1
_HUNG_UP = re.compile(r"failed to connect.*(closed|reset by peer|broken pipe|HTTP/2)", re.I | re.S)


def check_address(address: str) -> str:
    found = re.fullmatch(r"unix(-abstract)?:.+|[^/\s]+:([0-9]{1,5})", str(address))
    if not isinstance(address, str) or not found or int(found[2] or 0) > 65535:
        raise InvalidArgumentError(f"An address looks like HOST:PORT; got {address!r}.")
    return address


def is_unix(address: str) -> bool:
    return address.startswith(("unix:", "unix-abstract:"))


def is_loopback(address: str) -> bool:
    """By its spelling alone: a name could resolve to another host the next time."""
    found = re.fullmatch(r"(?:localhost|([0-9.]+)|\[([0-9a-fA-F:]+)\]):[0-9]+", address)
    try:
        return bool(found and ipaddress.ip_address(found[1] or found[2] or "::1").is_loopback)
    except ValueError:
        return False


def wants_plaintext() -> bool:
    return os.environ.get(PLAINTEXT, "").strip().lower() in _YES


def tls_for(address: str) -> TlsFiles | None:
    """The files to serve or to reach `address` with, or `None` where plaintext is allowed."""
    if is_unix(address) or wants_plaintext():
        return None
    try:
        if folder := chosen_folder():
            return read_tls(folder)
    except AuthenticationError:
        # A LocalCluster works even where the variable names another machine's folder.
        if not is_loopback(address):
            raise
    if is_loopback(address):
        return None
    raise AuthenticationError(
        f"{address} is not a loopback address, so it needs TLS. Run `feedline secrets DIR` once, "
        f"copy DIR to every host, and set {SECRETS}=DIR (or pass --secrets). On a network that "
        f"you trust, set {PLAINTEXT}=1 (or pass --plaintext) instead."
    )


def mismatch(address: str, used_tls: bool, details: str) -> AuthenticationError | None:
    """Why a connection failed, if its ends differ in their TLS. `details` are gRPC's words."""
    if used_tls and "WRONG_VERSION_NUMBER" in details:
        return AuthenticationError(
            f"{address} does not use TLS, and this process does. Start that server with "
            f"--secrets, or set {PLAINTEXT}=1 here."
        )
    if used_tls and re.search("handshake failed.*certificate|verification check", details, re.I):
        return AuthenticationError(
            f"The TLS certificate of {address} is not from the secrets in {chosen_folder()}, or "
            "has expired. Give every host a copy of one folder, and check their clocks."
        )
    if not used_tls and _HUNG_UP.search(details) and not is_unix(address) and _has_tls(address):
        return AuthenticationError(
            f"{address} uses TLS, and this process does not. Set {SECRETS} to a whole copy of the "
            f"cluster's secrets folder, and leave {PLAINTEXT} unset."
        )
    return None


def _has_tls(address: str) -> bool:
    """A TLS server just hangs up on plaintext, as a dying one does. A handshake tells which."""
    host, _, port = address.rpartition(":")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_alpn_protocols(["h2"])
    try:
        with socket.create_connection((host.strip("[]"), int(port)), _PROBE_SECONDS) as plain:
            context.wrap_socket(plain, server_hostname="feedline").close()
    except OSError as error:
        # It trusts nobody, so a certificate is as far as it gets.
        return isinstance(error, ssl.SSLCertVerificationError)
    return True
