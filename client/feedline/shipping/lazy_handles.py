"""Undoes the opening of lazy handles, after a pipeline's code has run in the trainer.

An object that opens a file or a connection on first use can be pickled only before that use.
"""

import contextlib
import types
from collections.abc import Iterator
from typing import Any

from feedline.shipping.pickling import can_pickle
from feedline_core.bytecode import get_closure_values
from feedline_core.graph import Node, nodes_of
from feedline_core.object_search import ObjectSearch, get_attributes
from feedline_core.ops.function import Function
from feedline_core.stored_fields import list_blobs
from feedline_core.user_modules import is_user_module
from feedline_wire.trainer_state import MISSING, Step, set_step


@contextlib.contextmanager
def restore_lazy_handles(graph: Node) -> Iterator[None]:
    """Puts each object that comes to hold a handle back as it was, with any flag beside it."""
    snapshots = [(owner, _get_parts(owner)) for owner in _find_owners(graph)]
    try:
        yield
    finally:
        for owner, before in snapshots:
            after = _get_parts(owner)
            new_parts = (part for step, part in after.items() if part is not before.get(step))
            if not all(map(can_pickle, new_parts)):
                for step in reversed(before | after):
                    set_step(owner, step, before.get(step, MISSING))


def _find_owners(graph: Node) -> list[Any]:
    owners: dict[int, Any] = {}

    def record_owner(value: Any, _: Any) -> bool:
        owners[id(value)] = value
        if type(value) is types.FunctionType and is_user_module(value.__globals__.get("__name__")):
            owners[id(value.__globals__)] = value.__globals__
        return False

    blobs = (blob for node in nodes_of(graph) for blob in list_blobs(node.op) if not blob.constant)
    values = (blob.value for blob in blobs)
    roots = [(each.fn, each.init_args) if isinstance(each, Function) else each for each in values]
    ObjectSearch(record_owner).run(roots)
    return list(owners.values())


def _get_parts(owner: Any) -> dict[Step, Any]:
    cls = type(owner)
    if cls is types.FunctionType:
        return {**get_closure_values(owner), **vars(owner)}
    if issubclass(cls, type | types.ModuleType):
        module_name = owner.__module__ if issubclass(cls, type) else owner.__name__
        return dict(vars(owner)) if is_user_module(module_name) else {}
    if issubclass(cls, dict):
        return {(key,): item for key, item in dict.items(owner)}
    if cls is list:
        # A list of handles starts with a placeholder or empty. Any other holds data.
        is_data = owner and type(owner[0]) in (str, int, tuple, dict)
        return {} if is_data else {(index,): item for index, item in enumerate(owner)}
    if cls.__module__.startswith("feedline"):
        return {}
    return get_attributes(owner)  # type: ignore[return-value]
