"""Prepares the user's objects for an epoch, before the graph is planned and sent."""

import contextlib
import functools
import inspect
import weakref
from typing import Any, NamedTuple

from feedline_core.bytecode import list_attributes_set_to_argument, summarize_code
from feedline_core.graph import Node
from feedline_core.object_search import ObjectSearch
from feedline_core.ops.caching import Cache
from feedline_core.ops.function import Function
from feedline_core.ops.iterables import FromFunctions, Generate
from feedline_core.ops.remote import Distribute
from feedline_core.ops.sources import Items
from feedline_core.ops.splitting import Share
from feedline_core.run.memo import LocalShelf
from feedline_core.stored_fields import list_blobs

# From a function, to a DataLoader that it names, to its batch sampler's sampler.
_MAX_SOURCE_DEPTH = 4


class _GivenEpoch(NamedTuple):
    epoch: int
    stored_epochs: dict[str, int]  # What the source's attributes then held.


# By the id of a source, what it was last given here.
_given_epochs: dict[int, _GivenEpoch] = {}


def begin_epoch(graph: Node, epoch: int, *, is_local: bool = True) -> None:
    """Gives sources the epoch, and has what runs in this process take on the trainer's changes."""
    op = graph.op
    input_epoch = 0 if isinstance(op, Cache | Share) else epoch
    for node in graph.inputs:
        begin_epoch(node, input_epoch, is_local=is_local and not isinstance(op, Distribute))
    values = [blob.value for blob in list_blobs(op)]
    if isinstance(op, Generate | FromFunctions | Items) and op.stream_version > 1:
        for source in _find_sources(values):
            _set_epoch(source, epoch)
    for value in values if is_local else ():
        if isinstance(value, Function):
            value.begin_epoch(_sign_function)
        elif isinstance(value, LocalShelf):
            value.begin_epoch(functools.partial(_sign_functions, graph.inputs[0]))


# These import when they are called, so that most pipelines never load the signing code.


def _sign_function(function: Function) -> str:
    from feedline.shipping.signature import compute_signature

    return compute_signature(function)


def _sign_functions(graph: Node) -> str:
    from feedline.shipping.graph_signature import sign_functions

    return sign_functions(graph)


def _find_sources(values: list[Any]) -> list[Any]:
    """Returns the objects with a `set_epoch` that a source op's functions and arguments hold."""
    roots = [value.fn if isinstance(value, Function) else value for value in values]
    return ObjectSearch(_has_set_epoch, max_depth=_MAX_SOURCE_DEPTH).run(roots)


def _has_set_epoch(value: Any, owner: Any) -> bool:
    cls = type(value)
    method = getattr(cls, "set_epoch", None)
    if not inspect.isfunction(method) or cls.__module__.startswith("feedline."):
        return False
    try:
        inspect.signature(method).bind(value, 0)
    except TypeError:
        return False
    return True


def _set_epoch(source: Any, epoch: int) -> None:
    """A source on which the user calls `set_epoch` is left alone."""
    given, stored_epochs = _given_epochs.get(id(source)), _get_stored_epochs(source)
    if given and given.epoch == epoch and given.stored_epochs == stored_epochs:
        return  # The user may have set an attribute of another name since.
    is_set = any(stored_epoch > 0 for stored_epoch in stored_epochs.values())
    if is_set and not (given and given.stored_epochs == stored_epochs):
        return
    source.set_epoch(epoch)
    if not given:
        with contextlib.suppress(TypeError):  # It has slots, and no weak references.
            weakref.finalize(source, _given_epochs.pop, id(source))
    _given_epochs[id(source)] = _GivenEpoch(epoch, _get_stored_epochs(source))


def _get_stored_epochs(source: Any) -> dict[str, int]:
    """Returns `source.epoch`, and any other attribute in which `set_epoch` stores the epoch."""
    method = type(source).set_epoch
    assigned_names = summarize_code(method.__code__).assigned_names
    names = {name for name in assigned_names if name.lower().endswith("epoch")}
    names.update(["epoch"], list_attributes_set_to_argument(method))
    values = {name: getattr(source, name, None) for name in names}
    return {name: value for name, value in values.items() if isinstance(value, int)}
