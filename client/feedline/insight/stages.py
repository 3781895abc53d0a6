"""A plan's stages, in the words of the ops that the user wrote."""

from collections.abc import Iterator
from dataclasses import dataclass

from feedline_core.graph import Node
from feedline_core.ops.iterables import FromFunctions, Generate
from feedline_core.ops.kinds import Indexed, Serial, Site
from feedline_core.ops.remote import Distribute, Receive

_TITLES = {
    "permute": "shuffle",
    "permute_runs": "shuffle (within runs)",
    "list_pieces": "list the files' pieces",
    "cut_files": "cut files into pieces",
    "collect": "collect for the next stage",
    "finish": "maps of the nested datasets",
    "keep": "fill the cache",
    "recall": "fill the cache",
    "recalled": "cache sent by the trainer",
    "cached": "read the cache",
    "locate": "index the records",
    "fetch": "read indexed records",
    "group": "batch",
    "masked_batch": "batch",
    "split_batch": "rebatch",
    "rank_rows": "this rank's rows",
    "ignore_some_errors": "ignore_errors(max_errors)",
    "receive": "receive from the workers",
}


@dataclass(frozen=True)
class Stage:
    sites: list[Site]  # Inputs first.
    on_workers: bool

    @property
    def is_serial(self) -> bool:
        op = self.sites[-1].op
        return isinstance(op, Serial) and not isinstance(op, Receive)


def title_of(site: Site) -> str:
    return _TITLES.get(site.op.name) or site.op.label


def stages_of(plan: Node) -> list[Stage]:
    """Inputs first. The sites are numbered as the plan's tasks number them."""
    on_workers = isinstance(plan.op, Distribute)
    return list(_stages_to(Site(plan.inputs[0] if on_workers else plan, []), on_workers))


def _stages_to(last: Site, on_workers: bool) -> Iterator[Stage]:
    fused: list[Site] = []

    def visit(site: Site) -> Iterator[Stage]:
        if isinstance(site.op, Receive):
            yield from _stages_to(site.inputs[1], on_workers=True)
        elif not isinstance(site.op, Generate | FromFunctions):  # Their input is only a counter.
            for each in site.inputs:
                yield from (
                    visit(each) if isinstance(each.op, Indexed) else _stages_to(each, on_workers)
                )
        fused.append(site)

    yield from visit(last)
    yield Stage(fused, on_workers)
