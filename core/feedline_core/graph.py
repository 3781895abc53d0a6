"""The graph: immutable nodes, each an op with its attributes and its inputs."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar

from feedline_core.errors import InvalidArgumentError

INFINITE = -1
UNKNOWN = -2
AUTOTUNE = -1
MAX_DEPTH = 200
MAX_NODES = 100_000


OPS: dict[str, type[Op]] = {}


class Blob[T]:
    """A function or a big value. It travels apart from the graph, and only executors open it.

    `constant` says that the value never changes, so that one pickle of it serves every epoch.
    """

    def __init__(self, value: T, *, constant: bool = False) -> None:
        self._value = value
        self.constant = constant

    @property
    def value(self) -> T:
        return self._value


class Op:
    """What a node does. Subclasses are frozen dataclasses of plain values and blobs."""

    name: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            OPS[cls.name] = cls

    @property
    def label(self) -> str:
        """What messages call it."""
        return self.name

    def length(self, *inputs: int) -> int:
        """The number of outputs, `INFINITE` or `UNKNOWN`, given the same of each input."""
        return UNKNOWN

    def cardinality(self, *inputs: int) -> int:
        """What users are told. Unlike `length`, the engine does not rely on it."""
        return self.length(*inputs)

    def spec(self, *inputs: Callable[[], Any]) -> Any:
        """The outputs' spec, or `NotImplemented` if only running the op can tell."""
        return inputs[0]()

    def grain(self, inputs: int) -> int:
        """The fewest outputs in a block that keep this op's threads, and its input's, busy."""
        return inputs

    def describe(self, position: int) -> str:
        """Names one of a source's elements."""
        return f"element {position} of {self.label}"

    @property
    def random_seed(self) -> tuple[int | None] | None:
        """For an op that draws random numbers, its own seed."""
        return None

    @property
    def function_tag(self) -> str | None:
        """For an op that calls a user's function, what tells that function from the others."""
        return None

    @property
    def independent(self) -> bool:
        """Whether each input's outputs depend on it alone, so that inputs may be reordered."""
        return False

    @property
    def stopwatches(self) -> tuple[str, ...]:
        """The tallies that are to get the time of the stages beneath it."""
        return ()

    @property
    def contents(self) -> Iterable[Any]:
        """For a source, the buffers that tell its data from another's."""
        return ()

    @property
    def rereads(self) -> bool:
        """Whether neighbouring outputs share inputs, which blocks would otherwise compute again."""
        return False


@dataclass(frozen=True, eq=False)
class Node:
    op: Op
    inputs: tuple[Node, ...] = ()
    key: int = 0  # A random op's, given by the planner.
    length: int = field(init=False)
    cardinality: int = field(init=False)
    depth: int = field(init=False)
    size: int = field(init=False)  # The number of nodes, counting one that is used twice as two.

    def __post_init__(self) -> None:
        lengths, counts, depth, size = [], [], 1, 1
        for node in self.inputs:
            lengths.append(node.length)
            counts.append(node.cardinality)
            depth, size = max(depth, node.depth + 1), size + node.size
        length, cardinality = self.op.length(*lengths), self.op.cardinality(*counts)
        vars(self).update(length=length, cardinality=cardinality, depth=depth, size=size)

    def over(self, *inputs: Node) -> Node:
        return self if inputs == self.inputs else Node(self.op, inputs, self.key)


class Pipeline:
    """The part of a dataset that the engine knows, so that a user's function can return one."""

    def __init__(self, node: Node) -> None:
        if node.depth > MAX_DEPTH or node.size > MAX_NODES:
            raise InvalidArgumentError(
                f"A pipeline may be {MAX_DEPTH} ops deep and hold {MAX_NODES:,} in all. Join "
                "consecutive maps into one function, and pass many files to one reader."
            )
        self._node = node


def node_of(pipeline: Pipeline) -> Node:
    return pipeline._node


def rewritten(graph: Node, change: Callable[[Node], Node]) -> Node:
    """The graph with each node changed, inputs first. A node that is used twice stays one."""
    done: dict[Node, Node] = {}

    def visit(node: Node) -> Node:
        if node not in done:
            inputs = tuple(map(visit, node.inputs))
            done[node] = change(node.over(*inputs))
        return done[node]

    root = visit(graph)
    done.clear()  # `visit` refers to itself, and would keep all that the graph holds on workers.
    return root


def nodes_of(graph: Node) -> list[Node]:
    """Each use of each node, from the root down."""
    nodes = [graph]
    for node in nodes:
        nodes += node.inputs
    return nodes
