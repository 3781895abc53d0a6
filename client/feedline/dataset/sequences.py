"""Ops for elements that differ in length."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from feedline.arguments import whole, wholes
from feedline.dataset.base import Base
from feedline.specs import UNSPECIFIED, stated_spec
from feedline_core.errors import InvalidArgumentError
from feedline_core.graph import Blob
from feedline_core.nest import leaves, map_leaves
from feedline_core.ops.batching import PaddedBatch, Padding, RaggedBatch, ragged_rank
from feedline_core.ops.mapping import Judge
from feedline_core.ops.pack_fill import assign_roles
from feedline_core.ops.packing import OVERFLOWS, Pack
from feedline_core.ops.runs import Bucket
from feedline_core.ownership import own
from feedline_core.specs import Spec, as_dtype


class Sequences(Base):
    def padded_batch(
        self, batch_size: int, padded_shapes: Any = None, padding_values: Any = None,
        drop_remainder: bool = False, name: str | None = None,
    ) -> Self:  # fmt: skip
        """Batches, padding each leaf to its shape. A size of `None` is the batch's largest."""
        size = whole(batch_size, "batch_size", 1)
        op = PaddedBatch(size, bool(drop_remainder), _padding(padded_shapes, padding_values))
        return self._then(op)._checked()

    def ragged_batch(
        self, batch_size: int, drop_remainder: bool = False, row_splits_dtype: Any = np.int64,
        name: str | None = None,
    ) -> Self:  # fmt: skip
        """Batches. A leaf becomes a `RaggedTensor` unless its spec fixes its shape."""
        size, dtype = whole(batch_size, "batch_size", 1), as_dtype(row_splits_dtype).name
        if dtype not in ("int32", "int64"):
            raise InvalidArgumentError(f"row_splits_dtype is int32 or int64; got {dtype}.")
        spec = stated_spec(self._node)
        ranks = None if spec is UNSPECIFIED else map_leaves(lambda _, leaf: ragged_rank(leaf), spec)
        return self._then(
            RaggedBatch(size, bool(drop_remainder), Blob(ranks, constant=True), dtype)
        )

    def bucket_by_sequence_length(
        self, element_length_func: Callable[..., int], bucket_boundaries: Sequence[int],
        bucket_batch_sizes: Sequence[int], padded_shapes: Any = None, padding_values: Any = None,
        pad_to_bucket_boundary: bool = False, no_padding: bool = False,
        drop_remainder: bool = False, name: str | None = None, *, run: int = 16_384,
    ) -> Self:  # fmt: skip
        """Padded batches of elements of like length. All buckets flush after each `run` inputs."""
        boundaries = wholes(bucket_boundaries, "bucket_boundaries")
        sizes = wholes(bucket_batch_sizes, "bucket_batch_sizes", 1)
        if len(sizes) != len(boundaries) + 1 or list(boundaries) != sorted(boundaries):
            raise InvalidArgumentError(
                "bucket_boundaries must rise, and bucket_batch_sizes must have one entry more; got "
                f"{list(boundaries)} and {list(sizes)}."
            )
        if pad_to_bucket_boundary and not boundaries:
            raise InvalidArgumentError("pad_to_bucket_boundary needs at least one boundary.")
        bucket = Bucket(
            whole(run, "run", 1), boundaries, sizes,
            None if no_padding else _padding(padded_shapes, padding_values),
            bool(pad_to_bucket_boundary and not no_padding), bool(drop_remainder),
        )  # fmt: skip
        lengths = Judge.of(element_length_func, title=bucket.name, verdict="number")
        return self._then(lengths)._then(bucket)._checked()

    def pack(
        self, length: int, *, eos_id: Any = None, pad_id: Any = 0, overflow: str = "split",
        run: int = 4096,
    ) -> Self:  # fmt: skip
        """Packs token sequences into rows of `length`, with `segment_ids` and `positions`.

        With `overflow="split"` a sequence goes on in the next row. With "truncate" and "error" it
        stays in one. The last row of each `run` inputs is padded.

        A scalar `eos_id` or `pad_id` applies to token keys only. At an EOS position an attention
        mask is 1, position ids count on, and other masks, weights and token type ids repeat their
        last value. All of those pad with 0, and `labels` pad with -100.

        Args:
            length: The number of tokens in a row.
            eos_id: The token to append to each sequence, or a dict of values by key.
            pad_id: The padding token, or a dict of values by key. A missing key means 0.
            overflow: "split", "truncate" or "error".
            run: The number of inputs that are packed together.

        Returns:
            A dataset of dicts.

        Raises:
            InvalidArgumentError: A scalar `eos_id`, or a scalar `pad_id` other than 0, meets a key
                whose name and dtype do not tell whether it holds tokens. If the input's spec is
                not stated, iteration raises it.
        """
        if overflow not in OVERFLOWS:
            raise InvalidArgumentError(f"overflow is one of {OVERFLOWS}; got {overflow!r}.")
        spec = stated_spec(self._node)
        if isinstance(spec, Mapping) and all(isinstance(leaf, Spec) for leaf in spec.values()):
            dtypes = {key: leaf.dtype for key, leaf in spec.items()}
            assign_roles(dtypes, eos_id=eos_id, pad_id=pad_id)
        eos, pad = (Blob(own(each), constant=True) for each in (eos_id, pad_id))
        return self._then(
            Pack(whole(run, "run", 1), whole(length, "length", 1), overflow, eos, pad)
        )


def _padding(shapes: Any, values: Any) -> Blob[Padding]:
    for path, shape in leaves(shapes, "padded_shapes"):
        for size in np.atleast_1d(np.array(shape, object)):
            whole(-1 if size is None else size, f"Each size of {path}", -1)
    return Blob(Padding(own(shapes), own(values)), constant=True)
