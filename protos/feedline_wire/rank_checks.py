"""Compares the ranks of a job. A dispatcher does so, and so do ranks that share none."""

import itertools

from feedline_core.errors import RankError
from feedline_wire.messages import Member


def check_functions(member: Member, other: Member) -> None:
    """Raises `RankError` if these are two ranks of one stream whose functions differ."""
    streams = [(each.job, each.pipeline, each.ranks, each.epoch) for each in (member, other)]
    is_peer = streams[0] == streams[1] and member.rank != other.rank
    if not (is_peer and member.functions and other.functions):
        return
    for own, theirs in itertools.zip_longest(member.functions, other.functions, fillvalue=""):
        if own != theirs:
            op = (own or theirs).partition(" ")[2]
            raise RankError(
                f"In job {member.job!r}, {op} has other code or values on rank {member.rank} than "
                f"on rank {other.rank}, so their rows would not partition one stream. Sort file "
                "lists, seed random splits, and keep the rank, the device and per-rank paths out "
                "of what the function uses. Work that needs those goes after distribute()."
            )
