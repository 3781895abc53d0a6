"""The iterator: hands blocks out element by element, from an epoch or from a shared cursor."""

import functools
import operator
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from collections.abc import Iterator as PythonIterator
from typing import TYPE_CHECKING, Any, Self

from feedline.epochs import Epochs, WithEpochs, epochs_of
from feedline.insight.recorder import Recorder
from feedline.insight.stats import Stats
from feedline.iterators.epoch import Epoch, Place, outline
from feedline.iterators.optional import Optional
from feedline.reading import sized
from feedline.repeated_epochs import record_first_epoch
from feedline.specs import UNSPECIFIED, inferred_from, spec_at, stated_spec
from feedline_core import notes
from feedline_core.blocks.block import Block
from feedline_core.blocks.failure import Failure
from feedline_core.checkpoints.state import Checkpoint, from_json
from feedline_core.errors import (
    CheckpointError,
    InvalidArgumentError,
    InvalidTypeError,
    UninitializedError,
)
from feedline_core.graph import Node, Op, node_of
from feedline_core.ops.mapping import Prefetch
from feedline_core.ops.ordering import Take
from feedline_core.ops.remote import Distribute
from feedline_core.places import Start, Trail
from feedline_core.specs import check_compatible, check_spec

if TYPE_CHECKING:
    from feedline.service.cursor import Cursor


