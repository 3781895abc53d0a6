"""The three kinds of op, and what the engine hands to them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from feedline_core.abstract import Abstract
from feedline_core.arrays import Array, Ints, Keys
from feedline_core.blocks import origins as origins_
from feedline_core.blocks.block import Block
from feedline_core.blocks.columns import Column
from feedline_core.blocks.failure import Failure
from feedline_core.blocks.origin_text import format_origin
from feedline_core.errors import FeedlineError
from feedline_core.graph import INFINITE, UNKNOWN, Node, Op
from feedline_core.places import Start, Trail
from feedline_core.schedule.sizing import Sizer


class Site:
    """One place in a plan. A node that a graph uses twice stands at two sites."""

    def __init__(self, node: Node, sites: list[Site], stopwatches: tuple[str, ...] = ()) -> None:
        self.id = len(sites)
        self.sites = sites
        sites.append(self)
        self.node, self.op, self.key, self.length = node, node.op, node.key, node.length
        self.stopwatches = stopwatches  # The tallies of the ops above that time their inputs.
        beneath = stopwatches + node.op.stopwatches
        self.inputs: list[Site] = [Site(child, sites, beneath) for child in node.inputs]
        # Static: nothing at or beneath it needs a ledger, and its length is known.
        self.static: bool = (
            isinstance(self.op, Indexed)
            and self.length != UNKNOWN
            and all(site.static for site in self.inputs)
        )
        self.grain: int = self.op.grain(max((site.grain for site in self.inputs), default=1))

    def count(self, n: int) -> int:
        """`min(n, length)`, for a site of known length."""
        return n if self.length == INFINITE else min(n, self.length)

    def describe(self, origin: Keys) -> str:
        """Names the record that an element came from, or for a batch, its members' records."""
        return format_origin(origin, lambda node, position: self.sites[node].op.describe(position))

    def user_failure(self, error: BaseException, origin: Keys) -> Failure:
        return Failure.of_user(error, self.op.label, self.describe(origin))

    def failure(self, error: FeedlineError, origin: Keys) -> Failure:
        return Failure.of_engine(error, self.op.label, self.describe(origin))


@dataclass(frozen=True)
class Read:
    """Some positions, and the pass that they belong to: one id for all, or one for each."""

    positions: Ints
    pass_ids: Keys

    def at(self, positions: Ints) -> Read:
        """Another position in place of each."""
        return Read(positions, self.pass_ids)

    def spread(self, positions: Ints, sizes: Ints) -> Read:
        """`sizes[i]` positions in place of the i-th."""
        shared = len(self.pass_ids) == 1
        return Read(positions, self.pass_ids if shared else np.repeat(self.pass_ids, sizes))

    def distinct(self) -> tuple[Read, Ints]:
        """Each element once, and the rows of that which give this read back."""
        both = np.stack(np.broadcast_arrays(self.positions, self.pass_ids.view(np.int64)))
        keys, axis = (self.positions, None) if len(self.pass_ids) == 1 else (both, 1)
        _, firsts, rows = np.unique(keys, return_index=True, return_inverse=True, axis=axis)
        return self.select(firsts), rows.ravel()

    def select(self, rows: Array) -> Read:
        shared = len(self.pass_ids) == 1
        return Read(self.positions[rows], self.pass_ids if shared else self.pass_ids[rows])


class Need(NamedTuple):
    read: Read
    input: int = 0
    repetition: int | None = None  # Set when the read is of one pass of a repeat.


class Needs(NamedTuple):
    reads: Sequence[Need]
    note: Any = None  # Whatever `combine` would otherwise work out again.


class Floor(NamedTuple):
    position: int
    input: int = 0
    repetition: int | None = None


class Span(NamedTuple):
    """The floors of some consecutive outputs."""

    low: int
    high: int
    input: int = 0
    repetition: int | None = None


class Lengths(Protocol):
    """How long an op's inputs are. A question that cannot be answered yet interrupts the op."""

    site: Site
    pass_id: int
    memo: dict[str, Any]  # What the op has worked out about this pass.

    def input_count(self, n: int, input: int = 0, repetition: int | None = None) -> int:
        """`min(n, the input's length)`."""

    def input_counts(self, wanted: Mapping[int, int]) -> dict[int, int]:
        """The same of several inputs, which can then be worked out side by side."""
        return {input: self.input_count(n, input) for input, n in wanted.items()}


@dataclass
class KnownLengths(Lengths):
    """For an op whose inputs' lengths the graph tells."""

    site: Site
    pass_id: int
    memo: dict[str, Any] = field(default_factory=dict)

    def input_count(self, n: int, input: int = 0, repetition: int | None = None) -> int:
        return self.site.inputs[input].count(n)


class Lookup(Protocol):
    """The same for `needs`, which runs twice: where the ledgers are, then where the data is."""

    site: Site

    def input_count(self, n: int, input: int = 0) -> int: ...

    def expect(self, n: int) -> None:
        """Says that the input's first `n` elements will be wanted soon."""

    def ask(self, question: Callable[[Lengths], list[int]]) -> list[int]:
        """Runs `question` on the first occasion, and recalls its answer on the second."""


