"""Feeds PyTorch: `Loader` stands where a DataLoader stood."""

import copy
import functools
import weakref
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from feedline.adapters import to_torch
from feedline.adapters.lightning import Training
from feedline.adapters.loader_views import DatasetView, SamplerView
from feedline.arguments import whole
from feedline.dataset import Dataset
from feedline.dataset.service import take_rank
from feedline.epochs import Epochs, epochs_of
from feedline.insight.stats import Stats
from feedline.iterators.epoch import Epoch, Place
from feedline.iterators.iterator import Iterator
from feedline.iterators.moved import AHEAD, Moved
from feedline.launcher import (
    RankSpec,
    check_single_process,
    checked_rank,
    list_declared_ranks,
)
from feedline_core.checkpoints.state import Checkpoint
from feedline_core.errors import InvalidTypeError, RankError, UninitializedError
from feedline_core.graph import Blob, Node, node_of, rewritten
from feedline_core.ops.remote import Distribute
from feedline_core.ranks import cut_for

__all__ = ["Loader"]


@dataclass
class _Loaded:
    """A state that the next iterator goes on from."""

    state: dict[str, Any]
    settings: int  # How often the dataset's epoch had been set.


@dataclass
class _Reading:
    """The epoch that was last begun."""

    moved: Moved
    left_at: int | None = None  # The dataset's `settings` when its iterator ended or was dropped.
    finished: bool = False