class Iterator:
    """One epoch of a dataset. Closing it or dropping it frees all that it holds."""

    def __init__(self, dataset: WithEpochs | None = None) -> None:
        self._lock = threading.RLock()
        self._items: PythonIterator[Any] = iter([])
        self._runs: deque[tuple[list[Any] | Failure, Trail]] = deque()
        self._opened = 0  # The position after the runs that have been begun.
        self._trail: Trail = ()
        self._spec: Any = UNSPECIFIED
        self._incarnation = 0
        self._epoch: Epoch | None = None
        self._cursor: Cursor | None = None
        self._address: str | None = None
        self._recorder = Recorder(None)
        self._epochs, self._settings = Epochs(), -1
        self._is_at_default_start = False  # Until the first read, since a state may yet be loaded.
        if dataset is not None:
            self._start(node_of(dataset), epochs_of(dataset))

    @classmethod
    def resuming(cls, dataset: WithEpochs, state: Mapping[str, Any], strict: bool = True) -> Self:
        """Like `iter(dataset)` and `load_state_dict`, but a refusal uses up no epoch."""
        iterator = cls()
        iterator._epochs = epochs_of(dataset)
        iterator._load(node_of(dataset), state, strict)
        return iterator

    @classmethod
    def from_structure(
        cls, element_spec: Any, shared_name: str | None = None, address: str | None = None
    ) -> Self:
        """An iterator for any dataset with such elements, which `initialize` gives it.

        Those of one `shared_name`, on the cluster at `address`, share one cursor.
        """
        if shared_name is not None and not (isinstance(shared_name, str) and shared_name):
            raise InvalidArgumentError(f"shared_name must be some text; got {shared_name!r}.")
        iterator = cls()
        iterator._spec, iterator._address = check_spec(element_spec, "element_spec"), address
        if shared_name or address:
            iterator._share(shared_name)
            assert iterator._cursor is not None
            check_compatible(element_spec, iterator._cursor.spec)
        return iterator

    @classmethod
    def from_string_handle(
        cls, handle: str, element_spec: Any = None, *, timeout: float = 120
    ) -> Self:
        """One more holder of a cursor. Each element goes to exactly one of them."""
        from feedline.service.cursor import Cursor

        iterator = cls()
        iterator._cursor = Cursor.named_by(handle, timeout)
        if element_spec is not None:
            check_spec(element_spec, "element_spec")
            try:
                if (found := iterator._cursor_spec()) is not UNSPECIFIED:
                    check_compatible(element_spec, found)
            except BaseException:
                iterator.close()
                raise
            iterator._spec = element_spec
        return iterator

    @property
    def epoch(self) -> int:
        return self._cursor.state.epoch if self._cursor else self._own_epoch.checkpoint.epoch

    @property
    def position(self) -> int:
        """How many elements have been handed out, counting those that were errors."""
        if self._cursor:
            return self._cursor.position
        return self._opened - operator.length_hint(self._items)

    @property
    def incarnation_id(self) -> int:
        """It rises with each `initialize` and `load_state_dict`."""
        return self._cursor.state.incarnation if self._cursor else self._incarnation

    @property
    def element_spec(self) -> Any:
        if self._spec is not UNSPECIFIED:
            return self._spec
        if self._cursor and not self._epoch:
            if (spec := self._cursor_spec()) is UNSPECIFIED:
                raise InvalidArgumentError("The cursor has no next element to infer a spec from.")
            return spec
        return spec_at(self._own_epoch.graph)

    def _cursor_spec(self) -> Any:
        assert self._cursor is not None
        if (spec := self._cursor.spec) is not UNSPECIFIED:
            return spec
        with self._lock:
            try:
                found = self._cursor.next_block(peek=True).values.to_list()
            except StopIteration:
                found = []
        self._spec = inferred_from(found[0]) if found else UNSPECIFIED
        return self._spec

    @property
    def _own_epoch(self) -> Epoch:
        if self._epoch is None:
            raise UninitializedError("The iterator has no dataset yet. Call initialize(dataset).")
        return self._epoch

    def stats(self) -> Stats:
        """Time, rate and bytes for each op, and the bottleneck. Print it for a table."""
        return self._recorder.stats(
            has_ended=bool(self._epoch and not self._cursor and self._epoch.closed)
        )

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        # A list's iterator is atomic, so the common case takes no lock.
        for item in self._items:
            return item
        with self._lock:
            while True:
                for item in self._items:
                    return item
                if not self._runs:
                    block = self._next_block()
                    self._runs.extend((run, block.trail) for run in _runs_of(block) if run)
                run, trail = self._runs.popleft()
                if isinstance(run, Failure):
                    self._opened, self._trail = self._opened + 1, trail
                    raise run.to_error()
                items = iter(run)
                # No call comes between, so a signal handler's `state_dict` sees all or none.
                self._opened, self._items, self._trail = self._opened + len(run), items, trail

    def get_next_as_optional(self) -> Optional:
        return Optional.next_of(self)

    def _next_block(self) -> Block:
        if self._is_at_default_start:
            self._is_at_default_start = False
            record_first_epoch(self._own_epoch.graph)
        asked_at = time.perf_counter()
        with notes.collecting() as said:
            try:
                return (self._cursor or self._own_epoch).next_block()
            except StopIteration:
                self._epochs.finished(self.epoch, self._settings)
                raise
            finally:
                if self._cursor:
                    said.costs.clear()  # They are of another plan.
                self._recorder.record(said, asked_at)

    def _defer_end(self) -> Callable[[], None]:
        """For one who reads ahead: its end moves the epoch on only once the result is called."""
        settings, self._settings = self._settings, -1
        return functools.partial(self._epochs.finished, self.epoch, settings)

    def _place(self) -> Place:
        if self._cursor:
            raise CheckpointError(
                "This iterator shares its cursor with the holders of a handle, so no one of them "
                "knows what has been consumed. To checkpoint several readers, make them ranks."
            )
        with self._lock:
            return Place(self._own_epoch, self.position, self._trail)

    def state_dict(self) -> dict[str, Any]:
        """What has been consumed, as a small dict that JSON can hold."""
        return self._place().state_dict()

    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> None:
        """Goes on from the state, and sets the dataset's epoch to its own.

        With `strict=False`, the pipeline's mixing weights may differ from those that it had.
        """
        with self._lock:
            self._load(self._own_epoch.graph, state, strict)

    def _load(self, graph: Node, state: Mapping[str, Any], strict: bool) -> None:
        # New weights need the plan that the anchors are of, which has the size of each cache.
        checkpoint = from_json(state, graph if strict else sized(graph), outline(graph), strict)
        self._begin(Epoch(graph, checkpoint))
        self._epochs.resume(checkpoint.epoch, stream_version=checkpoint.stream_version)
        self._settings = self._epochs.settings

    def initialize(self, dataset: WithEpochs | None = None) -> None:
        """Starts the next epoch of `dataset`, or of its own, for every holder of its handle."""
        if dataset is not None and not isinstance(dataset, WithEpochs):
            raise InvalidTypeError(f"initialize takes a Dataset; got {dataset!r}.")
        with self._lock:
            if dataset is None and self._cursor and not self._epoch:
                self._cursor.restart()
            elif dataset is None:
                self._start(self._own_epoch.graph, self._epochs)
            else:
                self._check_fits(node_of(dataset))
                self._start(node_of(dataset), epochs_of(dataset))

    def _check_fits(self, graph: Node) -> None:
        own = self._cursor_spec() if self._cursor and not self._epoch else self.element_spec
        if own is not UNSPECIFIED and graph.cardinality != 0:
            check_compatible(own, spec_at(graph))

    def _start(self, graph: Node, epochs: Epochs) -> None:
        # Only a cursor can refuse, which must use up no epoch.
        epoch = epochs.upcoming if self._cursor else epochs.start()
        self._begin(Epoch(graph, Checkpoint(epoch, stream_version=epochs.stream_version)))
        if self._cursor:
            epochs.start()
        self._epochs, self._settings = epochs, epochs.settings
        self._is_at_default_start = epochs.is_at_default_start

    def _begin(self, epoch: Epoch) -> None:
        if self._cursor:  # First, so that a refusal changes nothing.
            self._point(self._cursor, epoch, epoch.checkpoint, self._incarnation + 1)
        self._stop()
        self._epoch, self._recorder = epoch, epoch.recorder
        self._opened = epoch.checkpoint.start.position
        self._incarnation += 1
        self._is_at_default_start = False

    @staticmethod
    def _point(cursor: Cursor, epoch: Epoch, at: Checkpoint, incarnation: int) -> None:
        graph, start = epoch.prepare_graph(), at.start
        spec = stated_spec(graph)
        if at.ended or epoch.closed:
            graph, start = inserted(graph, Take(0)), Start()
        cursor.point(graph, at.epoch, start, spec, incarnation)

    def string_handle(self) -> str:
        """Text with which any process can share this iterator's cursor, while a holder lives."""
        with self._lock:
            if self._cursor is None:
                self._share(None)
            assert self._cursor is not None
            return self._cursor.handle

    def _share(self, name: str | None) -> None:
        from feedline.service.cursor import Cursor

        graph = self._epoch.graph if self._epoch else None
        cursor = Cursor.create(self._address, graph, name, self._spec)
        if self._epoch:
            left, self._items = list(self._items), iter([])
            try:
                at = self._epoch.checkpoint_at(self._opened - len(left), self._trail)
                self._point(cursor, self._epoch, at, self._incarnation)
            except BaseException:
                self._items = iter(left)
                cursor.close()
                raise
            self._stop()
        self._cursor = cursor

    def _stop(self) -> None:
        self._opened -= len(list(self._items))  # Another thread may be taking one just now.
        self._runs.clear()
        if self._epoch:
            self._epoch.close()

    def close(self) -> None:
        with self._lock:
            self._settings = -1
            self._stop()
            if self._cursor:
                self._cursor.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


def inserted(graph: Node, op: Op) -> Node:
    """The graph followed by `op`, which the workers run if they run the rest."""
    if isinstance(graph.op, Distribute | Prefetch):
        return graph.over(inserted(graph.inputs[0], op))
    return Node(op, (graph,))


def _runs_of(block: Block) -> PythonIterator[list[Any] | Failure]:
    values, start = block.values.to_list(), 0
    for before, row in enumerate(sorted(block.failures)):
        yield values[start : row - before]
        yield block.failures[row]
        start = row - before
    yield values[start:] if start else values
