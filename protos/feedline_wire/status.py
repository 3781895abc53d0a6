"""What workers report of their load, and what the dispatcher makes of it.

These are shown to people and to monitors, so they hold names and numbers, and nothing of a graph.
"""

from dataclasses import dataclass, field


@dataclass
class Output:
    """Of the tasks that ended. Elements and bytes count only what went to trainers."""

    graph: str = ""
    tasks: int = 0
    elements: int = 0
    nbytes: int = 0
    seconds: float = 0


@dataclass(frozen=True)
class Memory:
    process_bytes: int = 0  # Private to the supervisor and its executors.
    block_bytes: int = 0
    spilled_bytes: int = 0


@dataclass(frozen=True)
class Heartbeat:
    """A worker's last `seconds`. Trainers send it tasks directly, so only it knows of them."""

    seconds: float
    busy_seconds: float  # Summed over its executors.
    memory: Memory
    outputs: list[Output] = field(default_factory=list)


@dataclass(frozen=True)
class WorkerStatus:
    name: str
    address: str
    incarnation: int
    draining: bool
    executors: int
    busy_executors: float
    elements_per_second: float
    bytes_per_second: float
    process_bytes: int
    block_bytes: int
    budget_bytes: int
    spilled_bytes: int


@dataclass(frozen=True)
class JobStatus:
    name: str
    epoch: int
    readers: int
    ranks: int
    busy_executors: float
    elements_per_second: float
    bytes_per_second: float


@dataclass(frozen=True)
class ClusterStatus:
    version: str
    incarnation: int
    uptime_seconds: float
    trainers: int
    workers_wanted: int
    workers: list[WorkerStatus]
    jobs: list[JobStatus]
