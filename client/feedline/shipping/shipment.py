"""A planned graph, packed with all that workers need of the trainer."""

import ctypes
import logging
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from importlib.machinery import ModuleSpec
from typing import Any, cast
from weakref import WeakKeyDictionary

from feedline.shipping.environment import Requested, build_environment, find_named_variables
from feedline.shipping.modules import find_packages
from feedline.shipping.pickling import Pickled, add_import, pack
from feedline.shipping.reach import Reach
from feedline.shipping.variables import VariablePacker
from feedline_core.bytecode import summarize_code
from feedline_core.errors import SerializationError
from feedline_core.graph import Blob, Node, nodes_of
from feedline_core.graph_codec import Unopened, flatten
from feedline_core.library_settings import get_changed_settings
from feedline_core.ops.mapping import Map
from feedline_core.stored_fields import list_blobs
from feedline_core.stream_version import get_stream_version
from feedline_wire import codec
from feedline_wire.blobs import PackedBlob, Shipped, Sources
from feedline_wire.messages import PYTHON, BlobRecord, Graph, Hold, LogLevel, Package
from feedline_wire.trainer_state import TrainerState

_INLINE_BYTES = 256 << 10
_HASH_SECRET_BYTES = 16
_EAGER_NAMES = frozenset({"num_parallel_calls", "ThreadPoolExecutor", "Thread", "__subclasses__"})
_READS_COMMAND_LINE = re.compile(rb"argv|parse_(known_)?args")

_constants: WeakKeyDictionary[Blob[Any], Pickled] = WeakKeyDictionary()


@dataclass(frozen=True)
class Shipment:
    id: str
    hold: Hold
    blobs: dict[str, PackedBlob]
    packages: list[Package]
    has_code: bool = True  # It has none if its graph came from the dispatcher.


@dataclass(frozen=True, kw_only=True)
class ShippingOptions:
    owner: str = ""  # As in `Graph`.
    py_modules: Mapping[str, ModuleSpec] = field(default_factory=dict)
    env_vars: Requested = field(default_factory=dict)
    sends_whole_environment: bool = False
    # Whether other trainers compute part of the same stream: other ranks, or an earlier run.
    is_stream_shared: bool = False


def ship(root: Node, options: ShippingOptions) -> Shipment:
    """Functions are pickled anew each time, so that workers see what they reach as it is now."""
    packer = VariablePacker(options.py_modules)
    settings = get_changed_settings()
    requested = {name: value or os.environ.get(name) for name, value in options.env_vars.items()}
    op_blobs: dict[Blob[Any], PackedBlob] = {}
    for node in nodes_of(root):
        for blob in list_blobs(node.op):
            if blob not in op_blobs:
                op_blobs[blob] = _pack_op_blob(blob, node.op.label, packer, [requested, settings])
    digests = {blob: packed.digest for blob, packed in op_blobs.items()}
    state = TrainerState(
        values=packer.get_values(),
        variables=packer.get_variables(),
        caches=packer.get_caches(),
        code_names=packer.get_code_names(),
        loaded_modules=packer.loaded_modules,
        eager_imports=_list_eager_imports(root, packer),
        settings=settings,
        hash_secret=_get_hash_secret(root, packer, is_stream_shared=options.is_stream_shared),
    )
    state_blob = pack(state, "The trainer's state").blob
    packages = find_packages(_collect_imports(packer), options.py_modules)
    package_blobs = {name: _pack_sources(sources) for name, sources in packages.items() if sources}
    blobs = [state_blob, *op_blobs.values(), *package_blobs.values(), *packer.list_blobs()]
    blobs_by_digest = {blob.digest: blob for blob in blobs}
    graph = Graph(
        nodes=flatten(root, lambda blob, _: digests[blob]),
        blobs=[_record(blob) for _, blob in sorted(blobs_by_digest.items())],
        packages=[
            Package(name, package_blobs[name].digest if name in package_blobs else "")
            for name in sorted(packages)
        ],
        python=PYTHON,
        directory=os.getcwdb(),
        environment=build_environment(
            requested=options.env_vars,
            names=(name for reach in packer.reaches for name in find_named_variables(reach)),
            sources=(source for each in packages.values() for *_, source in (each or {}).values()),
            is_whole=options.sends_whole_environment,
        ),
        log_levels=_log_levels(),
        owner=options.owner,
        trainer_state=state_blob.digest,
    )
    hold = Hold(codec.encode("Graph", graph))
    return Shipment(hold.id, hold, blobs_by_digest, graph.packages)


