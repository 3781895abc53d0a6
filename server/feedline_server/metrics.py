"""The dispatcher's Prometheus metrics, which are the cluster's status in numbers."""

from collections.abc import Iterator

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from feedline_wire.status import ClusterStatus

_OF_A_JOB = {
    "epoch": "The epoch of its hindmost reader.",
    "readers": "Its open iterators.",
    "busy_executors": "Executors at work for it.",
    "elements_per_second": "Elements made for its readers.",
    "bytes_per_second": "Bytes made for its readers.",
}


def cluster_metrics(status: ClusterStatus) -> Iterator[Metric]:
    serving = [each for each in status.workers if not each.draining]
    busy = sum(each.busy_executors for each in status.workers)
    for name, meaning, value in (
        ("workers_wanted", "Workers that the load calls for. Scale on it.", status.workers_wanted),
        ("workers", "Workers that take tasks.", len(serving)),
        ("draining_workers", "Workers about to leave.", len(status.workers) - len(serving)),
        ("executors", "Executors that take tasks.", sum(each.executors for each in serving)),
        ("busy_executors", "Executors with a task.", busy),
        ("trainers", "Connected clients.", status.trainers),
        ("jobs", "Jobs that are being read.", len(status.jobs)),
    ):
        yield GaugeMetricFamily(f"feedline_{name}", meaning, value)
    for name, meaning in _OF_A_JOB.items():
        # Prometheus keeps the label "job" for itself.
        family = GaugeMetricFamily(f"feedline_job_{name}", meaning, labels=["job_name"])
        for job in status.jobs:
            family.add_metric([job.name], getattr(job, name))
        yield family
