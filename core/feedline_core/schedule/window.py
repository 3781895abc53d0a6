"""How far a reader runs ahead of its consumer."""

from feedline_core.graph import AUTOTUNE
from feedline_core.ops.kinds import Site
from feedline_core.ops.mapping import Prefetch

_MAX_DEPTH = 64


class Window:
    """Blocks ahead for each executor. It deepens when it was full and still ran dry."""

    def __init__(self, root: Site, budget: int, depth: int) -> None:
        self.budget = budget
        self.depth = depth
        self._elements = _prefetched(root)
        self._was_full = False

    def has_room(
        self, slots: int, blocks: int, elements: int, nbytes: int, is_starved: bool = False
    ) -> bool:
        """Whether to start another block, given what is ahead and the bytes it would come to.

        While the consumer waits for one slow block, no executor need stand idle.
        """
        if not blocks:
            return True
        if nbytes > self.budget:
            return False
        room = blocks < self.depth * slots or elements < self._elements
        self._was_full |= not room
        return room or (is_starved and blocks < _MAX_DEPTH * slots)

    def ran_dry(self) -> None:
        if self._was_full:
            self.depth = min(self.depth + 1, _MAX_DEPTH)
            self._was_full = False


def _prefetched(site: Site) -> int:
    """The elements that `prefetch` asks for, where they are the consumer's own elements."""
    own = site.op.elements if isinstance(site.op, Prefetch) else AUTOTUNE
    same_elements = site.op.independent and site.length == site.inputs[0].length
    return max(own, _prefetched(site.inputs[0]) if same_elements else 0)