class Loader:
    """A dataset's elements as torch tensors. Each `for` over it is one epoch.

    On the CPU the tensors share the arrays' memory. For a CUDA device, batches are pinned and
    copied ahead, on a stream of their own.

    In one of several processes, either the loader or the dataset's `distribute` needs a rank.

    Args:
        ds: The dataset. With several ranks, each of its elements is a global batch.
        device: The device of the tensors. The default is the CPU.
        rank: This process's data-parallel rank. It gets its rows of each global batch.
        world_size: The number of ranks. With `rank=0, world_size=1`, it reads everything.

    Attributes:
        dataset: The dataset's public attributes. Its `len` is the samples of all ranks.
        device: The `torch.device`.

    Raises:
        RankError: The rank is missing, or differs from the one passed to `distribute`.
    """

    batch_sampler = None  # Lightning reads it from whatever has a `sampler`.

    def __init__(
        self,
        ds: Dataset,
        device: Any = None,
        *,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        if not isinstance(ds, Dataset):
            raise InvalidTypeError(
                f"Loader takes a Feedline Dataset; got {type(ds).__name__}. For a torch dataset, "
                "pass fl.Dataset.from_sequence(dataset).batch(batch_size)."
            )
        declared_ranks = set(filter(None, list_declared_ranks(node_of(ds))))
        self._dataset = self._given_dataset = ds
        self._rank_arguments: dict[str, Any] = {"rank": rank, "world_size": world_size}
        self._has_rank = rank is not None or bool(declared_ranks)
        if rank is not None or world_size is not None:
            self._dataset = _cut_dataset(ds, checked_rank(rank, world_size), declared_ranks)
        self._check_has_rank()
        self.dataset = DatasetView(self._dataset)
        self.device = to_torch.checked_device("cpu" if device is None else device)
        self._epochs = epochs_of(ds)
        self._loaded: _Loaded | None = None
        self._reading: _Reading | None = None
        self._training: Training | None = None
        self._extra_epochs = 0  # Those that Lightning has counted, but not read.
        # The place before each of the last batches, and Lightning's step that uses the batch.
        self._recent: deque[tuple[float, Place]] = deque(maxlen=2)

    def __len__(self) -> int:
        """Returns the number of steps."""
        return len(self._dataset)

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"<Loader of {self._dataset!r} on {self.device}>"

    def __reduce__(self) -> tuple[Any, ...]:
        build = functools.partial(type(self), **self._rank_arguments)
        return build, (self._given_dataset, self.device)

    @property
    def sampler(self) -> SamplerView:
        """Has the loader's `set_epoch`. Its `len` is this rank's samples."""
        return SamplerView(self._dataset, self.set_epoch)

    def set_epoch(self, epoch: int) -> None:
        """Chooses the next iterator's epoch. A state loaded for that same epoch still holds."""
        self._dataset.set_epoch(max(whole(epoch, "epoch", 0) - self._extra_epochs, 0))

    def __iter__(self) -> Batches:
        """The epoch begins at the first `next`: trainers make iterators that they never read."""
        self._check_has_rank()
        self._training = training = Training.calling()
        if self._reading and self._reading.left_at is not None:
            self._reading.left_at = -1  # The state is no longer its own.
        if training is None or training.setting_up:
            self._extra_epochs = 0
            self._recent.clear()
        if training and training.setting_up and not self._loaded:
            self.set_epoch(training.epoch)
        return Batches(self)

    def _check_has_rank(self) -> None:
        # Each epoch checks again: trainers initialize their process group after loaders are built.
        if not self._has_rank:
            check_single_process()

    def stats(self) -> Stats:
        """Those of the epoch that was last begun."""
        if self._reading is None:
            raise UninitializedError("The loader has no stats before an epoch's first batch.")
        return self._reading.moved.source.stats()

    def state_dict(self) -> dict[str, Any]:
        """An ordinary iterator's state. After an epoch's end, it is the next one's start."""
        if state := self._pending():
            return dict(state)
        for step, place in self._recent:
            if self._training and step > self._training.steps:
                return place.state_dict()
        reading, epoch = self._reading, self._epochs.upcoming
        if reading and reading.left_at in (None, self._epochs.settings):
            if not reading.finished:
                return reading.moved.place().state_dict()
            epoch = reading.moved.source.epoch + 1
        checkpoint = Checkpoint(epoch, stream_version=self._epochs.stream_version)
        return Place(Epoch(node_of(self._dataset), checkpoint), 0, ()).state_dict()

    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> None:
        """The next iterator goes on from the state, unless another epoch is set before it."""
        with Iterator.resuming(self._dataset, state, strict) as checked:
            self._loaded = _Loaded(checked.state_dict(), self._epochs.settings)

    def _pending(self) -> dict[str, Any] | None:
        loaded, epochs = self._loaded, self._epochs
        if loaded and (
            loaded.settings == epochs.settings or loaded.state["epoch"] == epochs.upcoming
        ):
            return loaded.state
        return None

    def _resume_with(self, training: Training, state: dict[str, Any]) -> dict[str, Any] | None:
        """The loop's place decides between the rest of the state's epoch and the next one."""
        goes_on = training.is_mid_epoch or not state["position"]
        epoch = state["epoch"] + (not goes_on)
        self._extra_epochs = max(training.epoch - epoch, 0)
        self._dataset.set_epoch(epoch)
        return state if goes_on else None

    def _compare_in_process_ranks(self, epoch: int) -> None:
        graph, world_size = node_of(self._given_dataset), self._rank_arguments["world_size"]
        if (world_size or 1) == 1 or list_declared_ranks(graph):  # `distribute` compares its own.
            return
        from feedline.service.rank_store import compare_in_process_rank

        compare_in_process_rank(graph, RankSpec(**self._rank_arguments), epoch)

    def _begin(self) -> _Reading:
        move = to_torch.mover_to(self.device)
        if self._training and self._loaded:
            state = self._resume_with(self._training, self._loaded.state)
        else:
            state = self._pending()
        self._loaded = None
        source = Iterator.resuming(self._dataset, state) if state else Iterator(self._dataset)
        if self._reading is None:  # Later, the ranks' objects may hold what each has read.
            self._compare_in_process_ranks(source.epoch)
        self._reading = _Reading(Moved(source, move, 0 if self.device.type == "cpu" else AHEAD))
        return self._reading


class Batches:
    """One epoch of a `Loader`. After an element's error, `next` goes on with the following one."""

    def __init__(self, loader: Loader) -> None:
        self._loader, self._training = loader, loader._training
        self._reading: _Reading | None = None
        self._closed = False

    def begin(self) -> _Reading:
        if self._closed:
            raise StopIteration
        self._reading = reading = self._loader._begin()
        # The loader keeps the reading for its state, so it has to be told when this is dropped.
        self._leave = weakref.finalize(self, _leave, reading, self._loader._epochs)
        return reading

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        reading = self._reading or self.begin()
        before = self._training and (self._training.step_of_next_batch(), reading.moved.place())
        try:
            batch = reading.moved.next()
        except StopIteration:
            reading.finished |= reading.left_at is None
            self._leave()
            raise
        if before:
            self._loader._recent.append(before)
        return batch

    def close(self) -> None:
        self._closed = True
        if self._reading:
            self._leave()


def _cut_dataset(ds: Dataset, rank_spec: RankSpec, declared_ranks: set[RankSpec]) -> Dataset:
    """Returns the rank's rows of `ds`, which is on the same epoch as `ds` at all times."""
    if conflicts := declared_ranks - {rank_spec}:
        declared = min(conflicts)
        raise RankError(
            f"Loader got rank={rank_spec.rank} and world_size={rank_spec.world_size}, but its "
            f"dataset was distributed with rank={declared.rank} and "
            f"world_size={declared.world_size}. Pass them to only one of the two."
        )
    if declared_ranks:
        return ds

    def declare(node: Node) -> Node:
        if not isinstance(node.op, Distribute):
            return node
        remote: Any = copy.copy(node.op.open.value)
        job = remote.rank.run if remote.rank else None
        take_rank(remote, node.inputs[0], job, *rank_spec)
        return Node(Distribute(Blob(remote)), node.inputs)

    own_rows = type(ds)(cut_for(rewritten(node_of(ds), declare), *rank_spec))
    own_rows._epochs = epochs_of(ds)
    return own_rows


def _leave(reading: _Reading, epochs: Epochs) -> None:
    reading.left_at = epochs.settings
    reading.moved.close()
