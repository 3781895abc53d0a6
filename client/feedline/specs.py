"""A graph's element spec: from its ops where they know it, or else from a first element."""

import functools
from typing import Any
from weakref import WeakKeyDictionary

from feedline.reading import first_element
from feedline_core.errors import InvalidArgumentError
from feedline_core.graph import Node, Pipeline, node_of
from feedline_core.nest import map_leaves
from feedline_core.ops.remote import Registered
from feedline_core.specs import DatasetSpec, spec_of, unsized

UNSPECIFIED: Any = NotImplemented

_stated: WeakKeyDictionary[Node, Any] = WeakKeyDictionary()
_inferred: WeakKeyDictionary[Node, Any] = WeakKeyDictionary()


class _NeedsElement(Exception):
    pass


def stated_spec(node: Node) -> Any:
    """The spec, or `UNSPECIFIED` if that would mean running a user's function."""
    if node not in _stated:
        try:
            _stated[node] = node.op.spec(
                *(functools.partial(_needed, each) for each in node.inputs)
            )
        except _NeedsElement:
            _stated[node] = UNSPECIFIED
    return _stated[node]


def _needed(node: Node) -> Any:
    if (spec := stated_spec(node)) is UNSPECIFIED:
        raise _NeedsElement
    return spec


def spec_at(node: Node) -> Any:
    if node not in _inferred:
        registered = any(isinstance(each.op, Registered) for each in node.inputs)
        inputs = (functools.partial(stated_spec if registered else spec_at, n) for n in node.inputs)
        spec = node.op.spec(*inputs)
        _inferred[node] = _probe(node) if spec is UNSPECIFIED else spec
    return _inferred[node]


def _probe(node: Node) -> Any:
    from feedline.shipping.lazy_handles import restore_lazy_handles

    try:
        with restore_lazy_handles(node):
            return inferred_from(first_element(node))
    except IndexError:
        raise InvalidArgumentError(
            f"{node.op.label} gives no element to infer a spec from. Pass output_spec= to it."
        ) from None


def inferred_from(element: Any) -> Any:
    return map_leaves(_leaf_spec, element)


def _leaf_spec(_: str, leaf: Any) -> Any:
    if isinstance(leaf, Pipeline):
        return DatasetSpec(unsized(spec_at(node_of(leaf))))
    return unsized(spec_of(leaf))
