"""What a supervisor tells an executor. Each order gets one reply."""

import signal
from dataclasses import dataclass
from typing import NamedTuple

from feedline_core.schedule.messages import Task
from feedline_wire.messages import Graph

# The arena is a sparse file, so each block can have this much room and cost only what it fills.
SLOT_BYTES = 1 << 35

# It has an executor write out its stacks.
STACK_SIGNAL = signal.SIGUSR2

# One native thread for each executor, as there is one executor for each core.
ENVIRONMENT = {
    **dict.fromkeys(
        "OMP_NUM_THREADS OPENBLAS_NUM_THREADS MKL_NUM_THREADS VECLIB_MAXIMUM_THREADS "  # noqa: SIM905
        "NUMEXPR_NUM_THREADS NUMBA_NUM_THREADS OPENCV_FOR_THREADS_NUM RAYON_NUM_THREADS "
        "POLARS_MAX_THREADS".split(),
        "1",
    ),
    "TOKENIZERS_PARALLELISM": "false",
    # Executors have to agree on the order of a set.
    "PYTHONHASHSEED": "0",
    # Otherwise glibc returns each large array's pages, and faults them in again for the next.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
}


class Place(NamedTuple):
    offset: int
    size: int
    spilled: bool = False


@dataclass(frozen=True)
class Load:
    """A descriptor follows for each blob that has no data. The reply is a failure, or `None`."""

    id: str
    graph: Graph


@dataclass(frozen=True)
class Perform:
    """The block is to be written at `offset` of the arena. The reply is `Done` or `Failed`."""

    task: Task
    chunks: dict[int, Place]
    offset: int
    condemned: dict[int, str] | None  # Set when the task has crashed an executor.


@dataclass(frozen=True)
class Declined:
    """A reply to `Load` or `Perform`: the graph's modules have to be imported by a new process."""


@dataclass(frozen=True)
class Forget:
    ledgers: list[int]
    graphs: list[str]
