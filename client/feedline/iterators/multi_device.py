"""One stream for several devices, each with a prefetching generator of its own."""

import threading
import weakref
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

from feedline.arguments import whole
from feedline.epochs import WithEpochs
from feedline.insight.stats import Stats
from feedline.iterators.dealer import Abandoned, Dealer
from feedline.iterators.devices import mover_for
from feedline.iterators.epoch import Epoch
from feedline.iterators.flight import received
from feedline.iterators.iterator import Iterator, inserted
from feedline.iterators.moved import usable_ahead
from feedline.iterators.optional import Optional
from feedline_core.checkpoints.state import Checkpoint
from feedline_core.errors import (
    CheckpointError,
    FeedlineError,
    InvalidArgumentError,
    InvalidTypeError,
)
from feedline_core.graph import node_of
from feedline_core.ops.ordering import Stride
from feedline_core.places import Start


class MultiDeviceIterator:
    """Element `k` goes to device `k mod n`. Devices may be read from different threads."""

    def __init__(
        self, ds: WithEpochs, devices: Sequence[Any], prefetch_buffer_size: int = 1
    ) -> None:
        if not isinstance(ds, WithEpochs):
            raise InvalidTypeError(f"MultiDeviceIterator takes a Dataset; got {ds!r}.")
        if isinstance(devices, str) or not devices:
            raise InvalidArgumentError(f"devices must be a list of at least one; got {devices!r}.")
        self.devices = list(devices)
        self.incarnation_id = 0
        self._dataset = ds
        self._movers = list(map(mover_for, devices))
        self._ahead = whole(prefetch_buffer_size, "prefetch_buffer_size", 0)
        self._lock = threading.Lock()
        self._shared: dict[int, Iterator] = {}  # By device, once its handle has been asked for.
        self._deal(Iterator(ds))

    def _deal(self, source: Iterator, positions: Sequence[int] = ()) -> None:
        ahead = usable_ahead(node_of(self._dataset), self._ahead)
        with self._lock:
            if self.incarnation_id:
                self._dealer.close(stale=True)
                for share in self._shared.values():
                    assert share._cursor is not None
                    with suppress(FeedlineError):  # Its dispatcher is gone, and so is the handle.
                        share._cursor.revoke()
                self.close()
            self._dealer: Dealer = Dealer(source, self._movers, ahead, positions)
            self._release = weakref.finalize(self, self._dealer.close)
            self.incarnation_id += 1

    def initialize(self, ds: WithEpochs | None = None) -> None:
        """Starts the next epoch under a new id. The generators of older ids become stale."""
        if ds is not None and not isinstance(ds, WithEpochs):
            raise InvalidTypeError(f"initialize takes a Dataset; got {ds!r}.")
        self._dataset = self._dataset if ds is None else ds
        self._deal(Iterator(self._dataset))

    def generator(self, device: int) -> Generator:
        if not 0 <= whole(device, "device") < len(self.devices):
            raise InvalidArgumentError(
                f"device is from 0 to {len(self.devices) - 1}; got {device}."
            )
        with self._lock:
            return Generator(self, self._dealer, device, self.incarnation_id)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> list[Any]:
        """An element for each device. The last list is shorter if the elements run out."""
        if not self._shared:
            with suppress(Abandoned):
                return list(map(received, self._dealer.take(range(len(self.devices)))))
        found = [each.get_value() for each in self.get_next_as_optional() if each]
        if not found:
            raise StopIteration
        return found

    def get_next(self, device: int | None = None) -> Any:
        return next(self if device is None else self.generator(device))

    def get_next_as_optional(self) -> list[Optional]:
        return [self.generator(at).get_next_as_optional() for at in range(len(self.devices))]

    @property
    def element_spec(self) -> Any:
        return self._dealer.source.element_spec

    @property
    def epoch(self) -> int:
        return self._dealer.source.epoch

    @property
    def position(self) -> int:
        """The first position that has not been delivered."""
        return min(self._dealer.consumed()[1])

    def stats(self) -> Stats:
        return self._dealer.source.stats()

    def state_dict(self) -> dict[str, Any]:
        """Between steps, it is an ordinary iterator's state. Otherwise it needs as many devices."""
        if self._shared:
            raise CheckpointError("A device's generator shares its cursor through a handle.")
        place, positions = self._dealer.consumed()
        even = max(positions) < place.position + len(positions)
        return place.state_dict() if even else {"stream": place.state_dict(), "devices": positions}

    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> None:
        positions = state.get("devices", ()) if isinstance(state, Mapping) else ()
        if positions and len(positions) != len(self.devices):
            raise CheckpointError(
                f"The state was saved while {len(positions)} devices were at different steps, so "
                f"it needs {len(positions)} devices, not {len(self.devices)}."
            )
        source = Iterator.resuming(self._dataset, state["stream"] if positions else state, strict)
        self._deal(source, positions)

    def _handle_of(self, dealer: Dealer, device: int) -> str:
        with self._lock:
            if dealer.stale:
                dealer.take([device])
            if device not in self._shared:
                with dealer.abandoning(device):
                    self._shared[device] = _share_of(dealer, device)
            return self._shared[device].string_handle()

    def close(self) -> None:
        self._release()
        while self._shared:
            self._shared.popitem()[1].close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


def _share_of(dealer: Dealer, device: int) -> Iterator:
    """An iterator, with a handle, over what the device has yet to get."""
    lane, count = dealer.lanes[device], len(dealer.lanes)
    place, step = lane.last or dealer.start, lane.position // count
    known = place.checkpoint
    # A stride stores no anchor, so those of its last input are its own.
    anchored = known.start.anchored == lane.position - count
    start = replace(known.start, position=step, anchored=step - 1) if anchored else Start(step)
    graph = inserted(place.epoch.prepare_graph(), Stride(device, count, "shard"))
    share = Iterator()
    share._begin(Epoch(graph, Checkpoint(known.epoch, start, ended=known.ended)))
    share.string_handle()
    return share


class Generator:
    """One device's elements, for one incarnation. The loss of a worker does not end that."""

    def __init__(
        self, owner: MultiDeviceIterator, dealer: Dealer, device: int, incarnation_id: int
    ) -> None:
        self.incarnation_id = incarnation_id
        self._owner, self._dealer, self._device = owner, dealer, device

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        dealer = self._dealer
        while True:
            shared = self._owner._shared.get(self._device)
            if shared is not None and not dealer.stale:
                try:
                    return received(dealer.lanes[self._device].move(next(shared)))
                except StopIteration:
                    if not dealer.stale:
                        raise
            with suppress(Abandoned):
                return received(dealer.take([self._device])[0])

    def get_next_as_optional(self) -> Optional:
        return Optional.next_of(self)

    def string_handle(self) -> str:
        """From here on, this generator shares its device's elements with the handle's holders."""
        return self._owner._handle_of(self._dealer, self._device)
