"""An element whose copy to a device has begun."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class InFlight:
    element: Any
    receive: Callable[[], None]  # Orders the calling thread's work on the device after the copy.


def received(moved: Any) -> Any:
    """What a mover returned, ready for use by the thread that calls this."""
    if type(moved) is not InFlight:
        return moved
    moved.receive()
    return moved.element
