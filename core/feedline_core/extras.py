"""Optional dependencies, imported when they are first used."""

import importlib
from typing import Any

from feedline_core.errors import MissingExtraError


def require(module: str, extra: str) -> Any:
    """Imports `module`, or says how to install the extra that brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {module}, which could not be imported ({error}). "
            f'Install it with: pip install "feedline[{extra}]"'
        ) from error
