"""One dataset's share of an executor: its copy of the user's modules, classes and instances.

An executor runs one task at a time, so it serves several datasets by swapping their namespaces.
Installed libraries are imported once, for all of them.
"""

import sys
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from cloudpickle import cloudpickle

from feedline_wire.blobs import Shipped
from feedline_wire.messages import Graph
from feedline_wire.trainer_state import MISSING, Path, resolve_path, set_step
from feedline_worker.process_settings import ProcessSettings, SettingChanges
from feedline_worker.shipped import ShippedModules
from feedline_worker.variables import VariableBindings


@dataclass(eq=False)
class GraphState:
    """What differs between the graphs of one namespace, such as those of two epochs."""

    variables: VariableBindings
    blob_values: dict[str, Any] = field(default_factory=dict)  # By digest.
    # Unpickling a class that is known already sets its attributes again.
    class_attributes: dict[type, dict[str, Any]] = field(default_factory=dict)


class Namespace:
    def __init__(self, packages: Mapping[str, Shipped], settings: ProcessSettings) -> None:
        self.modules = ShippedModules(packages, self._wrap_import)
        self.state: GraphState | None = None  # The last that was selected.
        self._argv = next((each.argv for each in packages.values() if each.argv), None)
        self._settings = settings
        self._setting_changes: SettingChanges = {}
        self._copied_classes: weakref.WeakValueDictionary[str, type] = weakref.WeakValueDictionary()
        self._main_module = ModuleType("__main__")
        self._cache_versions: dict[Path, str] = {}
        self._is_selected = False

    def activate(self) -> None:
        self.modules.activate()
        # cloudpickle knows the classes that a script defines by ids, which all its datasets share.
        cloudpickle._DYNAMIC_CLASS_TRACKER_BY_ID = self._copied_classes
        sys.modules["__main__"] = self._main_module

    def deactivate(self) -> None:
        self.deselect()
        self.modules.deactivate()

    def select(self, graph: Graph, state: GraphState) -> None:
        """Gives the process, modules and classes the values of one graph. It has to be active."""
        self.deselect()
        self._settings.apply(graph, state.variables.state, self._argv, self._setting_changes)
        self.state, self._is_selected = state, True
        for cls, attributes in state.class_attributes.items():
            for name in {*vars(cls), *attributes}:
                set_step(cls, name, attributes.get(name, MISSING))
        for path, version in state.variables.state.caches.items():
            if self._cache_versions.setdefault(path, version) != version:
                self._cache_versions[path] = version
                if clear_cache := getattr(resolve_path(path), "cache_clear", None):
                    clear_cache()
        state.variables.bind()

    def deselect(self) -> None:
        if self.state and self._is_selected:
            self._is_selected = False
            self._setting_changes = self._settings.get_changes()
            self.state.variables.unbind()
            classes = self._copied_classes.values()
            self.state.class_attributes = {cls: dict(vars(cls)) for cls in classes}

    def publish_script_classes(self) -> None:
        """A named tuple passes between stages as its name, and is looked up by that."""
        for cls in self._copied_classes.values():
            if cls.__module__ == "__main__":
                setattr(self._main_module, cls.__name__, cls)

    @contextmanager
    def _wrap_import(self, module_name: str) -> Iterator[None]:
        assert self.state is not None
        variables = self.state.variables
        is_loaded_in_trainer = module_name in variables.state.loaded_modules
        settings_context = self._settings.preserve() if is_loaded_in_trainer else nullcontext()
        with variables.wrap_import(module_name), settings_context:
            yield
