"""Elements as JAX arrays, sharded over this process's devices or over several processes'."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from feedline.adapters.numbers import Mover, on_numbers
from feedline_core.arrays import Array
from feedline_core.errors import DataError, InvalidArgumentError, InvalidTypeError
from feedline_core.extras import require
from feedline_core.graph import INFINITE, Node, nodes_of
from feedline_core.nest import container_of, map_leaves
from feedline_core.ops.batching import Batch, Batching, CyclicBatch
from feedline_core.ops.remote import Registered
from feedline_core.ops.unbatching import RankRows

jax = require("jax", "jax")

_EVEN_BATCHES = (
    "Make the batch size a multiple of that, and pass drop_remainder=True or pad_remainder=True."
)


def checked_sharding(sharding: Any) -> Any:
    """A sharding or a nest of them. A device stands for the sharding that has only it."""

    def checked(path: str, leaf: Any) -> Any:
        if isinstance(leaf, jax.Device):
            return jax.sharding.make_single_device_sharding(leaf)
        if not isinstance(leaf, jax.sharding.Sharding):
            raise InvalidTypeError(
                f'{path} must be a JAX sharding, such as NamedSharding(mesh, P("data")), or a '
                f"device; got {leaf!r}."
            )
        return leaf

    return map_leaves(checked, sharding, path="sharding")


def mover_to(sharding: Any, graph: Node | None = None) -> Mover:
    """A nest of shardings is the top of each element's nest."""
    sharding = checked_sharding(sharding)
    if container_of(sharding) is None:
        return _mover(sharding, graph)
    movers = map_leaves(lambda _, each: _mover(each, graph), sharding)

    def move(element: Any) -> Any:
        try:
            return map_leaves(lambda _, mover, part: mover(part), movers, element)
        except InvalidArgumentError as error:
            raise InvalidArgumentError(f"The shardings do not fit the elements: {error}") from None

    return move


def _mover(sharding: Any, graph: Node | None) -> Mover:
    ranks = 1 if sharding.is_fully_addressable or graph is None else _even_ranks(graph)
    put = on_numbers(functools.partial(_put, sharding, ranks))
    if ranks == 1:
        return put
    first: list[list[tuple[int, ...]]] = []

    def put_alike(element: Any) -> Any:
        # Each process works out the global shape alone. Widths that vary could differ by rank.
        moved = put(element)
        widths = [each.shape[1:] for each in jax.tree.leaves(moved) if isinstance(each, jax.Array)]
        first[:] = first or [widths]
        if widths != first[0]:
            raise DataError(
                f"Rows had the shapes {first[0]}, and now have {widths}. Each rank makes its own "
                "part of a global array, so pad them to fixed shapes."
            )
        return moved

    return put_alike


def _put(sharding: Any, ranks: int, array: Array) -> Any:
    array = _narrowed(array)
    shape = (len(array) * ranks, *array.shape[1:]) if array.ndim else ()
    if not shape and isinstance(sharding, jax.sharding.NamedSharding):
        sharding = jax.sharding.NamedSharding(
            sharding.mesh, jax.sharding.PartitionSpec(), memory_kind=sharding.memory_kind
        )
    try:
        if sharding.is_fully_addressable:
            # It takes a third of the time that `device_put` spends on dispatch.
            return jax.make_array_from_callback(shape, sharding, array.__getitem__)
        return jax.make_array_from_process_local_data(sharding, array, shape)
    except ValueError as error:
        raise DataError(
            f"An array of shape {shape} does not fit its sharding over {sharding.num_devices} "
            f"devices. Its rows must divide by the number of shards. {_EVEN_BATCHES}\n{error}"
        ) from None


def _narrowed(array: Array) -> Array:
    """JAX would narrow 64-bit types by itself, but it lets integers wrap in silence."""
    dtype = jax.dtypes.canonicalize_dtype(array.dtype)
    if dtype == array.dtype:
        return array
    narrow = array.astype(dtype)
    if dtype.kind in "iu" and not np.array_equal(narrow, array):
        raise DataError(
            f"An array holds {array[narrow != array][0]}, which JAX's {dtype} cannot. Call "
            'jax.config.update("jax_enable_x64", True), or make the numbers smaller in a map.'
        )
    return narrow


def _even_ranks(graph: Node) -> int:
    """The world size. No rank can tell from its own rows that another has fewer, so none may."""
    ranks = 1
    for node in _all_nodes(graph):
        op = node.op
        if isinstance(op, Batching | RankRows) and op.ranks > 1:
            ranks = op.ranks
            if not _cuts_evenly(node):
                raise InvalidArgumentError(
                    f"A global array needs as many rows from each rank, which {op.label} does not "
                    f"promise. There are {ranks} ranks. {_EVEN_BATCHES} For buckets or cached "
                    "batches, read them whole in each process, with rank=0 and world_size=1."
                )
    return ranks


def _cuts_evenly(node: Node) -> bool:
    op, rows = node.op, node.inputs[0].length
    if not isinstance(op, Batch | CyclicBatch):
        return False
    sizes = (op.size,) if isinstance(op, Batch) else op.sizes
    keeps_remainder = op.keeps_remainder
    ends_evenly = not keeps_remainder or rows == INFINITE or (rows >= 0 and rows % op.ranks == 0)
    return ends_evenly and not any(size % op.ranks for size in sizes)


def _all_nodes(graph: Node) -> Iterator[Node]:
    for node in nodes_of(graph):
        yield from nodes_of(node.op.root.value) if isinstance(node.op, Registered) else [node]
