"""Words a worker's report of an element that is taking long."""

from contextlib import suppress

import numpy as np

from feedline_core.errors import FeedlineError
from feedline_core.ops.kinds import Site
from feedline_wire.messages import Stall


def told(stall: Stall, root: Site | None) -> str:
    op, element = "A function", "one element"
    # A process without the pipeline's code cannot name all of it.
    with suppress(FeedlineError, IndexError):
        if root:
            op = root.sites[stall.site].op.label
            element = root.describe(np.array(stall.origin, np.uint64)) if stall.origin else element
    return (
        f"{op} has been working on {element} for {stall.seconds:.0f} s, on worker {stall.worker}. "
        f"It is left running.\n{stall.stacks}"
    )