class Indexed(Op, Abstract):
    """Any outputs can be computed on their own, from inputs that can be named beforehand."""

    def count(self, n: int, lengths: Lengths) -> int:
        """`min(n, length)`. Once this has answered, `needs` can for all earlier positions."""
        return lengths.input_count(n)

    def needs(self, read: Read, lookup: Lookup) -> Needs:
        return Needs([Need(read)])

    def combine(self, blocks: list[Block], note: Any, site: Site) -> Block:
        """The outputs, given a block for each need."""
        return blocks[0]

    def input_pass(self, pass_id: int) -> int:
        """The pass of its inputs that it reads, unless a need names a repetition."""
        return pass_id

    def floors(self, position: int, lengths: Lengths) -> Iterable[Floor]:
        """The lowest input positions that reads from `position` on can need."""
        return [Floor(position)]

    def spans(self, low: int, high: int, lengths: Lengths) -> Iterable[Span]:
        """Where a resume at any output from `low` to `high` would begin to read the inputs.

        Those outputs have been counted, and so must be each position that it names.
        """
        pairs = zip(self.floors(low, lengths), self.floors(high, lengths), strict=True)
        return [Span(first.position, last.position, first.input) for first, last in pairs]

    @property
    def spacing(self) -> int | None:
        """How far its floor moves with each output, if that is always the same."""
        return None


class Remembering(Indexed):
    """An indexed op that works out where its inputs end. Checkpoints have to keep that."""

    @abstractmethod
    def recall(self, low: int, high: int, lengths: Lengths) -> list[int]:
        """What its memo says of these outputs, and nothing that depends on later ones."""

    @abstractmethod
    def restore(self, recalled: list[int], lengths: Lengths) -> None: ...

    def forget(self, position: int, lengths: Lengths) -> None:
        """No output before `position` will be read again."""


class Source(Indexed):
    """An indexed op with no input."""

    def needs(self, read: Read, lookup: Lookup) -> Needs:
        return Needs([], read)

    def combine(self, blocks: list[Block], note: Read, site: Site) -> Block:
        return self.read(
            note.positions, origins_.of_source(site.id, note.positions, note.pass_ids), site
        )

    @abstractmethod
    def read(self, positions: Ints, origins: Keys, site: Site) -> Block: ...


class Elementwise(Indexed):
    """An indexed op with one output for each input."""

    def length(self, *inputs: int) -> int:
        return inputs[0]

    @property
    def independent(self) -> bool:
        return True

    @property
    def spacing(self) -> int:
        return 1


class Closeable(Protocol):
    def close(self) -> None: ...


class Engine(Protocol):
    """Reads a dataset within this process."""

    def plan(self, graph: Node) -> Node: ...

    def read(
        self, root: Node, pass_id: int, start: Start, *, plain: bool, sizer: Sizer | None = None
    ) -> Generator[Block]: ...


@dataclass
class Turn:
    """The terms on which one task may run an expanding op."""

    seconds: float
    nested: Engine
    offset: int = 0  # How many outputs of the first input were given before.
    limit: int | None = None  # Stop at just this many outputs, and at nothing else.
    parked: Any = None  # What an earlier turn left of the first input, if it survived.
    alone: bool = False  # No other executor could share the work.
    recorded: Ints | None = None  # When a lost chunk is made again, the counts that it had.


@dataclass
class Expansion:
    block: Block
    counts: Ints  # For each input reached, which may not be all.
    parked: Closeable | None = None  # Set when the last of them has more to give.
    waited: float = 0.0  # The seconds for which it did nothing but wait for storage.


class Expanding(Op, Abstract):
    """Each input, or each fixed run of inputs, gives however many outputs.

    The outputs are ordered by tf.data's interleave rule; concatenation is a cycle of one.
    """

    # Whether `expand` begins at the turn's offset. If not, the engine drops what comes before.
    skips: ClassVar[bool] = False

    @property
    def run_length(self) -> int:
        return 1

    @property
    def cycle(self) -> tuple[int, int]:
        """How many inputs are open at once, and how many outputs each gives in its turn."""
        return 1, 1

    def widened(self, cycle_length: int) -> Expanding:
        """The op reading this many inputs at once, where that would mix its outputs."""
        return self

    @abstractmethod
    def expand(self, inputs: Block, turn: Turn, site: Site) -> Expansion: ...


@dataclass
class Step:
    block: Block
    consumed: int
    finished: bool = False
    trail: Trail = ()  # Of a block that another plan made.


class Stepper(ABC):
    """The state of one pass of a serial op. What it keeps of its inputs, it has to copy."""

    wants = 0  # The input that it is to be given next.

    @abstractmethod
    def step(self, inputs: Block, deadline: float) -> Step:
        """Takes at least one input. It may leave the rest once `deadline` has passed."""

    def flush(self) -> Step:
        """Called when the input that it wants has ended."""
        return Step(Block.empty(), 0, finished=True)

    def close(self) -> None:  # noqa: B027 - most hold nothing to release
        pass


class Serial(Op, Abstract):
    """State is carried from each input to the next, so it runs on one executor."""

    @abstractmethod
    def start(self, site: Site, pass_id: int) -> Stepper: ...


def block_of(values: Column, origins: Keys, errors: dict[int, BaseException], site: Site) -> Block:
    """The results of a user's function; `errors` is by row, and `values` has the other rows."""
    failures = {row: site.user_failure(error, origins[:, row]) for row, error in errors.items()}
    return Block(values, origins, failures)
