"""The messages of the service, besides those that the scheduler knows."""

import hashlib
import sys
from dataclasses import dataclass, field

from feedline_core.graph_codec import NodeRecord
from feedline_core.places import Start
from feedline_core.schedule.messages import Done, Ended, Question, Supply, Worker

# Pickled code runs only on the minor version that made it.
PYTHON = "{}.{}".format(*sys.version_info)


@dataclass(frozen=True)
class BlobRecord:
    digest: str
    size: int
    data: bytes = field(default=b"", repr=False)  # A small blob travels within its graph.


@dataclass(frozen=True)
class Package:
    """A top-level module that the graph's code imports."""

    name: str
    sources: str = ""  # The digest of a blob. Without one, workers must have it installed.


@dataclass(frozen=True)
class LogLevel:
    logger: str
    level: int


@dataclass(frozen=True)
class Graph:
    nodes: list[NodeRecord]
    blobs: list[BlobRecord]
    packages: list[Package]
    python: str
    directory: bytes
    environment: list[bytes] = field(repr=False)  # "NAME=value", or "NAME" to unset it.
    log_levels: list[LogLevel] = field(default_factory=list)
    owner: str = ""  # Graphs of one owner share their modules and instances in an executor.
    trainer_state: str = ""  # The digest of a blob that holds a `TrainerState`.


@dataclass(frozen=True)
class Name:
    text: str


@dataclass(frozen=True)
class Hold:
    """Has the dispatcher keep a graph until it is dropped, or the trainer has gone."""

    graph: bytes = field(repr=False)

    @property
    def id(self) -> str:
        return hashlib.sha256(self.graph).hexdigest()


@dataclass(frozen=True)
class Holding:
    """The graph can be read once the `missing` blobs have been put."""

    graph: str
    missing: list[str]
    refusal: str = ""  # Why it cannot be read at all.


@dataclass(frozen=True)
class Drop:
    graph: str


@dataclass(frozen=True)
class Hello:
    worker: Worker
    graphs: list[str]  # Those that it still has from an earlier dispatcher.


@dataclass(frozen=True)
class Roster:
    workers: list[Worker]


@dataclass(frozen=True)
class Draining:
    """The worker is about to leave, and is to be given no more tasks."""

    worker: int


@dataclass(frozen=True)
class Stall:
    """An executor has been at one element for long. It may be slow, or it may hang."""

    graph: str
    site: int
    origin: list[int]  # Empty if the op shows none.
    seconds: float
    stacks: str
    worker: str = ""


@dataclass(frozen=True)
class Left:
    worker: int


@dataclass(frozen=True)
class Parting:
    """A rank stopped reading an epoch before its end, and consumed nothing from `position` on."""

    epoch: int
    position: int


@dataclass(frozen=True)
class Member:
    """A rank of a job. It tells its own past, so that a new dispatcher can judge it too."""

    job: str
    pipeline: str  # The digest of its outline.
    code: str  # Ranks share their stages only if this agrees too.
    rank: int
    ranks: int
    epoch: int
    first_epoch: int
    partings: list[Parting]
    functions: list[str] = field(default_factory=list)  # Each one's signature, a space, its op.


@dataclass(frozen=True)
class Open:
    """It is answered with `Admitted`, or with a failure."""

    reader: int  # The trainer's own number, as in the messages below.
    graph: str
    pass_id: int
    start: Start
    member: Member | None = None
    epoch: int = 0  # Only the status shows it.


@dataclass(frozen=True)
class Admitted:
    pass


@dataclass(frozen=True)
class Stop:
    """The reader may not go past a position, since another rank did not."""

    at: Ended


@dataclass(frozen=True)
class Attach:
    """Makes the reader a holder of a shared cursor."""

    reader: int
    cursor: str
    holder: int
    creates: bool
    returns: bool  # It was one before its connection broke.
    spec: bytes = b""


@dataclass(frozen=True)
class Point:
    """Starts a cursor's next incarnation.

    Without a graph, that is its own graph's next epoch; or, if it names an incarnation, none.
    """

    number: int
    graph: str = ""
    epoch: int = 0
    start: Start = field(default_factory=Start)
    spec: bytes = b""
    incarnation: int = 0  # The least that it may be.


@dataclass(frozen=True)
class Attached:
    incarnation: int
    epoch: int
    position: int
    spec: bytes
    number: int = 0  # Of the `Point` that it answers.


@dataclass(frozen=True)
class Register:
    reader: int
    id: str
    graph: str
    about: bytes


@dataclass(frozen=True)
class Lookup:
    reader: int
    id: str
    removes: bool = False


@dataclass(frozen=True)
class Found:
    hold: Hold
    about: bytes


@dataclass(frozen=True)
class Say:
    reader: int
    message: Question | Point


@dataclass(frozen=True)
class Close:
    reader: int


@dataclass(frozen=True)
class Greeting:
    incarnation: int
    token: str = field(default="", repr=False)


@dataclass(frozen=True)
class Cancel:
    tasks: list[int]


@dataclass(frozen=True)
class Lent:
    """The block lies at `offset` of the worker's arena, and stays until it is released."""

    done: Done
    offset: int


@dataclass(frozen=True)
class Release:
    offset: int


@dataclass(frozen=True)
class FetchRequest:
    incarnation: int
    supplies: list[Supply]
