"""The ways to start a dataset."""

import builtins
from collections.abc import Callable, Iterable, Mapping, Sequence
from io import IOBase
from typing import Any, Self

import numpy as np

from feedline.arguments import tf_keywords, whole
from feedline.dataset.ordering import Ordering
from feedline_core.blocks.stack import unmasked
from feedline_core.checkpoints.objects import record_dataset_object
from feedline_core.errors import InvalidArgumentError, InvalidTypeError
from feedline_core.formats.listing import list_files
from feedline_core.graph import INFINITE, Blob, Node, Op
from feedline_core.nest import leaves, map_leaves
from feedline_core.ops.files import Files, ListFiles, as_path
from feedline_core.ops.function import Function
from feedline_core.ops.iterables import FromFunctions, Generate
from feedline_core.ops.sources import Items, Range, Slices
from feedline_core.specs import TensorSpec, as_dtype


class Sources(Ordering):
    @classmethod
    def _serial_source(cls, op: Op) -> Self:
        return cls(Node(op, (Node(Range.ticks(op.label)),)))

    @classmethod
    def range(cls, *args: int, output_type: Any = np.int64, name: str | None = None) -> Self:
        """Takes the arguments of Python's `range`."""
        bounds = [whole(arg, "Each argument of range") for arg in args]
        if not 1 <= len(bounds) <= 3 or bounds[2:] == [0]:
            raise InvalidArgumentError(
                f"range takes (stop), (start, stop) or (start, stop, nonzero step); got {args}."
            )
        span = builtins.range(*bounds)
        return cls(Node(Range(span.start, span.step, len(span), as_dtype(output_type).name)))

    @classmethod
    def counter(
        cls, start: float = 0, step: float = 1, dtype: Any = np.int64, name: str | None = None
    ) -> Self:
        """Counts for ever."""
        fractional = as_dtype(dtype).kind == "f"
        start, step = (
            float(value) if fractional and isinstance(value, float) else whole(value, name)
            for value, name in ((start, "start"), (step, "step"))
        )
        return cls(Node(Range(start, step, INFINITE, as_dtype(dtype).name, "counter")))

    @classmethod
    def from_tensors(cls, tensors: Any, name: str | None = None) -> Self:
        """One element."""
        return cls(Node(Slices.single(tensors)))

    @classmethod
    def from_tensor_slices(cls, tensors: Any, name: str | None = None) -> Self:
        """An element for each row of a nest of arrays. A memory-mapped array is not copied."""
        for path, leaf in leaves(tensors):
            unmasked(leaf, path)
        return cls(Node(Slices.of(tensors)))

    @classmethod
    def from_sequence(cls, obj: Any) -> Self:
        """The items of anything with `__len__` and `__getitem__`, fetched on the workers."""
        if not (hasattr(obj, "__len__") and hasattr(obj, "__getitem__")):
            raise InvalidTypeError(
                f"from_sequence needs __len__ and __getitem__, which {type(obj).__name__} lacks. "
                "For an iterable, use from_generator."
            )
        # Workers map the file as a plain array, on which memmap's own method cannot be called.
        op = Items.over(np.asarray(obj) if type(obj) is np.memmap else obj)
        record_dataset_object(op)
        return cls(Node(op))

    @classmethod
    @tf_keywords(generator="fn", output_signature="output_spec", name=None)
    def from_generator(
        cls, fn: Callable[..., Iterable[Any]], output_spec: Any = None, args: Sequence[Any] = (),
        *, output_types: Any = None, output_shapes: Any = None,
    ) -> Self:  # fmt: skip
        """What `fn(*args)` yields. It is called once for each pass, on one worker."""
        if output_types is not None:
            shapes = [] if output_shapes is None else [output_shapes]
            output_spec = map_leaves(
                lambda _, dtype, shape=None: TensorSpec(shape, dtype), output_types, *shapes
            )
        if not callable(fn):
            raise InvalidTypeError(
                "from_generator needs the function that makes the generator, so that each epoch "
                f"can call it again; got {type(fn).__name__}."
            )
        given = Blob(() if args is None else tuple(args))
        return cls._serial_source(Generate.of(fn, (), output_spec, args=given))

    @classmethod
    def from_functions(
        cls, init: Callable[[], Any], next: Callable[[Any], Any], finalize: Callable[[Any], Any],
        *, output_spec: Any = None,
    ) -> Self:  # fmt: skip
        """`next(state)` until it raises `StopIteration`, between `init()` and `finalize(state)`."""
        first, last = Blob(Function(init)), Blob(Function(finalize))
        return cls._serial_source(
            FromFunctions.of(next, (), output_spec, init=first, finalize=last)
        )

    @classmethod
    @tf_keywords(file_pattern="pattern", name=None)
    def list_files(
        cls, pattern: Any, shuffle: bool | None = None, seed: int | None = None, *,
        storage_options: Mapping[str, Any] | None = None,
    ) -> Self:  # fmt: skip
        """The sorted, absolute paths of the files that match a glob, or each of several."""
        several = isinstance(pattern, Iterable) and not isinstance(pattern, str | bytes | IOBase)
        patterns = list(pattern) if several else [pattern]
        if not patterns:
            raise InvalidArgumentError("list_files needs at least one pattern.")
        found = {
            file.path: file for file in list_files(list(map(as_path, patterns)), storage_options)
        }
        paths = sorted(found)
        files = Files.from_listing([found[path] for path in paths])
        listed = cls(Node(ListFiles(Blob(files, constant=True), len(paths))))
        return listed.shuffle(seed=seed) if shuffle else listed
