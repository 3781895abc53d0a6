"""Elements as torch tensors, on the CPU or on another device.

A copy to a CUDA device involves three buffers, and none is used again while it is needed:

- Feedline's, which is pooled. It is read only by a synchronous copy into pinned memory.
- The pinned one. Torch's host allocator holds it until the copy from it has ended.
- The device's. It belongs to the copy stream, so `record_stream` names the stream that reads it.
"""

import functools
from collections.abc import Callable
from typing import Any

from feedline.adapters.numbers import Mover, on_numbers
from feedline.iterators.flight import InFlight
from feedline_core.arrays import Array
from feedline_core.errors import InvalidArgumentError, InvalidTypeError
from feedline_core.extras import require
from feedline_core.torch_tensors import convert_to_torch

torch = require("torch", "torch")


def checked_device(device: Any) -> Any:
    if isinstance(device, bool) or not isinstance(device, str | int | torch.device):
        raise InvalidTypeError(f'A torch device is needed, such as "cuda:0"; got {device!r}.')
    try:
        device = torch.device(device)
    except RuntimeError as error:
        raise InvalidArgumentError(f"{device!r} is not a device: {error}") from None
    if device.type == "cuda" and (device.index or 0) >= (count := torch.cuda.device_count()):
        raise InvalidArgumentError(f"There is no device {device}: torch sees {count} CUDA devices.")
    return device


def mover_to(device: Any) -> Mover:
    """A bare "cuda" is the calling thread's current device, whichever thread does the moving."""
    if device.type == "cpu":
        return on_numbers(convert_to_torch, keep_tensor_classes=True)
    if device.type == "cuda":
        index = torch.cuda.current_device() if device.index is None else device.index
        return functools.partial(_send, _copy_stream(index))
    return on_numbers(lambda array: convert_to_torch(array).to(device), keep_tensor_classes=True)


@functools.cache
def _copy_stream(index: int) -> Any:
    """One for each device: the allocator keeps freed memory for the stream that had it."""
    return torch.cuda.Stream(index)


def _send(stream: Any, element: Any) -> InFlight:
    sent = []

    def copy(array: Array) -> Any:
        sent.append(convert_to_torch(array).pin_memory().to(stream.device, non_blocking=True))
        return sent[-1]

    with torch.cuda.stream(stream):
        moved = on_numbers(copy, keep_tensor_classes=True)(element)
        return InFlight(moved, _receiver(stream, sent))


def _receiver(stream: Any, tensors: list[Any]) -> Callable[[], None]:
    copied = stream.record_event()

    def receive() -> None:
        reader = torch.cuda.current_stream(stream.device)
        reader.wait_event(copied)
        for tensor in tensors:
            tensor.record_stream(reader)

    return receive
