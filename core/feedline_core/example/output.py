"""What each kind of feature has to provide."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from feedline_core.blocks.columns import Column
from feedline_core.example.elements import Elements
from feedline_core.example.scanner import Scan
from feedline_core.example.slots import Slot
from feedline_core.specs import Shape, Spec


class Output(ABC):
    """One entry of the parsed dict. Its constructor checks the feature's arguments."""

    slots: Sequence[Slot]

    @abstractmethod
    def spec(self, batch: Shape) -> Spec:
        """`batch` is the shape of an element's records: `()` or `(size,)`."""

    @abstractmethod
    def build(self, scan: Scan, elements: Elements) -> Column:
        """A tensor for each element. Raises `BadRecords` where a record's lists disagree."""