def _pack_op_blob(
    blob: Blob[Any], label: str, packer: VariablePacker, context: list[object]
) -> PackedBlob:
    if blob.constant:
        if blob not in _constants:
            _constants[blob] = pack(blob.value, label)
        pickled = _constants[blob]
        reach = packer.find_reach(pickled)
    else:
        pickled, reach = packer.pickle_blob(blob.value, label)
    _check_subclasses(reach, label)
    version = packer.add_variables(reach, context=[*context, find_named_variables(reach)])
    if blob.constant:
        return pickled.blob
    # An executor keeps a blob open, with its instance, until the digest changes. So the version
    # of what it reaches follows the pickle, where unpickling ignores it.
    return PackedBlob([pickled.data + version.encode(), *pickled.buffers])


def _check_subclasses(reach: Reach, label: str) -> None:
    """Workers do not run the script, so they have only those of its classes that a pickle holds."""
    if not reach.uses_any_name(frozenset({"__subclasses__"})):
        return
    copied_classes = [cls for pickled in reach.pickles for cls in pickled.copied_classes]
    for cls in (*reach.classes.values(), *copied_classes):
        subclasses: list[type] = type.__subclasses__(cls)
        for subclass in subclasses:
            if subclass.__module__ == "__main__" and subclass not in copied_classes:
                raise SerializationError(
                    f"{label} calls __subclasses__(), which on workers would lack "
                    f"{subclass.__qualname__}, since the script defines it. Move that class to a "
                    "module, or keep the classes in a dict."
                )


def _collect_imports(packer: VariablePacker) -> dict[str, bool]:
    imports: dict[str, bool] = {}
    for reach in packer.reaches:
        for name in sorted(reach.module_names):
            add_import(imports, name, optional=True)
        for pickled in reach.pickles:
            for name, optional in pickled.imports.items():
                add_import(imports, name, optional=optional)
    for path, value in packer.get_values().items():
        if value.handles:  # They come from importing the module.
            add_import(imports, path[0], optional=True)
    return imports


def _list_eager_imports(root: Node, packer: VariablePacker) -> tuple[str, ...]:
    """Returns the modules that workers cannot leave to be imported when a function needs them.

    An import unbinds the trainer's values, which a call in another thread would see. And a subclass
    exists only once its module has been imported.
    """
    has_threads = any(isinstance(node.op, Map) and node.op.threads > 1 for node in nodes_of(root))
    if not (has_threads or any(reach.uses_any_name(_EAGER_NAMES) for reach in packer.reaches)):
        return ()
    names = {name for reach in packer.reaches for name in reach.module_names}
    return tuple(sorted(names & packer.loaded_modules))


def _pack_sources(sources: Sources) -> PackedBlob:
    reads_command_line = any(_READS_COMMAND_LINE.search(each) for *_, each in sources.values())
    shipped = Shipped(sources, changed={}, argv=list(sys.argv) if reads_command_line else None)
    return pack(shipped, "A module").blob


def _get_hash_secret(root: Node, packer: VariablePacker, *, is_stream_shared: bool) -> bytes | None:
    calls_hash = any(
        "hash" in summarize_code(code).global_names and code.co_name != "__hash__"
        for reach in packer.reaches
        for code in reach.codes.values()
    )
    if not calls_hash or not sys.flags.hash_randomization or get_stream_version(root) == 1:
        return None  # Executors run with PYTHONHASHSEED=0.
    if is_stream_shared and not os.environ.get("PYTHONHASHSEED", "").isdigit():
        return b""
    return bytes((ctypes.c_char * _HASH_SECRET_BYTES).in_dll(ctypes.pythonapi, "_Py_HashSecret"))


def reship(root: Node, registered: Graph) -> Shipment:
    """A graph over the blobs of one that the dispatcher holds."""
    nodes = flatten(root, lambda blob, _: cast(Unopened, blob).digest)
    hold = Hold(codec.encode("Graph", replace(registered, nodes=nodes)))
    return Shipment(hold.id, hold, {}, registered.packages, has_code=False)


def _log_levels() -> list[LogLevel]:
    """So that workers make just the records that this process would keep."""
    loggers = [("", logging.root), *sorted(logging.root.manager.loggerDict.copy().items())]
    return [LogLevel(name, level) for name, each in loggers if (level := getattr(each, "level", 0))]


def _record(blob: PackedBlob) -> BlobRecord:
    return BlobRecord(
        blob.digest, blob.size, b"".join(blob.pieces) if blob.size <= _INLINE_BYTES else b""
    )
