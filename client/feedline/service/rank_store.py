"""Compares ranks through the store of `torch.distributed`, as on hosts that share no cluster."""

import contextlib
import sys
from collections import Counter

from feedline_wire import codec
from feedline_wire.messages import Member
from feedline_wire.rank_checks import check_functions

_read_counts: Counter[str] = Counter()


def compare_with_first_rank(member: Member) -> None:
    """Raises `RankError` if the first rank to begin this epoch has other functions.

    It waits for no rank, and does nothing without an initialized process group.
    """
    distributed = sys.modules.get("torch.distributed")
    is_initialized = distributed and distributed.is_available() and distributed.is_initialized()
    if not (distributed and is_initialized and member.functions):
        return
    stream = f"feedline/{member.job}/{member.pipeline}/{member.epoch}"
    _read_counts[stream] += 1  # An epoch may be read again, with other values.
    encoded = codec.encode("Member", member).hex()
    with contextlib.suppress(distributed.DistError):  # The rank that hosts the store has exited.
        store = distributed.distributed_c10d._get_default_store()
        first = store.compare_set(f"{stream}/{_read_counts[stream]}", "", encoded)
        check_functions(member, codec.decode("Member", bytes.fromhex(first.decode())))
