"""Checks that the ranks of a job read one pipeline, and go through its epochs together."""

from collections.abc import Hashable, Iterator

from feedline_core.blocks.failure import Failure
from feedline_core.errors import RankError
from feedline_core.schedule.messages import Ended
from feedline_wire.messages import Member
from feedline_wire.rank_checks import check_functions

_ADVICE = (
    "Each iter(dataset) starts the next epoch, so a look at one batch on one rank puts it ahead. "
    "Call dataset.set_epoch(epoch) on every rank before each epoch."
)


class Teams:
    def __init__(self) -> None:
        self._members: dict[str, dict[int, Member]] = {}  # By job, then by reader.
        self._jobs: dict[int, str] = {}
        # One rank may finish an epoch before another starts it, so these outlast their readers.
        self._latest: dict[Hashable, Member] = {}

    def admit(self, reader: int, member: Member, dataset: Hashable) -> list[tuple[int, Ended]]:
        """Returns where readers must stop, as another rank has left their epoch there.

        Later ranks are compared with `member` until `forget(dataset)`.
        """
        stops = []
        for other_reader, other in self._members.get(member.job, {}).items():
            _check_alike(member, other)
            if other.rank != member.rank and other.epoch != member.epoch:
                pairs = sorted([(member, reader), (other, other_reader)], key=lambda p: p[0].epoch)
                stops += [(pairs[0][1], stop) for stop in _stops(pairs[0][0], pairs[1][0])]
        for other in self._latest.values():
            check_functions(member, other)
        self._latest[dataset] = member
        self._members.setdefault(member.job, {})[reader] = member
        self._jobs[reader] = member.job
        return stops

    def forget(self, dataset: Hashable) -> None:
        self._latest.pop(dataset, None)

    def dismiss(self, reader: int) -> None:
        if (job := self._jobs.pop(reader, None)) is not None:
            del self._members[job][reader]
            if not self._members[job]:
                del self._members[job]


def _check_alike(member: Member, other: Member) -> None:
    if member.pipeline != other.pipeline:
        raise RankError(
            f"In job {member.job!r}, rank {other.rank} reads another pipeline than rank "
            f"{member.rank}: their ops, seeds or data differ. Build the same one on every rank, "
            "with the same seed, and give each different pipeline a job name of its own."
        )
    if member.ranks != other.ranks:
        raise RankError(
            f"In job {member.job!r}, rank {other.rank} has world_size={other.ranks} and rank "
            f"{member.rank} has {member.ranks}. Stop the earlier run, or use another job name."
        )


def _stops(behind: Member, ahead: Member) -> Iterator[Ended]:
    apart = (
        f"In job {ahead.job!r}, rank {behind.rank} is on epoch {behind.epoch} and rank "
        f"{ahead.rank} is on epoch {ahead.epoch}"
    )
    if behind.epoch < ahead.first_epoch:
        raise RankError(f"{apart}. {_ADVICE}")
    for parting in ahead.partings:
        if parting.epoch == behind.epoch:
            error = RankError(f"{apart}, having left the other early. {_ADVICE}")
            yield Ended(parting.position, Failure.of_stream(error))
