"""Which epoch a dataset is on."""

import sys
import weakref
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from feedline_core.graph import Node, Pipeline
from feedline_core.stream_version import STREAM_VERSION

_MAX_DISTRIBUTE_CALLS = 4096  # For one dataset.


class Epochs:
    stream_version = STREAM_VERSION  # For a dataset that an earlier release pickled.

    def __init__(self, chosen: int | None = None) -> None:
        self.chosen = chosen  # The last that the user set.
        self.current = self._upcoming = chosen or 0
        self.settings = 0  # An iterator from before the last setting has no say.
        self.stream_version = STREAM_VERSION  # A loaded state's holds for the later epochs too.

    def choose(self, epoch: int) -> None:
        self.chosen = self.current = self._upcoming = epoch
        self.settings += 1
        _distribute_calls.pop(self, None)
        self._publish()

    @property
    def upcoming(self) -> int:
        return self._upcoming

    def start(self) -> int:
        self.current = self._upcoming
        # Frameworks peek at a first batch, which must not use up an epoch that the user chose.
        if self.chosen is None:
            self._upcoming += 1
        self._publish()
        return self.current

    @property
    def is_at_default_start(self) -> bool:
        """Whether the current epoch is 0 without having been set or resumed."""
        return self.current == 0 and self.chosen is None and self.settings == 0

    def resume(self, epoch: int, *, stream_version: int) -> None:
        """Leaves things as they were when that epoch had been started."""
        self._upcoming = epoch
        self.stream_version = stream_version
        self.settings += 1
        self.start()

    def finished(self, epoch: int, settings: int) -> None:
        if (self._upcoming, self.settings) == (epoch, settings):
            self._upcoming += 1
            self._publish()

    def _publish(self) -> None:
        if shared_start := _shared_starts.get(self):
            counter = shared_start.counter
            counter.upcoming, counter.stream_version = self._upcoming, self.stream_version


@dataclass
class _SharedCounter:
    """Where the next result of a repeated `distribute` call starts."""

    upcoming: int
    stream_version: int
    # The latest result, and the datasets that add ops to it.
    readers: weakref.WeakSet[Epochs] = field(default_factory=weakref.WeakSet)


class _SharedStart(NamedTuple):
    counter: _SharedCounter
    epoch: int
    stream_version: int


# These are apart from `Epochs`, so that a dataset is pickled without them.
_shared_starts: weakref.WeakKeyDictionary[Epochs, _SharedStart] = weakref.WeakKeyDictionary()
# For each dataset, by the arguments of `distribute` and then by call site.
_distribute_calls: weakref.WeakKeyDictionary[
    Epochs, dict[Hashable, dict[Hashable, _SharedCounter]]
] = weakref.WeakKeyDictionary()


def continue_epochs(source: Epochs, result: Epochs, *, arguments: Hashable) -> None:
    """Starts the result of a `distribute` call where that of a repeated call has stopped.

    A call repeats an earlier one with equal arguments if it comes from the same call site, or if
    the earlier result and its iterators have been dropped. Each result then counts for itself.

    Args:
        source: The epochs of the dataset that `distribute` was called on.
        result: The epochs of the dataset that it returns.
        arguments: The arguments that tell one reader of the dataset from another.
    """
    calls = _distribute_calls.setdefault(source, {})
    if len(calls) >= _MAX_DISTRIBUTE_CALLS and arguments not in calls:
        del calls[next(iter(calls))]
    counters, call_site = calls.setdefault(arguments, {}), _get_call_site()
    dropped = (counter for counter in reversed(counters.values()) if not counter.readers)
    counter = counters.get(call_site) or next(dropped, None)
    if counter is None:
        counter = _SharedCounter(result.upcoming, result.stream_version)
    counter.readers.clear()
    counters[call_site] = counter
    _start_at(result, _SharedStart(counter, counter.upcoming, counter.stream_version))


def inherit_epochs(source: Epochs, result: Epochs) -> None:
    """Lets a dataset that adds an op to the result of `distribute` count in that result's place."""
    if source.settings == 0 and (shared_start := _shared_starts.get(source)):
        _start_at(result, shared_start)


def _start_at(epochs: Epochs, shared_start: _SharedStart) -> None:
    epochs.current = epochs._upcoming = shared_start.epoch
    epochs.stream_version = shared_start.stream_version
    shared_start.counter.readers.add(epochs)
    _shared_starts[epochs] = shared_start


def _get_call_site() -> Hashable:
    """Returns the innermost call from outside this package."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("feedline."):
        frame = frame.f_back
    return frame.f_code, frame.f_lasti


class WithEpochs(Pipeline):
    """The part of a dataset that its iterators know."""

    def __init__(self, node: Node, epoch: int | None = None) -> None:
        super().__init__(node)
        self._epochs = Epochs(epoch)


def epochs_of(dataset: WithEpochs) -> Epochs:
    return dataset._epochs
