"""This process's place among the ranks of a job."""

import os
import weakref
from dataclasses import dataclass, field

from feedline.arguments import whole
from feedline_core.checkpoints.outline import outline_of
from feedline_core.errors import RankError
from feedline_core.graph import Node
from feedline_wire.messages import Member, Parting

_LAUNCHER_VARIABLES = ("TORCHELASTIC_RUN_ID", "SLURM_JOB_ID", "MASTER_ADDR", "MASTER_PORT")
_PARTINGS_KEPT = 16


def checked_rank(rank: int | None, world_size: int | None) -> tuple[int, int]:
    launched = os.environ.get("WORLD_SIZE", "")
    if rank is None and launched.isdigit() and int(launched) > 1:
        raise RankError(
            f"This process is one of {launched} (WORLD_SIZE), and each would read the same "
            "batches. Pass rank= and world_size=, those of the data-parallel group. To read the "
            "whole dataset here, pass rank=0 and world_size=1."
        )
    if world_size is None and rank is not None:
        raise RankError("rank needs world_size too: the number of data-parallel ranks.")
    ranks = 1 if world_size is None else whole(world_size, "world_size", 1)
    if rank is None and ranks > 1:
        raise RankError(f"world_size={ranks} needs this process's rank too.")
    if not 0 <= whole(rank or 0, "rank") < ranks:
        raise RankError(f"With world_size={ranks}, rank is from 0 to {ranks - 1}; got {rank}.")
    return int(rank or 0), ranks


def launcher_run() -> str:
    """Some launchers give all runs one id, so where the ranks meet is part of it."""
    return " ".join(filter(None, map(os.environ.get, _LAUNCHER_VARIABLES)))


@dataclass
class _Past:
    first_epoch: int
    partings: list[Parting] = field(default_factory=list)
    latest: weakref.ref[Member] | None = None


# They outlive datasets, which some programs build anew for each epoch.
_pasts: dict[tuple[str, str, int], _Past] = {}
_pipeline_numbers: dict[str, dict[tuple[str, int], int]] = {}


class Rank:
    def __init__(self, graph: Node, job: str | None, run: str, rank: int, ranks: int) -> None:
        """Without a `job`, each pipeline of the launcher's `run` is a job."""
        self.run = job or run
        self._graph, self._job, self._rank, self.ranks = graph, job, rank, ranks
        self._pipeline = ""

    @property
    def id(self) -> str:
        """The same for every rank of the job. It is empty before the first `begin`."""
        return self._pipeline and f"{self._job} {self._pipeline}"

    def _key(self) -> tuple[str, str, int]:
        return str(self._job), self._pipeline, self._rank

    def _identify(self, functions: list[str]) -> None:
        outline = outline_of(self._graph)
        self._pipeline, unseeded = outline.digest(), outline.digest(seeded=False)
        # Pipelines of one shape are numbered as each process first reads them. So ranks that
        # differ only in their seeds or their functions get one name, and are found out.
        numbers = _pipeline_numbers.setdefault(f"{self.run} {unseeded}", {})
        number = numbers.setdefault((self._pipeline, hash(tuple(functions))), len(numbers))
        self._job = self._job or f"{self.run} {unseeded}.{number}"

    def begin(self, epoch: int, *, code: str, functions: list[str]) -> Member:
        if not self._pipeline:
            self._identify(functions)
        job, pipeline, rank = key = self._key()
        past = _pasts.setdefault(key, _Past(epoch))
        past.first_epoch = min(past.first_epoch, epoch)
        past.partings = [each for each in past.partings[-_PARTINGS_KEPT:] if each.epoch < epoch]
        member = Member(
            job,
            pipeline,
            code,
            rank,
            self.ranks,
            epoch,
            past.first_epoch,
            list(past.partings),
            functions,
        )
        past.latest = weakref.ref(member)
        return member

    def part(self, member: Member, position: int) -> None:
        past = _pasts[self._key()]
        if past.latest and past.latest() is member:
            past.partings.append(Parting(member.epoch, position))
