"""Ops that choose and reorder elements."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np

from feedline.arguments import seed_of, whole
from feedline.dataset.base import Base
from feedline.disjoint_ranges import register_range
from feedline.reading import sized
from feedline_core.errors import InvalidArgumentError, InvalidTypeError
from feedline_core.graph import INFINITE, Blob, Node, rewritten
from feedline_core.ops.kinds import Elementwise
from feedline_core.ops.ordering import Enumerate, Repeat, Stride, Take
from feedline_core.ops.remote import Registered
from feedline_core.ops.shuffle import DEFAULT_RUN, Shuffle
from feedline_core.ops.splitting import Share
from feedline_core.run.memo import LocalShelf
from feedline_core.split_planning import is_split_replanned


class Ordering(Base):
    def shuffle(
        self, buffer_size: int | None = None, seed: int | None = None,
        reshuffle_each_iteration: bool | None = True, *, local: bool = False,
        name: str | None = None,
    ) -> Self:  # fmt: skip
        """The best shuffle available: an exact permutation where the length is known.

        Otherwise it permutes the files or inputs beneath it, reads 16 at once, and permutes runs
        of `buffer_size`. `local=True` permutes runs only.
        """
        _reject_bool(
            buffer_size,
            name="shuffle's buffer_size",
            remedy="Write ds.shuffle(), or `ds.shuffle() if enabled else ds`.",
        )
        # tf.data's idiom for a full shuffle passes the cardinality, which may be UNKNOWN.
        unsized = buffer_size is None or buffer_size == self._node.cardinality < 0
        run = DEFAULT_RUN if unsized else whole(buffer_size, "buffer_size", 1)
        reshuffle = reshuffle_each_iteration is None or bool(reshuffle_each_iteration)
        return self._then(Shuffle(run, seed_of(seed), reshuffle, bool(local) or run == 1))

    def repeat(self, count: int | None = None, name: str | None = None) -> Self:
        """`count` passes, each with its own order and random numbers. By default, for ever."""
        _reject_bool(
            count,
            name="repeat's count",
            remedy="Write ds.repeat(), or `ds.repeat() if enabled else ds`.",
        )
        return self._then(
            Repeat(INFINITE if count is None else max(whole(count, "count"), INFINITE))
        )

    def take(self, count: int, name: str | None = None) -> Self:
        """The first `count` elements. A negative count takes all.

        Raises:
            InvalidArgumentError: With an earlier `skip`, it splits a dataset whose order can
                differ between reads. Use `random_split` for that.
        """
        _reject_bool(count, name="take's count", remedy="Pass a number of elements.")
        count = whole(count, "count")
        return self._select_range(Take(count)) if count >= 0 else self._of(self._node)

    def skip(self, count: int, name: str | None = None) -> Self:
        """All but the first `count` elements. A negative count skips all.

        Raises:
            InvalidArgumentError: With an earlier `take`, it splits a dataset whose order can
                differ between reads. Use `random_split` for that.
        """
        _reject_bool(count, name="skip's count", remedy="Pass a number of elements.")
        count = whole(count, "count")
        return self._select_range(Stride(count, 1, "skip") if count >= 0 else Take(0))

    def _select_range(self, op: Take | Stride) -> Self:
        dataset = self._then(op)
        register_range(dataset._node)
        return dataset

    def shard(self, num_shards: int, index: int, name: str | None = None) -> Self:
        """Every `num_shards`-th element, from `index` on."""
        _reject_bool(num_shards, name="num_shards", remedy="Pass the number of shards.")
        shards, index = whole(num_shards, "num_shards", 1), whole(index, "index", 0)
        if index >= shards:
            raise InvalidArgumentError(f"index must be below num_shards={shards}; got {index}.")
        return self._then(Stride(index, shards, "shard"))

    def enumerate(self, start: int = 0, name: str | None = None) -> Self:
        return self._then(Enumerate(whole(start, "start")))

    def random_split(self, fractions: Sequence[float], seed: int = 0) -> list[Self]:
        """Disjoint datasets that together hold every element, the same ones in each epoch.

        An element that `ignore_errors` skips in one read moves no other element to another part.
        Where an error would do so, it ends the stream with `NondeterminismError`.

        Args:
            fractions: Each part's fraction of the elements. They add up to 1.
            seed: Selects the members. `with_seed` does not affect it.

        Returns:
            One dataset for each fraction.
        """
        shares = np.array(fractions)
        numbers = shares.ndim == 1 and shares.dtype.kind in "iuf"
        if not (numbers and (shares >= 0).all() and abs(shares.sum() - 1) < 1e-6):
            raise InvalidArgumentError(
                f"fractions must add up to 1, none below 0; got {fractions}."
            )
        edges = [0.0, *np.minimum(np.cumsum(shares[:-1], dtype=float), 1).tolist(), 1.0]
        node = sized(self._node)
        return [self._of(_share_of(node, *part, seed_of(seed) or 0)) for part in pairwise(edges)]


def _reject_bool(value: Any, *, name: str, remedy: str) -> None:
    """A bool would pass as 0 or 1."""
    if isinstance(value, bool) or str(getattr(value, "dtype", "")).endswith("bool"):
        raise InvalidTypeError(f"{name} must be an integer, not a bool; got {value!r}. {remedy}")


def _share_of(node: Node, low: float, high: float, seed: int) -> Node:
    needs_cache = node.length > 0 and is_split_replanned(node)
    # A registered graph cannot take a new cache, so this process holds that one.
    is_local = needs_cache and any(isinstance(source.op, Registered) for source in node.inputs)
    # The split freezes what is beneath it, so it goes beneath the shuffles and random maps.
    if isinstance(node.op, Shuffle | Elementwise) and not is_local:
        return node.over(_share_of(node.inputs[0], low, high, seed))
    if node.cardinality == INFINITE:
        raise InvalidArgumentError("An infinite dataset cannot be split. Split before repeat.")
    # Checkpoints store `run`, so it is computed as under stream version 1.
    length = rewritten(node, _remove_part_cache).length
    share = Share(
        low=low,
        high=high,
        run=length if length > 0 else DEFAULT_RUN,
        seed=seed,
        part_cache=Blob(LocalShelf()) if needs_cache else None,
    )
    return Node(share, (node,))


def _remove_part_cache(node: Node) -> Node:
    return node.op.apply_stream_version(node, 1) if isinstance(node.op, Share) else node
