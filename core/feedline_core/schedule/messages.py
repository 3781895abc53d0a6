"""What readers, the scheduler and workers tell each other. A worker goes by its incarnation."""

import enum
from dataclasses import dataclass, field
from typing import Any

from feedline_core.arrays import Ints
from feedline_core.blocks.failure import Failure
from feedline_core.notes import Notes
from feedline_core.places import Start, Trail


@dataclass(frozen=True)
class Worker:
    incarnation: int
    slots: int
    memory: int
    name: str = ""
    address: str = ""
    local_address: str = ""  # Where trainers on its host get shared memory.
    python: str = ""


@dataclass(frozen=True)
class Supply:
    """Where some elements lie: runs of `counts[i]` rows of `chunks[i]`, from `rows[i]` on."""

    chunks: Ints
    rows: Ints
    counts: Ints


@dataclass(frozen=True)
class Holder:
    worker: Worker
    chunks: list[int]


@dataclass(frozen=True)
class Inputs:
    """What a task takes from the ledgers, in the order in which its ops will ask."""

    answers: list[int] = field(default_factory=list)
    supplies: list[Supply] = field(default_factory=list)
    holders: list[Holder] = field(default_factory=list)


@dataclass(frozen=True)
class Task:
    """Work that any executor can do, any number of times, with the same result.

    With a `ledger`, it runs the op at `site` on its inputs from `start` to `stop`, and the worker
    keeps the outputs as a chunk under the task's id. Without, it reads those positions of the root.
    """

    id: int
    graph: str
    pass_id: int
    start: int
    stop: int
    inputs: Inputs
    site: int = 0
    ledger: int = 0
    lane: int = 0  # With the ledger, it names the parked state that the task goes on from.
    input: int = 0  # Which of a serial op's inputs.
    offset: int = 0
    # Nonzero when lost work is done again: where an expanding op stops.
    limit: int = 0
    recorded: Ints | None = None  # The lost chunk's counts.
    alone: bool = False
    origins: bool = False
    stretch: float = 1.0  # How many ordinary turns it was sized to take.
    resume: Start | None = None  # Only within a trainer, for the stage that receives.


@dataclass(frozen=True)
class Done:
    task: int
    rows: int
    nbytes: int
    seconds: float
    notes: Notes | None = None
    parked: bool = False  # State waits on the executor, as `lane`.
    lane: int = 0
    counts: Ints | None = None  # An expanding op's outputs for each input that it reached.
    consumed: int = 0  # The others are a serial op's.
    wants: int = 0
    row_hashes: Ints | None = None  # Also a cache's. A replay has to give the same.
    held: float = 0.0  # The seconds from when its inputs were at hand, with its wait for a turn.
    waited: float = 0.0  # Those of its `seconds` that went by in waiting for storage.
    trail: Trail = ()  # Only within a trainer, from the stage that receives.


class Cause(enum.IntEnum):
    ERROR = 0  # Doing it again would not help.
    CRASH = 1
    UNREACHABLE = 2
    STATE_LOST = 3


@dataclass(frozen=True)
class Failed:
    task: int
    cause: Cause
    failure: Failure


@dataclass(frozen=True)
class Ask:
    """A reader wants `blocks` more ranges of up to `size`, and needs nothing before `floor`."""

    blocks: int
    size: int
    floor: int


@dataclass(frozen=True)
class Relocate:
    """A reader's task failed, so it asks again where that range's inputs are."""

    start: int
    stop: int


@dataclass(frozen=True)
class Located:
    start: int
    stop: int
    inputs: Inputs
    notes: Notes | None = None  # Of the stages' tasks since the last answer.
    trail: Trail = ()


@dataclass(frozen=True)
class Ended:
    """The stream ends at `position`: by itself, or with a failure that nothing can follow."""

    position: int
    failure: Failure | None = None
    notes: Notes | None = None


@dataclass(frozen=True)
class Evicted:
    """The reader lags too far behind the job's others. It is to open another from its anchors."""


@dataclass(frozen=True)
class Claim:
    """A holder of a shared cursor wants its next element. The same `number` gets the same one."""

    holder: int
    number: int
    incarnation: int = 0
    cached: int = 0  # It has that incarnation's elements from the cursor up to here.
    peek: bool = False  # Leave the cursor where it is.


@dataclass(frozen=True)
class Fetched:
    """The holder needs nothing more for the claims that it has made."""

    holder: int
    leaves: bool = False


@dataclass(frozen=True)
class Granted:
    holder: int
    number: int
    incarnation: int
    position: int
    located: Located | None = None  # Unless the holder has the element already.
    ended: Ended | None = None
    graph: str = ""
    pass_id: int = 0


@dataclass(frozen=True)
class Run:
    worker: int
    task: Task


@dataclass(frozen=True)
class Free:
    """Drops chunks, and whatever is queued or parked for whole ledgers."""

    worker: int
    chunks: list[int]
    ledgers: list[int]


@dataclass(frozen=True)
class Released:
    """A draining worker holds nothing that is needed."""

    worker: int


@dataclass(frozen=True)
class Tell:
    reader: int
    message: Any


Question = Ask | Relocate | Claim | Fetched
