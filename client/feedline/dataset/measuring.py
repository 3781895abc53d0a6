"""Ops that measure a pipeline, or set its pace."""

import secrets
from typing import Self

from feedline.arguments import instance, tunable, whole
from feedline.dataset.base import Base
from feedline.insight.explain import explain
from feedline.insight.stats import StatsAggregator
from feedline.reading import sized
from feedline_core.graph import AUTOTUNE, Blob
from feedline_core.ops.mapping import Prefetch, Sleep, in_pool
from feedline_core.ops.measuring import Aggregate, BytesProduced, Latency
from feedline_core.planner import plan
from feedline_core.threads import ThreadPool


class Measuring(Base):
    def prefetch(self, buffer_size: int | None = AUTOTUNE, name: str | None = None) -> Self:
        """Reads ahead while the consumer works. A distributed dataset always does."""
        return self._then(Prefetch(tunable(buffer_size, "buffer_size", AUTOTUNE, least=0)))

    def sleep(self, microseconds: int) -> Self:
        """Sleeps for each element."""
        return self._then(Sleep(whole(microseconds, "microseconds", 0)))

    def with_thread_pool(self, pool: ThreadPool) -> Self:
        """The maps before it that have `num_parallel_calls` take their threads from `pool`."""
        return self._of(
            in_pool(self._node, Blob(instance(pool, ThreadPool, "pool"), constant=True))
        )

    def explain(self) -> str:
        """The stages that it runs in, their ops, and which of them are serial."""
        return explain(plan(sized(self._node)))

    def latency_stats(self, tag: str) -> Self:
        """Counts the seconds of work that the elements have taken up to here."""
        return self._then(Latency(tag, _identity(tag)))

    def bytes_produced_stats(self, tag: str) -> Self:
        """Counts the bytes of the elements."""
        return self._then(BytesProduced(tag, _identity(tag)))

    def with_stats_aggregator(self, aggregator: StatsAggregator, prefix: str = "") -> Self:
        """Sends the tags before it to `aggregator`, as "prefix::tag" if there is a prefix."""
        blob = Blob(instance(aggregator, StatsAggregator, "aggregator"))
        return self._then(Aggregate(blob, instance(prefix, str, "prefix")))


def _identity(tag: str) -> str:
    return f"{secrets.token_hex(8)}:{instance(tag, str, 'tag')}"
