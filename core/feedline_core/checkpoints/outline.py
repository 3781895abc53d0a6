"""A pipeline's outline: all that defines its stream, but for the code of its functions.

Checkpoints hold outlines, so how an op is spelled here is part of their format.
"""

import itertools
import json
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from feedline_core.checkpoints import sources
from feedline_core.checkpoints.objects import get_objects_digest
from feedline_core.checkpoints.sources import Summary
from feedline_core.graph import Blob, Node, Op, nodes_of
from feedline_core.ops.files import ListFiles
from feedline_core.ops.mapping import Prefetch, Sleep, WithSeed
from feedline_core.ops.packing import Pack
from feedline_core.ops.remote import Distribute, Registered
from feedline_core.ops.sampling import Sample
from feedline_core.ops.unbatching import RankRows
from feedline_core.planner import keyed
from feedline_core.ranks import pinned_world_size
from feedline_core.stored_fields import get_stored_fields, get_stored_values

_UNSEEN_OPS = Distribute | Prefetch | RankRows | Sleep
_UNSEEN_KEYS = frozenset({
    "earlier", "rank", "ranks", "shared_name", "static_size", "steps", "tag", "threads", "title",
    "verdict", "weights",
})  # fmt: skip
# Past this size, runs of ops and of sources are written as their checksums.
_MOST_CHARACTERS = 3000
_MOST_RUNS = 48


