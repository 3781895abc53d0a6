"""A `Loader`'s `dataset` and `sampler`. As in torch, their lengths count samples, not batches."""

from collections.abc import Callable, Iterator
from typing import Any
from weakref import WeakKeyDictionary

from feedline.dataset import Dataset
from feedline.reading import sized
from feedline_core.errors import InvalidTypeError
from feedline_core.graph import Node, node_of
from feedline_core.sample_counts import count_samples, is_batched

# Training loops ask for the length at every step.
_sample_counts: WeakKeyDictionary[Node, dict[bool, int]] = WeakKeyDictionary()


def _get_sample_count(dataset: Dataset, *, own_rank_only: bool) -> int:
    counts = _sample_counts.setdefault(graph := node_of(dataset), {})
    if own_rank_only not in counts:
        counts[own_rank_only] = count_samples(sized(graph), own_rank_only=own_rank_only)
    return counts[own_rank_only]


class DatasetView:
    """A loader's dataset. It has the `Dataset`'s public attributes, but `len` counts samples."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset

    def __len__(self) -> int:
        """Returns the samples of all ranks, with those that `drop_remainder` drops."""
        return _get_sample_count(self._dataset, own_rank_only=False)

    def __bool__(self) -> bool:
        return True

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._dataset, name)

    def __iter__(self) -> Iterator[Any]:
        self._check_unbatched()
        return iter(self._dataset)

    def __getitem__(self, index: int) -> Any:
        self._check_unbatched()
        return self._dataset[index]

    def __repr__(self) -> str:
        return f"<Samples of {self._dataset!r}>"

    def _check_unbatched(self) -> None:
        if is_batched(node_of(self._dataset)):
            raise InvalidTypeError(
                "loader.dataset counts samples, but its elements are batches. For samples, read "
                "the Dataset from before its batch op; for batches, iterate over the loader."
            )


class SamplerView:
    """A loader's sampler: what trainers use of a `DistributedSampler`.

    Attributes:
        set_epoch: The loader's own.
    """

    def __init__(self, dataset: Dataset, set_epoch: Callable[[int], None]) -> None:
        self._dataset = dataset
        self.set_epoch = set_epoch

    def __len__(self) -> int:
        """Returns this rank's samples, with its share of those that `drop_remainder` drops."""
        return _get_sample_count(self._dataset, own_rank_only=True)

    def __bool__(self) -> bool:
        return True
