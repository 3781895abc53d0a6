"""Ops that put several datasets together."""

import math
import time
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from feedline.arguments import dataset_node, dataset_nodes, seed_of, whole
from feedline.dataset.base import Base
from feedline.reading import open_blocks
from feedline.specs import UNSPECIFIED, spec_at, stated_spec
from feedline_core.errors import InvalidArgumentError, InvalidTypeError
from feedline_core.graph import UNKNOWN, Blob, Node
from feedline_core.nest import container_of
from feedline_core.ops.choosing import Choose
from feedline_core.ops.joining import Concatenate, Zip
from feedline_core.ops.ordering import Take
from feedline_core.ops.sampling import Sample
from feedline_core.specs import TensorSpec, common_spec


class Joining(Base):
    @classmethod
    def zip(cls, *args: Any, datasets: Any = None, name: str | None = None) -> Self:
        """Elements in the nest that the datasets have. It ends with the shortest of them."""
        if bool(args) == (datasets is not None):
            raise InvalidTypeError("zip takes datasets either as arguments or as datasets=.")
        return cls(_zipped(args[0] if len(args) == 1 else args or datasets, "datasets"))

    def concatenate(self, dataset: Base, name: str | None = None) -> Self:
        other = dataset_node(dataset, "dataset")
        _check_compatible([self._node, other], "concatenate")
        return self._then(Concatenate(), other)

    @classmethod
    def choose_from_datasets(
        cls, datasets: Sequence[Base], choice_dataset: Base, stop_on_empty_dataset: bool = True
    ) -> Self:
        """For each number in `choice_dataset`, the next element of that one of `datasets`."""
        nodes, choices = dataset_nodes(datasets), dataset_node(choice_dataset, "choice_dataset")
        _check_compatible(nodes, "choose_from_datasets")
        spec = stated_spec(choices)
        numbers = type(spec) is TensorSpec and spec.dtype.kind in "iu" and spec.allows_shape(())
        if spec is not UNSPECIFIED and not numbers:
            raise InvalidTypeError(f"choice_dataset must hold whole numbers, but it has {spec}.")
        return cls(Node(Choose(bool(stop_on_empty_dataset)), (choices, *nodes)))

    @classmethod
    def sample_from_datasets(
        cls, datasets: Sequence[Base], weights: Sequence[float] | None = None,
        seed: int | None = None, stop_on_empty_dataset: bool = False,
        rerandomize_each_iteration: bool | None = None,
    ) -> Self:  # fmt: skip
        """A random mix that meets the weights exactly over each run of 200 elements."""
        nodes = dataset_nodes(datasets)
        shares = [1.0] * len(nodes) if weights is None else _weights(weights, len(nodes))
        _check_compatible(nodes, "sample_from_datasets")
        used = tuple(at for at, share in enumerate(shares) if share)
        stop = bool(stop_on_empty_dataset) and len(used) > 1
        op = Sample(tuple(shares[at] for at in used), used, seed_of(seed), stop)
        return cls(Node(op, tuple(nodes[at] for at in used)))

    @classmethod
    def choose_fastest(cls, datasets: Sequence[Base], num_experiments: int = 10) -> Self:
        """Times `num_experiments` elements of each of some equal datasets; keeps the fastest."""
        nodes, count = dataset_nodes(datasets), whole(num_experiments, "num_experiments", 1)
        if len(sizes := {node.cardinality for node in nodes} - {UNKNOWN}) > 1:
            raise InvalidArgumentError(
                f"The datasets of choose_fastest need one cardinality; they have {sorted(sizes)}."
            )
        if 0 not in sizes:
            common_spec([spec_at(node) for node in nodes], "choose_fastest")
        return cls(min(nodes, key=lambda node: _seconds_for(node, count)))


def _zipped(nest: Any, path: str) -> Node:
    container = container_of(nest)
    if isinstance(nest, list):
        raise InvalidTypeError(f"{path} is a list. zip takes a tuple or a dict of datasets.")
    if container is None or not container.keys:
        return dataset_node(nest, path)
    pairs = zip(container.keys, container.children(nest), strict=True)
    inputs = tuple(_zipped(child, path + container.step(key)) for key, child in pairs)
    return Node(Zip(Blob(container, constant=True)), inputs)


def _check_compatible(nodes: list[Node], op: str) -> None:
    """As far as that can be told without running a function."""
    if specs := [spec for spec in map(stated_spec, nodes) if spec is not UNSPECIFIED]:
        common_spec(specs, op)


def _weights(weights: Any, count: int) -> list[float]:
    array = np.array(None if isinstance(weights, Base) else weights)
    if array.shape != (count,) or array.dtype.kind not in "iuf":
        raise InvalidArgumentError(f"weights must be {count} constant numbers; got {weights!r}.")
    if not ((array >= 0).all() and 0 < array.sum() < math.inf):
        raise InvalidArgumentError(
            f"weights must be finite, none below 0, and not all 0: {weights}"
        )
    return array.astype(float).tolist()  # type: ignore[no-any-return]


def _seconds_for(node: Node, count: int) -> float:
    started = time.perf_counter()
    for _ in open_blocks(Node(Take(count), (node,)), 0):
        pass
    return time.perf_counter() - started
