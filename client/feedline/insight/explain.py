"""`explain`: a plan as text."""

from collections.abc import Iterator

from feedline.insight.stages import Stage, stages_of, title_of
from feedline_core.graph import INFINITE, Node
from feedline_core.ops.caching import Recall
from feedline_core.ops.kinds import Site


class Explanation(str):
    """Text that a prompt or a notebook shows without quotes."""

    def __repr__(self) -> str:
        return str(self)


def explain(plan: Node) -> Explanation:
    lines = []
    for number, stage in enumerate(_with_caches(plan), 1):
        lines.append(f"Stage {number}: {_manner(stage)}")
        lines += [f"  {title_of(site):<32}{_length(site)}".rstrip() for site in stage.sites]
    return Explanation("\n".join(lines))


def _with_caches(plan: Node) -> Iterator[Stage]:
    for stage in stages_of(plan):
        for site in stage.sites:
            if isinstance(site.op, Recall):
                yield from _with_caches(site.op.memo.value.root)
        yield stage


def _manner(stage: Stage) -> str:
    if stage.is_serial:
        return "serial, " + ("on one executor" if stage.on_workers else "in this process")
    return "parallel, on the workers" if stage.on_workers else "in this process"


def _length(site: Site) -> str:
    if site.length == INFINITE:
        return " endless"
    return f" {site.length:,} element{'s' * (site.length != 1)}" if site.length >= 0 else ""
