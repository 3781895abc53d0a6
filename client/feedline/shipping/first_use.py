"""Finds the handles that a pipeline's code opens on first use, and the flags that go with them.

A setter only assigns a name. A function that opens a handle on first use also reads that name.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from feedline.shipping.reach import CONSTRUCTOR_NAMES, Reach
from feedline_core.bytecode import summarize_code
from feedline_wire.trainer_state import Handle, HandleKind, Path, get_type_name, resolve_path


class FirstUseAnalysis:
    """The names that each reached function both reads and assigns."""

    def __init__(self, reaches: Iterable[Reach]) -> None:
        codes = (code for reach in reaches for code in reach.codes.values())
        summaries = (
            summarize_code(code) for code in codes if code.co_name not in CONSTRUCTOR_NAMES
        )
        self._assignments = [
            summary.assigned_names & (summary.read_names | summary.strings) for summary in summaries
        ]
        self._assigned_names = {name for names in self._assignments for name in names}

    def mark_handles(
        self, handles: Mapping[Path, Sequence[Handle]], variables: Mapping[Path, Path]
    ) -> dict[Path, list[Handle]]:
        """Returns `handles` with `assigned_depth` set, and with a handle for each flag.

        Args:
            handles: Those of each value, by its key.
            variables: The key of each variable's value.
        """
        marked = {key: [self._mark_handle(each, key) for each in handles[key]] for key in handles}
        for path, key in variables.items():
            if any(handle.assigned_depth == 0 for handle in marked[key]):
                for flag_path in self._find_flags(path):
                    if variables.get(flag_path) == flag_path and not marked[flag_path]:
                        type_names = (get_type_name(resolve_path(flag_path)),)
                        flag = Handle((), type_names, HandleKind.PER_PROCESS, assigned_depth=0)
                        marked[flag_path] = [flag]
        return marked

    def _mark_handle(self, handle: Handle, key: Path) -> Handle:
        for depth, step in enumerate((key[-1], *handle.steps)):
            if step in self._assigned_names:
                return handle._replace(assigned_depth=depth)
        return handle

    def _find_flags(self, handle_path: Path) -> Iterator[Path]:
        """Yields the booleans beside a handle that may say whether it is open."""
        for names in self._assignments:
            if handle_path[-1] in names:
                paths = ((*handle_path[:-1], name) for name in names)
                yield from (path for path in paths if type(resolve_path(path)) is bool)
