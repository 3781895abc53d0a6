"""The token. Whoever has it can run code on the workers."""

import contextlib
import hashlib
import hmac
import os
import secrets
import tempfile
from pathlib import Path

from feedline_core.errors import AuthenticationError
from feedline_wire import secrets_folder

VARIABLE = "FEEDLINE_TOKEN"


def token_file() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "feedline", "token")


def find_token() -> str:
    """The token of the environment, the secrets folder or the private file, or else ""."""
    found = os.fsencode(os.environ.get(VARIABLE, "")).strip()
    if not found and (folder := secrets_folder.chosen_folder()):
        found = _read(folder / secrets_folder.TOKEN)
    # An encoding error would quote it.
    return (found or _read(token_file())).decode(errors="backslashreplace")


def _read(file: Path) -> bytes:
    try:
        return file.read_bytes().strip()
    except OSError:
        return b""


def new_token() -> str:
    return secrets.token_urlsafe(32)


def ensure_token() -> str:
    """The token, which the first dispatcher to need one creates."""
    if token := find_token():
        return token
    file = token_file()
    try:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # A link appears whole or not at all, so dispatchers that start together agree.
        with tempfile.NamedTemporaryFile("w", dir=file.parent) as draft:
            draft.write(new_token())
            draft.flush()
            with contextlib.suppress(FileExistsError):
                os.link(draft.name, file)
    except OSError as error:
        raise AuthenticationError(f"Could not create {file}: {error}. Set {VARIABLE}.") from None
    if not (token := find_token()):
        raise AuthenticationError(f"{file} is empty or unreadable. Delete it, or set {VARIABLE}.")
    return token


def matches(offered: str, token: str) -> bool:
    """It compares digests, so that its time does not even tell whether the lengths agree."""
    theirs, ours = (hashlib.sha256(each.encode()).digest() for each in (offered, token))
    return hmac.compare_digest(theirs, ours) and bool(token)


def refusal(address: str) -> AuthenticationError:
    return AuthenticationError(
        f"{address} refused the token. Set {VARIABLE} to the dispatcher's token: its own "
        f"{VARIABLE}, or else the contents of ~/.config/feedline/token on its host. With TLS, "
        f"set {secrets_folder.VARIABLE} to the cluster's folder and leave {VARIABLE} unset."
    )
