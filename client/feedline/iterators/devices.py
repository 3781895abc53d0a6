"""Chooses how an element moves to a device."""

import sys
from typing import Any

from feedline.adapters.numbers import Mover
from feedline_core.errors import InvalidArgumentError

__all__ = ["Mover", "mover_for"]


def mover_for(device: Any) -> Mover:
    """What it returns has to pass through `received` in the thread that uses it."""
    if isinstance(device, str) and device.partition(":")[0] == "cpu":
        return lambda element: element
    torch, jax = sys.modules.get("torch"), sys.modules.get("jax")
    if isinstance(device, str) or (torch and isinstance(device, torch.device)):
        from feedline.adapters import to_torch

        return to_torch.mover_to(to_torch.checked_device(device))
    if jax and isinstance(device, jax.Device):
        from feedline.adapters import to_jax

        return to_jax.mover_to(device)
    if callable(device):
        return device  # type: ignore[no-any-return]
    raise InvalidArgumentError(
        f'A device is "cpu", a torch or JAX device, or a function; got {device!r}.'
    )
