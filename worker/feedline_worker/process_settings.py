"""Makes an executor's process like the trainer's: its directory, environment and settings."""

import builtins
import logging
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from feedline_core.library_settings import apply_settings, get_changed_settings
from feedline_wire.environment import is_rank_variable
from feedline_wire.messages import Graph
from feedline_wire.trainer_state import MISSING, TrainerState
from feedline_worker.orders import ENVIRONMENT
from feedline_worker.string_hash import build_hash_function

_VARIABLE = "environment variable"
_LIBRARY = "library setting"

# One of the two kinds above, and a name.
type _Key = tuple[str, str]
# What a dataset's code has changed, such as a constructor: the graph's value, and the new one.
type SettingChanges = dict[_Key, tuple[Any, Any]]


class ProcessSettings:
    """Each `apply` starts from the worker's own settings, so nothing of an earlier graph stays."""

    def __init__(self) -> None:
        self._worker_environment = {
            name: value for name, value in os.environ.items() if not is_rank_variable(name)
        }
        self._worker_argv = sys.argv
        self._logger_names: list[str] = []
        self._graph_values: dict[_Key, Any] = {}
        self._sent_variable_names: set[str] = set()

    def apply(
        self, graph: Graph, state: TrainerState, argv: list[str] | None, changes: SettingChanges
    ) -> None:
        """Applies the graph's settings, then each of `changes` whose original value still holds."""
        try:
            os.chdir(graph.directory)
        except OSError:  # Another host need not have it. Relative paths must then find nothing.
            os.chdir("/")
        for name in self._logger_names:
            logging.getLogger(name).setLevel(logging.NOTSET)
        for level in graph.log_levels:
            logging.getLogger(level.logger).setLevel(level.level)
        self._logger_names = [level.logger for level in graph.log_levels]
        sys.argv = list(argv or self._worker_argv)
        builtins.hash = build_hash_function(state.hash_secret)

        entries = (os.fsdecode(entry).partition("=") for entry in graph.environment)
        sent = {name: value if separator else MISSING for name, separator, value in entries}
        self._sent_variable_names = set(sent)
        environment = self._worker_environment | sent | ENVIRONMENT
        self._graph_values = _combine_values(environment, state.settings)
        changed_values = {
            key: new_value
            for key, (old_value, new_value) in changes.items()
            if self._graph_values.get(key, MISSING) == old_value
        }
        _set_values(self._graph_values | changed_values)

    def get_changes(self) -> SettingChanges:
        """Returns what differs from the graph of the last `apply`."""
        values = _get_values()
        pairs = {
            key: (self._graph_values.get(key, MISSING), values.get(key, MISSING))
            for key in self._graph_values | values
        }
        return {key: (old, new) for key, (old, new) in pairs.items() if old != new}

    @contextmanager
    def preserve(self) -> Iterator[None]:
        """Undoes what an import sets, where the trainer has a value from after that import."""
        settings = get_changed_settings()
        variables = {name: os.environ.get(name, MISSING) for name in self._sent_variable_names}
        try:
            yield
        finally:
            _set_values(_combine_values(dict(os.environ) | variables, settings))


def _combine_values(environment: Mapping[str, Any], settings: Mapping[str, Any]) -> dict[_Key, Any]:
    values = {(_VARIABLE, name): value for name, value in environment.items()}
    return values | {(_LIBRARY, name): value for name, value in settings.items()}


def _get_values() -> dict[_Key, Any]:
    return _combine_values(os.environ, get_changed_settings())


def _set_values(values: dict[_Key, Any]) -> None:
    """Deletes or resets what is absent from `values`, or `MISSING` there."""
    by_kind: dict[str, dict[str, Any]] = {_VARIABLE: {}, _LIBRARY: {}}
    for (kind, name), value in values.items():
        if value is not MISSING:
            by_kind[kind][name] = value
    environment, current = by_kind[_VARIABLE], dict(os.environ)
    for name in current.keys() - environment.keys():
        del os.environ[name]
    os.environ.update(environment.items() - current.items())
    apply_settings(by_kind[_LIBRARY])
