"""The folder that `feedline secrets` writes. Every member of a cluster gets a copy."""

import datetime
import os
import ssl
from pathlib import Path
from typing import NamedTuple

from feedline_core.errors import AuthenticationError, InvalidArgumentError

VARIABLE = "FEEDLINE_SECRETS"
TOKEN = "token"
# Workers have arbitrary addresses, so what is verified is membership of the cluster.
SERVER_NAME = "feedline.invalid"

_TLS_FILES = ("ca.pem", "server.pem", "server.key")
_VALIDITY = datetime.timedelta(days=3653)
_CLOCK_SKEW = datetime.timedelta(days=1)


class TlsFiles(NamedTuple):
    authority: bytes
    certificate: bytes
    key: bytes

    def __repr__(self) -> str:
        return "TlsFiles(...)"


def chosen_folder() -> Path | None:
    return Path(os.path.expanduser(name)) if (name := os.environ.get(VARIABLE)) else None


def read_tls(folder: Path) -> TlsFiles:
    authority, certificate, key = paths = [folder / name for name in _TLS_FILES]
    try:
        files = TlsFiles(*(path.read_bytes() for path in paths))
        # gRPC would report a damaged file as a port in use, or as a dead peer.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_verify_locations(authority)
        context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise AuthenticationError(
            f"The TLS files in {folder} cannot be used ({error}). Set {VARIABLE} to a whole copy "
            "of the folder that `feedline secrets` wrote."
        ) from None
    return files


def write_secrets(folder: Path, token: str) -> None:
    contents = {TOKEN: token.encode(), **dict(zip(_TLS_FILES, _new_tls(), strict=True))}
    if taken := [name for name in contents if os.path.lexists(folder / name)]:
        raise InvalidArgumentError(
            f"{folder} already holds {', '.join(taken)}, which a cluster may be using. Choose "
            "another folder."
        )
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name, data in contents.items():
            with open(folder / name, "xb", opener=lambda at, how: os.open(at, how, 0o600)) as file:
                file.write(data)
    except OSError as error:
        raise InvalidArgumentError(f"Cannot write secrets to {folder}: {error}.") from None


def _new_tls() -> TlsFiles:
    """The authority's key is thrown away, so that nobody can sign a second certificate."""
    # It is slow to import, and only this command needs it.
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    signer, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    issuer, subject = map(x509.Name.from_rfc4514_string, ("CN=Feedline CA", f"CN={SERVER_NAME}"))
    now, pem = datetime.datetime.now(datetime.UTC), serialization.Encoding.PEM

    def signed(
        name: x509.Name, own: ec.EllipticCurvePrivateKey, *extensions: x509.ExtensionType
    ) -> bytes:
        builder = x509.CertificateBuilder(
            issuer, name, own.public_key(), x509.random_serial_number(),
            now - _CLOCK_SKEW, now + _VALIDITY,
        )  # fmt: skip
        for extension in extensions:
            builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints))
        return builder.sign(signer, hashes.SHA256()).public_bytes(pem)

    names = x509.SubjectAlternativeName([x509.DNSName(SERVER_NAME)])
    return TlsFiles(
        signed(issuer, signer, x509.BasicConstraints(ca=True, path_length=0)),
        signed(subject, key, x509.BasicConstraints(ca=False, path_length=None), names),
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()),
    )
