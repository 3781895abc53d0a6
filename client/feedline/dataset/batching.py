"""Ops that join elements into batches, and take batches apart."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from feedline.arguments import whole
from feedline.dataset.functions import Functions
from feedline.specs import stated_spec
from feedline_core.errors import InvalidArgumentError
from feedline_core.graph import Blob
from feedline_core.nest import leaves, map_leaves
from feedline_core.ops.batching import Batch, CyclicBatch, Group, MaskedBatch, RaggedBatch
from feedline_core.ops.unbatching import SplitBatch, Unbatch
from feedline_core.ops.windows import SlidingBatch, Window
from feedline_core.specs import RaggedTensorSpec, static_rows


class Batching(Functions):
    def batch(
        self, batch_size: int, drop_remainder: bool = False,
        num_parallel_calls: int | None = None, deterministic: bool | None = None,
        name: str | None = None, *,
        collate_fn: Callable[[list[Any]], Any] | None = None, pad_remainder: bool = False,
    ) -> Self:  # fmt: skip
        """Stacks each leaf of consecutive elements, or passes their list to `collate_fn`.

        With `pad_remainder` it gives `(batch, mask)`, and fills the last batch up.
        """
        size = whole(batch_size, "batch_size", 1)
        if pad_remainder and drop_remainder:
            raise InvalidArgumentError("The last batch can be dropped or padded, but not both.")
        if pad_remainder and collate_fn:
            raise InvalidArgumentError("With a collate_fn, pad the last batch in that function.")
        if collate_fn is not None:
            return self._then(Group(size, bool(drop_remainder))).map(collate_fn)
        spec = stated_spec(self._node)
        if not pad_remainder and any(
            isinstance(leaf, RaggedTensorSpec) for _, leaf in leaves(spec)
        ):
            # The rows of a ragged tensor are plain arrays, and only their spec says what they were.
            ranks = map_leaves(lambda _, leaf: int(isinstance(leaf, RaggedTensorSpec)), spec)
            return self._then(
                RaggedBatch(size, bool(drop_remainder), Blob(ranks, constant=True), "int64")
            )
        return self._then((MaskedBatch if pad_remainder else Batch)(size, bool(drop_remainder)))

    def map_and_batch(
        self, fn: Callable[..., Any], batch_size: int, num_parallel_calls: int | None = None,
        drop_remainder: bool = False,
    ) -> Self:  # fmt: skip
        return self.map(fn, num_parallel_calls).batch(batch_size, drop_remainder)

    def unbatch(self, name: str | None = None) -> Self:
        """An element for each row of each batch."""
        return self._then(Unbatch(self._static_rows))._checked()

    @property
    def _static_rows(self) -> int | None:
        return static_rows(stated_spec(self._node))

    def rebatch(
        self, batch_size: int | Sequence[int] | None = None, drop_remainder: bool = False,
        name: str | None = None, *, num_workers: int | None = None,
    ) -> Self:  # fmt: skip
        """Batches of another size, or of a list of sizes in turn; or each cut in `num_workers`."""
        if (batch_size is None) == (num_workers is None):
            raise InvalidArgumentError("rebatch needs one of batch_size and num_workers.")
        if num_workers is not None:
            return self._then(SplitBatch(whole(num_workers, "num_workers", 1)))._checked()
        sizes = tuple(
            whole(size, "batch_size", 1) for size in np.atleast_1d(np.array(batch_size, object))
        )
        if not sizes:
            raise InvalidArgumentError("rebatch needs at least one batch size.")
        rows = self._static_rows
        even = drop_remainder or (rows is not None and rows % sizes[0] == 0)
        static = sizes[0] if even and len(set(sizes)) == 1 else None
        return self.unbatch()._then(CyclicBatch(sizes, bool(drop_remainder), static))

    def sliding_window_batch(
        self, window_size: int, window_shift: int = 1, window_stride: int = 1
    ) -> Self:
        """Full windows, each stacked into a batch."""
        size, shift = whole(window_size, "window_size", 1), whole(window_shift, "window_shift", 1)
        return self._then(SlidingBatch(size, shift, whole(window_stride, "window_stride", 1), True))

    def window(
        self, size: int, shift: int | None = None, stride: int = 1, drop_remainder: bool = False,
        name: str | None = None,
    ) -> Self:  # fmt: skip
        """Windows as nests of datasets, one for each leaf, for a `flat_map` to read."""
        size, stride = whole(size, "size", 1), whole(stride, "stride", 1)
        shift = size if shift is None else whole(shift, "shift", 1)
        return self._then(
            Window(size, shift, stride, bool(drop_remainder), Blob(type(self), constant=True))
        )
