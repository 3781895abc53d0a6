"""What every dataset can do, whatever its ops."""

from collections.abc import Callable, Hashable
from typing import Any, Self, cast

from feedline.arguments import seed_of, whole
from feedline.epochs import WithEpochs, continue_epochs, inherit_epochs
from feedline.iterators.iterator import Iterator
from feedline.reading import element_at, sized
from feedline.specs import spec_at, stated_spec
from feedline_core.errors import InvalidTypeError
from feedline_core.graph import INFINITE, Node, Op, Pipeline
from feedline_core.ops.function import Function
from feedline_core.ops.mapping import WithSeed
from feedline_core.stream_version import apply_stream_version


class Base(WithEpochs):
    def _then(self, op: Op, *others: Node) -> Self:
        return self._of(Node(op, (self._node, *others)))

    def _of(self, node: Node) -> Self:
        dataset = type(self)(node, self._epochs.chosen)
        inherit_epochs(self._epochs, dataset._epochs)
        return dataset

    def _build_distributed(self, node: Node, *, arguments: Hashable) -> Self:
        """Returns the result of a `distribute` call with these `arguments`."""
        dataset = self._of(node)
        continue_epochs(self._epochs, dataset._epochs, arguments=arguments)
        return dataset

    def _checked(self) -> Self:
        """Raises if the last op does not suit its input, as far as the specs can tell."""
        stated_spec(self._node)
        return self

    def __iter__(self) -> Iterator:
        """Starts the next epoch."""
        return Iterator(self)

    def set_epoch(self, epoch: int) -> None:
        """From here on, only an iterator that runs to its end moves the epoch on."""
        self._epochs.choose(whole(epoch, "epoch", 0))

    def with_seed(self, seed: int) -> Self:
        """Sets the seed of every random op that has none of its own. It is 0 otherwise."""
        return self._then(WithSeed(seed_of(seed) or 0))

    def apply[T](self, transformation_func: Callable[[Self], T]) -> T:
        result = Function(transformation_func).fn(self)
        if not isinstance(result, Pipeline):
            raise InvalidTypeError(f"apply's function must return a Dataset; got {result!r}.")
        return cast(T, result)

    @property
    def element_spec(self) -> Any:
        """A nest of specs. After a function with no `output_spec`, one element is computed."""
        return spec_at(self._node)

    def cardinality(self) -> int:
        """The number of elements, `INFINITE` or `UNKNOWN`."""
        return sized(apply_stream_version(self._node, self._epochs.stream_version)).cardinality

    def __len__(self) -> int:
        count = self.cardinality()
        if count < 0:
            why = "is infinite" if count == INFINITE else "has a length that only reading can tell"
            raise InvalidTypeError(f"This dataset {why}, so it has no len() and no indexing.")
        return count

    def __getitem__(self, index: int) -> Any:
        """An element of the epoch that was last started or set."""
        position, count = whole(index, "A dataset's index"), len(self)
        if not -count <= position < count:
            raise IndexError(f"Index {position} is outside a dataset of {count} elements.")
        graph = apply_stream_version(self._node, self._epochs.stream_version)
        return element_at(sized(graph), self._epochs.current, position % count)

    def __bool__(self) -> bool:
        return True

    def __deepcopy__(self, memo: Any) -> Self:
        return self._of(self._node)

    def __repr__(self) -> str:
        node, labels = self._node, [self._node.op.label]
        while node.inputs:
            node = node.inputs[0]
            labels.append(node.op.label)
        return f"<Dataset {' -> '.join(reversed(labels))}>"
