"""An element spec as bytes, for a process that has none of the pipeline's code."""

from typing import Any

import msgpack

from feedline_core.blocks.codec import dtype_name, dtype_named
from feedline_core.decoding import decoding
from feedline_core.nest import Container, container_of
from feedline_core.specs import RaggedTensorSpec, SparseTensorSpec, Spec, TensorSpec

# The keys are stored in a dispatcher's state.
_LEAVES: dict[str, type[Spec]] = {
    "TensorSpec": TensorSpec,
    "SparseTensorSpec": SparseTensorSpec,
    "RaggedTensorSpec": RaggedTensorSpec,
}
_LEAF_KEYS = {cls: key for key, cls in _LEAVES.items()}


def encode_spec(spec: Any) -> bytes:
    """Empty if the spec is not known."""
    return b"" if spec is NotImplemented else bytes(msgpack.packb(_plain(spec)))


def decode_spec(data: bytes) -> Any:
    with decoding("An element spec"):
        return _spec(msgpack.unpackb(data, use_list=False)) if data else NotImplemented


def _plain(spec: Any) -> Any:
    if container := container_of(spec):
        children = list(map(_plain, container.children(spec)))
        return container.kind, container.keys, container.type_name, children
    if not isinstance(spec, Spec):
        return None
    return (
        _LEAF_KEYS[type(spec)],
        spec.shape,
        None if spec.dtype.hasobject else dtype_name(spec.dtype),
    )


def _spec(plain: Any) -> Any:
    if plain is None:
        return None
    if plain[0] in _LEAVES:
        return _LEAVES[plain[0]](plain[1], object if plain[2] is None else dtype_named(plain[2]))
    return Container(*plain[:3]).build(map(_spec, plain[3]))
