"""Where in a stream a read begins, and what travels with blocks so that it can begin anywhere."""

from collections.abc import Sequence
from dataclasses import dataclass

from feedline_core.arrays import Ints


@dataclass(frozen=True)
class Start:
    """A read gives `position` first. `anchors` are those of `anchored`, which is no later."""

    position: int = 0
    anchored: int = -1  # With none, the stages beneath run from their beginning.
    anchors: Sequence[Ints] = ()
    checks: Sequence[Mark] = ()  # From the ledgers that were lost, for new ones to agree with.


@dataclass(frozen=True)
class Mark:
    """What one site knows of its outputs from `low` to `high`: enough to anchor any of them."""

    site: int
    pass_id: int
    low: int
    high: int
    parts: Sequence[Ints]
    check: Sequence[int] = ()  # A number of its outputs, and a checksum that they must give again.


# The marks that anchor each element of one block.
Trail = Sequence[Mark]