@dataclass
class Outline:
    ops: list[str] = field(default_factory=list)
    seeds: list[int] = field(default_factory=list)  # Given to `with_seed`.
    keys: list[int] = field(default_factory=list)  # Of the random ops.
    weights: list[list[float]] = field(default_factory=list)
    sources: list[Summary] = field(default_factory=list)
    world_size: int = 0
    # The digests of sources' objects. A dataset that was registered in format 1 has none.
    objects: list[int] | None = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        """Returns the whole outline under the keys that a dispatcher's state stores."""
        return {
            "ops": self.ops,
            "seeds": self.seeds,
            "keys": self.keys,
            "weights": self.weights,
            "sources": self.sources,
            "objects": self.objects,
            "world_size": self.world_size,
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Outline:
        """The inverse of `to_json`."""
        return cls(
            ops=stored["ops"],
            seeds=stored["seeds"],
            keys=stored["keys"],
            weights=stored["weights"],
            sources=stored["sources"],
            objects=stored.get("objects"),
            world_size=stored["world_size"],
        )

    def digest(self, *, seeded: bool = True) -> str:
        keys = self.keys if seeded else []
        ops = self.ops if seeded else [op.partition("seed=")[0] for op in self.ops]
        return _crc([ops, keys, self.seeds * seeded, self.weights, self.sources])

    def brief(self) -> dict[str, Any]:
        """What a checkpoint keeps."""
        summaries: list[Any] = self.sources
        if _is_long(summaries):
            summaries = list(map(sources.essence, summaries))
        return {
            "ops": _shortened(self.ops) if _is_long(self.ops) else list(self.ops),
            "op_count": len(self.ops),
            "seeds": [str(seed) for seed in self.seeds],
            "keys": _crc(self.keys),
            "sources": _shortened(summaries)
            if _is_long(summaries)
            else json.loads(json.dumps(summaries)),
            "objects": None if self.objects is None else _crc(self.objects),
            "weights": [list(each) for each in self.weights],
            "world_size": self.world_size,
        }


def _crc(value: Any) -> str:
    return f"{zlib.crc32(json.dumps(value, sort_keys=True).encode()):08x}"


def _is_long(value: Any) -> bool:
    return len(json.dumps(value)) > _MOST_CHARACTERS


def _runs(items: list[Any]) -> list[list[Any]]:
    size = max(-(-len(items) // _MOST_RUNS), 1)
    return [items[at : at + size] for at in range(0, len(items), size)]


def _shortened(items: list[Any]) -> list[str]:
    return [f"#{_crc(run)}" for run in _runs(items)]


def in_order(node: Node) -> Iterator[Node]:
    """Each use of each node, inputs first."""
    for child in node.inputs:
        yield from in_order(child)
    yield node


def outline_of(graph: Node) -> Outline:
    outline = Outline(world_size=pinned_world_size(graph))
    objects: list[int | None] = []
    for node in in_order(keyed(graph)):
        op = node.op
        if isinstance(op, Registered):
            registered: Outline = op.about.value.outline
            outline.ops += registered.ops
            outline.seeds += registered.seeds
            outline.keys += registered.keys
            outline.weights += registered.weights
            outline.sources += registered.sources
            objects += [None] if registered.objects is None else registered.objects
        elif not isinstance(op, _UNSEEN_OPS):
            outline.ops.append(_spelled(node))
            outline.keys += [node.key] if op.random_seed else []
            outline.weights += [list(op.weights)] if isinstance(op, Sample) else []
            outline.sources += filter(None, [sources.summary_of(op)])
            objects += [] if (digest := get_objects_digest(op)) is None else [digest]
    known_objects = [digest for digest in objects if digest is not None]
    outline.objects = known_objects if known_objects == objects else None
    seeds = {node.op.seed for node in nodes_of(graph) if isinstance(node.op, WithSeed)}
    outline.seeds = sorted(seeds.union(outline.seeds) - {0})
    return outline


def _spelled(node: Node) -> str:
    op = node.op
    fields = get_stored_fields(type(op))
    values = {} if isinstance(op, ListFiles) else get_stored_values(op, compared_only=True)
    attributes = {
        key: value
        for key, value in values.items()
        if key not in _UNSEEN_KEYS and _is_explicit_setting(value, fields[key].default)
    }
    if isinstance(op, Pack):
        attributes["eos"] = op.eos.value is not None
    if len(node.inputs) > 1:
        attributes["inputs"] = len(node.inputs)
    settings = ", ".join(f"{name}={value}" for name, value in attributes.items())
    return f"{op.label.partition('(')[0]}({settings})"


def _is_explicit_setting(value: Any, default: Any) -> bool:
    if isinstance(value, Blob) or value is None or value is False:
        return False
    return bool(value != default)


def difference(saved: dict[str, Any], outline: Outline, graph: Node | None = None) -> str | None:
    """How the pipeline differs from the brief that was saved, weights aside."""
    now = outline.brief()
    if saved["ops"] != now["ops"]:
        return _other_ops(saved, outline)
    if saved["seeds"] != now["seeds"]:
        seeds = [", ".join(each["seeds"]) or "0" for each in (saved, now)]
        return f"the dataset's seed was {seeds[0]}, and is {seeds[1]}"
    if saved["keys"] != now["keys"]:
        return "its random ops have other seeds"
    if saved["world_size"] != now["world_size"]:
        return (
            f"the ops after distribute() make its steps depend on world_size, which was "
            f"{saved['world_size'] or 1} and is {now['world_size'] or 1}"
        )
    return _find_source_difference(saved, outline, graph) or _find_object_difference(saved, now)


def _find_object_difference(saved: dict[str, Any], now: dict[str, Any]) -> str | None:
    digests = {saved.get("objects"), now["objects"]} - {None}  # Format 1 has none.
    if len(digests) < 2:
        return None
    return "the items of from_sequence, or of another source, or their order, have changed"


def _find_source_difference(
    saved: dict[str, Any], outline: Outline, graph: Node | None
) -> str | None:
    now = outline.brief()
    ops: list[Op] = [n.op for n in in_order(graph) if sources.summary_of(n.op)] if graph else []
    if any(isinstance(each, str) for each in (*saved["sources"], *now["sources"])):
        whole = saved["sources"] == now["sources"]
        return None if whole else "the files or the data of one of its sources have changed"
    for at, (was, is_) in enumerate(zip(saved["sources"], outline.sources, strict=True)):
        if sources.essence(was) != sources.essence(is_):
            return sources.difference(
                was, is_, ops[at] if len(ops) == len(now["sources"]) else None
            )
    return None


def _other_ops(saved: dict[str, Any], outline: Outline) -> str:
    was, now = saved["ops"], outline.ops
    if not was[0].startswith("#"):
        pairs = enumerate(itertools.zip_longest(was, now, fillvalue="absent"), 1)
        number, (a, b) = next((at, pair) for at, pair in pairs if pair[0] != pair[1])
        return f"op {number} was {a}, and is {b}"
    if saved["op_count"] != len(now):
        return f"it had {saved['op_count']} ops, and has {len(now)}"
    runs = zip(was, _shortened(now), _runs(now), strict=False)
    return f"one of these ops has changed: {', '.join(next(run for a, b, run in runs if a != b))}"
