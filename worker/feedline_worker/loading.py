"""Opens graphs within an executor, each in the namespace of its dataset."""

import gc
import importlib.util
import platform
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from feedline_core.arrays import Array
from feedline_core.blocks.failure import Failure
from feedline_core.errors import FeedlineError, SerializationError, ServiceError
from feedline_core.graph_codec import rebuild
from feedline_core.ops.function import USER_ERRORS
from feedline_core.ops.kinds import Site
from feedline_wire.blobs import Shipped, holds_bytecode, open_blob
from feedline_wire.messages import PYTHON, Graph, Package
from feedline_worker.namespace import GraphState, Namespace
from feedline_worker.process_settings import ProcessSettings
from feedline_worker.variables import Format1Bindings, UnavailableVariable, VariableBindings


class _NamespaceKey(NamedTuple):
    owner: str
    packages: tuple[Package, ...]  # Those that are sent.
    directory: bytes


@dataclass
class _Loaded:
    graph: Graph
    namespace_key: _NamespaceKey
    state: GraphState
    root: Site | None = None


class LoadedGraphs:
    def __init__(self) -> None:
        self._settings = ProcessSettings()
        self._graphs: dict[str, _Loaded] = {}
        self._namespaces: dict[_NamespaceKey, Namespace] = {}
        self._namespace: Namespace | None = None  # The active one.
        self._current: _Loaded | None = None

    def __contains__(self, id_: str) -> bool:
        return id_ in self._graphs

    @property
    def needs_new_process(self) -> bool:
        """Whether the current graph has a module that this process could import only once."""
        return self._namespace is not None and self._namespace.modules.has_failed_reimport

    def load(self, id_: str, graph: Graph, large: dict[str, Array]) -> Failure | None:
        """After a failure, the graph is to be forgotten."""
        small = {blob.digest: blob.data for blob in graph.blobs}

        def get_blob(digest: str) -> Array:
            if digest in large:
                return large[digest]
            return np.frombuffer(small[digest], np.uint8).copy()

        self._activate(None)
        try:
            self._open(id_, graph, get_blob)
        except FeedlineError as error:
            return Failure.of_stream(error)
        except UnavailableVariable as error:
            return Failure.of_stream(SerializationError(str(error)))
        except ModuleNotFoundError as error:
            return Failure.of_stream(_missing(str(error.name)))
        except USER_ERRORS as error:
            return Failure.of_user(error, "Loading the pipeline", f"worker {platform.node()}")
        return None

    def _open(self, id_: str, graph: Graph, get_blob: Callable[[str], Array]) -> None:
        _check_requirements(graph, get_blob)
        packages = {
            package.name: open_blob(get_blob(package.sources))
            for package in graph.packages
            if package.sources
        }
        sources = tuple(package for package in graph.packages if package.sources)
        key = _NamespaceKey(graph.owner or id_, sources, graph.directory)
        namespace = self._namespaces.get(key) or Namespace(packages, self._settings)
        previous = namespace.state
        state = GraphState(_build_bindings(graph, packages, get_blob, previous))
        self._namespaces[key] = namespace
        self._graphs[id_] = loaded = _Loaded(graph, key, state)
        self._enter(loaded)

        def load_blob(digest: str) -> Any:
            # What the last epoch has opened stays open, so a class is built only once.
            for values in (state.blob_values, previous.blob_values if previous else {}):
                if digest in values:
                    return state.blob_values.setdefault(digest, values[digest])
            value = open_blob(get_blob(digest), state.variables.resolve_reference)
            return state.blob_values.setdefault(digest, value)

        loaded.root = Site(rebuild(graph.nodes, load_blob), [])
        state.variables.finish_loading()
        namespace.publish_script_classes()

    def use(self, id_: str) -> Site:
        """Makes this process that of the graph's trainer. Returns the graph's root."""
        loaded = self._graphs[id_]
        self._enter(loaded)
        assert loaded.root is not None
        return loaded.root

    def _enter(self, loaded: _Loaded) -> None:
        if loaded is self._current:
            return
        namespace = self._namespaces[loaded.namespace_key]
        self._activate(namespace)
        self._current = loaded
        namespace.select(loaded.graph, loaded.state)

    def _activate(self, namespace: Namespace | None) -> None:
        if namespace is self._namespace:
            return
        if self._namespace:
            self._namespace.deactivate()
        self._namespace, self._current = namespace, None
        if namespace:
            namespace.activate()

    def forget(self, ids: list[str]) -> None:
        """A namespace goes with its last graph."""
        graphs = [self._graphs.pop(id_).graph for id_ in ids if id_ in self._graphs]
        if not graphs:
            return
        self._activate(None)
        keys = {loaded.namespace_key for loaded in self._graphs.values()}
        has_dropped_modules = any(key.packages for key in self._namespaces.keys() - keys)
        self._namespaces = {key: self._namespaces[key] for key in keys}
        if has_dropped_modules or not all(blob.data for each in graphs for blob in each.blobs):
            gc.collect()  # Sites and modules are in cycles, and may hold much memory.


def _build_bindings(
    graph: Graph,
    packages: dict[str, Shipped],
    get_blob: Callable[[str], Array],
    previous: GraphState | None,
) -> VariableBindings:
    if not graph.trainer_state:
        changed = (package.changed for package in packages.values())
        pickles = {path: data for each in changed for path, data in each.items()}
        return Format1Bindings(pickles, get_blob)
    state = open_blob(get_blob(graph.trainer_state))
    return VariableBindings(state, get_blob, previous.variables if previous else None)


def _check_requirements(graph: Graph, get_blob: Callable[[str], Array]) -> None:
    blobs = (get_blob(blob.digest) for blob in graph.blobs)
    if graph.python != PYTHON and any(map(holds_bytecode, blobs)):
        raise ServiceError(
            f"The pipeline's functions are compiled for Python {graph.python}, but worker "
            f"{platform.node()} runs {PYTHON}. Use one minor version for both."
        )
    for package in graph.packages:
        is_available = package.sources or package.name in sys.modules
        if not (is_available or importlib.util.find_spec(package.name)):
            raise _missing(package.name)


def _missing(module: str) -> ServiceError:
    return ServiceError(
        f"The pipeline imports {module}, which worker {platform.node()} does not have. Install it "
        "on the workers or, if it is your own code, pass it to distribute(py_modules=...)."
    )
