"""One iterator's elements, moved to one device."""

import weakref
from typing import Any

from feedline.adapters.numbers import Mover
from feedline.iterators.dealer import Dealer
from feedline.iterators.epoch import Place
from feedline.iterators.flight import received
from feedline.iterators.iterator import Iterator
from feedline.reading import may_draw_here
from feedline_core.graph import Node

# One to be ready, and one on its way while the trainer takes that.
AHEAD = 2


def usable_ahead(graph: Node, ahead: int) -> int:
    # The global generators cannot be seeded in the background, beside the trainer.
    return 0 if ahead and may_draw_here(graph) else ahead


class Moved:
    """Moves `ahead` elements in a thread. Its place is that of what `next` has handed out."""

    def __init__(self, source: Iterator, move: Mover, ahead: int) -> None:
        self.source, self._move = source, move
        ahead = usable_ahead(source._place().epoch.graph, ahead)
        self._dealer = Dealer(source, [move], ahead) if ahead else None
        self.close = weakref.finalize(self, (self._dealer or source).close)

    def next(self) -> Any:
        if self._dealer:
            return received(self._dealer.take((0,))[0])
        return received(self._move(next(self.source)))

    def place(self) -> Place:
        return self._dealer.consumed()[0] if self._dealer else self.source._place()
