"""Deals one incarnation's elements out to devices: element `k` to device `k mod n`."""

import contextvars
import logging
import threading
from collections import deque
from collections.abc import Iterator as PythonIterator
from collections.abc import Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from feedline.iterators.devices import Mover
from feedline.iterators.epoch import Place
from feedline.iterators.iterator import Iterator
from feedline_core.errors import StaleIncarnationError
from feedline_core.nest import leaves
from feedline_core.randomness.watch import this_thread
from feedline_core.resources import default_memory

# What may wait for devices that lag. Past it, those that lead wait too.
_BUFFER_BYTES = 256 << 20
_LEAST_CHARGE = 4 << 10
_NOTICE_SECONDS = 10

log = logging.getLogger("feedline")


class Abandoned(Exception):
    """The device reads elsewhere now."""


@dataclass
class _Item:
    value: Any
    error: BaseException | None
    after: Place
    nbytes: int = 0
    final: bool = False  # The end, or an error that nothing can follow.


class _Lane:
    def __init__(self, move: Mover, position: int) -> None:
        self.move = move
        self.position = position  # Of the next element that its consumer gets.
        self.waiting: deque[_Item] = deque()
        self.ready: deque[_Item] = deque()
        self.last: Place | None = None  # After the last element that it delivered.
        self.filling = self.abandoned = False


class Dealer:
    """Its threads refer only to it, so that dropping its iterator can close it."""

    def __init__(
        self, source: Iterator, movers: Sequence[Mover], ahead: int, positions: Sequence[int] = ()
    ) -> None:
        """`ahead` elements are moved to each device in the background."""
        self.source, self.start = source, source._place()
        first, count = self.start.position, len(movers)
        positions = positions or [first + (device - first) % count for device in range(count)]
        self.lanes = list(map(_Lane, movers, positions, strict=True))
        self.stale = False
        self._finish = source._defer_end()
        self._ahead = ahead
        self._changed = threading.Condition()
        self._pulling = self._closed = self._started = False
        self._end: _Item | None = None
        self._room = min(_BUFFER_BYTES, default_memory() // 8)

    def take(self, devices: Sequence[int]) -> list[Any]:
        """The next element of each that has one. An error takes nothing from the others."""
        lanes = [self.lanes[device] for device in devices]
        with self._changed:
            if self._ahead and not self._started:
                self._started = True
                for lane in self.lanes:
                    name = "feedline-device"
                    context = contextvars.copy_context()  # It holds `numpy.seterr`'s settings.
                    threading.Thread(
                        target=self._run, args=(lane,), name=name, daemon=True, context=context
                    ).start()
            while not self._closed and (empty := [each for each in lanes if not each.ready]):
                if any(lane.abandoned for lane in lanes):
                    raise Abandoned
                if self._ahead or not any(map(self._fill, empty)):
                    self._wait(empty[0])
            if self.stale:
                raise StaleIncarnationError(
                    "This generator is from before its iterator's last initialize(). Get a new "
                    "one with generator(i)."
                )
            if self._closed:
                raise StopIteration
            failed = next((lane for lane in lanes if lane.ready[0].error), None)
            if failed and failed.ready[0].final:  # A short step would pass for the last one.
                raise failed.ready[0].error or StopIteration
            lanes = [failed] if failed else [lane for lane in lanes if not lane.ready[0].final]
            if not (items := [self._deliver(lane) for lane in lanes]):
                self._finish()
                raise StopIteration
        if items[0].error:
            raise items[0].error
        return [item.value for item in items]

    def _deliver(self, lane: _Lane) -> _Item:
        item = lane.ready.popleft()
        lane.position, lane.last = lane.position + len(self.lanes), item.after
        self._changed.notify_all()
        return item

    def _wait(self, lane: _Lane) -> None:
        if not self._changed.wait(_NOTICE_SECONDS) and self._room <= 0:
            behind = min(range(len(self.lanes)), key=lambda at: self.lanes[at].position)
            log.warning(
                "Device %d is waiting for device %d, whose unread elements fill the buffer.",
                self.lanes.index(lane), behind,
            )  # fmt: skip

    def _run(self, lane: _Lane) -> None:
        this_thread.in_background = True
        with self._changed:
            while not (self._closed or lane.abandoned or (lane.ready and lane.ready[-1].final)):
                if len(lane.ready) >= self._ahead or not self._fill(lane):
                    self._changed.wait()

    def _fill(self, lane: _Lane) -> bool:
        """Does one piece of work towards the lane's next element, unless it has to wait."""
        if lane.filling:
            return False
        if lane.waiting:
            self._move(lane)
        elif self._end:
            lane.ready.append(self._end)
        elif self._pulling or not self._may_pull():
            return False
        else:
            self._pull()
        self._changed.notify_all()
        return True

    def _may_pull(self) -> bool:
        # One step must always fit, however large its elements are.
        return self._room > 0 or not self.lanes[self.source.position % len(self.lanes)].waiting

    def _move(self, lane: _Lane) -> None:
        item, lane.filling = lane.waiting[0], True
        self._changed.release()
        try:
            item.value = None if item.error else lane.move(item.value)
        except Exception as error:
            item.error = error
        finally:
            self._changed.acquire()
            lane.filling = False
        if lane.waiting:
            self._room += item.nbytes
            lane.ready.append(lane.waiting.popleft())

    def _pull(self) -> None:
        source, position, self._pulling = self.source, self.source.position, True
        value = error = None
        self._changed.release()
        try:
            value = next(source)
        except Exception as caught:
            error = caught
        finally:
            self._changed.acquire()
            self._pulling = False
        nbytes = sum(getattr(leaf, "nbytes", 0) for _, leaf in leaves(value)) + _LEAST_CHARGE
        lane = self.lanes[position % len(self.lanes)]
        if self._closed:
            source.close()
        elif source.position == position:
            failure = None if isinstance(error, StopIteration) else error
            self._end = _Item(None, failure, self.start, final=True)
        elif position >= lane.position and not lane.abandoned:
            lane.waiting.append(_Item(value, error, source._place(), nbytes))
            self._room -= nbytes

    @contextmanager
    def abandoning(self, device: int) -> PythonIterator[None]:
        """Nothing is delivered during the block, and after it the device reads elsewhere."""
        with self._changed:
            yield
            lane = self.lanes[device]
            lane.abandoned = True
            self._room += sum(item.nbytes for item in lane.waiting)
            lane.waiting.clear()
            lane.ready.clear()
            self._changed.notify_all()

    def consumed(self) -> tuple[Place, list[int]]:
        """A place before which all has been delivered, and each device's next position."""
        with self._changed:
            positions = [lane.position for lane in self.lanes]
            places = [self.start, *(lane.last for lane in self.lanes if lane.last)]
        reached = (place for place in places if place.position <= min(positions))
        return max(reached, key=lambda place: place.position), positions

    def close(self, *, stale: bool = False) -> None:
        with self._changed:
            self._closed, self.stale = True, self.stale or stale
            for lane in self.lanes:
                lane.waiting.clear()
                lane.ready.clear()
            self._changed.notify_all()
            if not self._pulling:
                self.source.close()
