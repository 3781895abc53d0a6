"""A worker's Prometheus metrics."""

from collections.abc import Iterator

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from feedline_worker.supervisor import Supervisor


def worker_metrics(supervisor: Supervisor) -> Iterator[Metric]:
    meter, worker, memory = supervisor.meter, supervisor.worker, supervisor.memory()
    for name, meaning, value in (
        ("tasks", "Tasks that succeeded.", meter.total.tasks),
        ("failed_tasks", "Tasks that failed.", meter.failed_tasks),
        ("elements", "Elements made for trainers.", meter.total.elements),
        ("bytes", "Bytes made for trainers.", meter.total.nbytes),
        ("busy_seconds", "Time with a task, summed over executors.", meter.busy_seconds()),
    ):
        yield CounterMetricFamily(f"feedline_worker_{name}", meaning, value)
    for name, meaning, value in (
        ("serving", "1 if it has joined and is not draining.", supervisor.is_serving()),
        ("executors", "Tasks that it can run at once.", worker.slots),
        ("open_tasks", "Tasks that run or wait.", meter.open_tasks),
        ("process_bytes", "Private memory of its processes.", memory.process_bytes),
        ("block_bytes", "Blocks in shared memory.", memory.block_bytes),
        ("budget_bytes", "The --memory beyond which blocks spill.", worker.memory),
        ("spilled_bytes", "Blocks on disk.", memory.spilled_bytes),
    ):
        yield GaugeMetricFamily(f"feedline_worker_{name}", meaning, value)
