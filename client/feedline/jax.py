"""Feeds JAX: one sharded array for each leaf of each step."""

from collections.abc import Mapping
from typing import Any, Self

from feedline.adapters import to_jax
from feedline.arguments import dataset_node
from feedline.epochs import WithEpochs
from feedline.insight.stats import Stats
from feedline.iterators.iterator import Iterator
from feedline.iterators.moved import AHEAD, Moved
from feedline_core.nest import leaves

__all__ = ["ShardedIterator", "iterator"]


def iterator(ds: WithEpochs, sharding: Any) -> ShardedIterator:
    """The next epoch of `ds`, with its numbers as arrays of this sharding.

    `sharding` may also be a device, or a nest that says which part of an element gets which. If it
    spans processes, each of them reads either its rank's rows or the whole batch.
    """
    return ShardedIterator(ds, sharding)


class ShardedIterator:
    """Like `fl.Iterator`. Closing it or dropping it frees all that it holds."""

    def __init__(self, ds: WithEpochs, sharding: Any) -> None:
        graph, sharding = dataset_node(ds, "ds"), to_jax.checked_sharding(sharding)
        self._dataset, self._move = ds, to_jax.mover_to(sharding, graph)
        platforms = {device.platform for _, each in leaves(sharding) for device in each.device_set}
        # On the CPU there is no copy to hide, and a thread would only cost time.
        self._ahead = 0 if platforms == {"cpu"} else AHEAD
        self._moved = Moved(Iterator(ds), self._move, self._ahead)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        return self._moved.next()

    @property
    def epoch(self) -> int:
        return self._moved.source.epoch

    @property
    def position(self) -> int:
        return self._moved.place().position

    def stats(self) -> Stats:
        return self._moved.source.stats()

    def state_dict(self) -> dict[str, Any]:
        """An ordinary iterator's state. What has only been moved ahead is not consumed."""
        return self._moved.place().state_dict()

    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> None:
        source = Iterator.resuming(self._dataset, state, strict)
        self.close()
        self._moved = Moved(source, self._move, self._ahead)

    def close(self) -> None:
        self._moved.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()
