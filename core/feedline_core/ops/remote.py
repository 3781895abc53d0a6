"""The boundary between what the service runs and what the trainer does."""

from collections.abc import Callable, Generator
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from feedline_core.blocks import origins as origins_
from feedline_core.blocks.block import Block
from feedline_core.graph import Blob, Node, Op
from feedline_core.ops.kinds import Elementwise, Serial, Site, Step, Stepper
from feedline_core.places import Start


class OpenRemote(Protocol):
    def __call__(
        self, root: Node, pass_id: int, start: Start, origins: bool, epoch: int | None = None
    ) -> Generator[Block]:
        """Reads a planned graph. Only an iterator's own read has an `epoch`."""


@dataclass(frozen=True)
class Distribute(Elementwise):
    """Its input runs elsewhere. The planner turns it into `Receive` when other ops follow."""

    name = "distribute"

    open: Blob[OpenRemote] = field(metadata={"key": "open"})


@dataclass(frozen=True)
class Receive(Serial):
    """Its inputs are ticks, and the graph that runs elsewhere."""

    name = "receive"

    open: Blob[OpenRemote] = field(metadata={"key": "open"})

    def length(self, *inputs: int) -> int:
        return inputs[1]

    def spec(self, *inputs: Callable[[], Any]) -> Any:
        return inputs[1]()

    def start(self, site: Site, pass_id: int) -> Stepper:
        return self.resume(site, pass_id, Start())

    def resume(self, site: Site, pass_id: int, start: Start) -> Stepper:
        """Unlike other serial ops, it can begin anywhere."""
        remote = site.inputs[1]
        return _Receiving(self.open.value(remote.node, pass_id, start, True), remote.id)


class _Receiving(Stepper):
    def __init__(self, blocks: Generator[Block], first_site: int) -> None:
        self._blocks = blocks
        self._first_site = first_site

    def step(self, inputs: Block, deadline: float) -> Step:
        block = next(self._blocks, None)
        if block is None:
            return Step(Block.empty(), 0, finished=True)
        block.origins[origins_.NODE] += self._first_site
        trail = [replace(mark, site=mark.site + self._first_site) for mark in block.trail]
        return Step(block, 1, trail=trail)

    def close(self) -> None:
        self._blocks.close()


@dataclass(frozen=True)
class Registered(Op):
    """A graph that a service holds, planned already. This process has none of its code."""

    name = "from_dataset_id"

    root: Blob[Node] = field(metadata={"key": "root"})
    about: Blob[Any] = field(metadata={"key": "about"})

    def length(self, *inputs: int) -> int:
        return self.root.value.length

    def spec(self, *inputs: Callable[[], Any]) -> Any:
        return self.about.value.spec
