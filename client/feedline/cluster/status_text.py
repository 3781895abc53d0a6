"""A cluster's status, as tables for a terminal."""

import datetime
from collections.abc import Sequence

from tqdm import tqdm

from feedline_wire.status import ClusterStatus, JobStatus, WorkerStatus

_NAME_WIDTH = 48
_WORKER_HEADS = (
    "WORKER", "ADDRESS", "STATE", "INCARNATION", "BUSY", "ELEMENTS/S", "BYTES/S", "MEMORY",
    "BLOCKS", "SPILLED",
)  # fmt: skip
_JOB_HEADS = ("JOB", "EPOCH", "READERS", "RANKS", "BUSY", "ELEMENTS/S", "BYTES/S")


def status_text(address: str, status: ClusterStatus) -> str:
    uptime = datetime.timedelta(seconds=int(status.uptime_seconds))
    parts = [
        f"Dispatcher {address}: Feedline {status.version}, incarnation {status.incarnation}, "
        f"up {uptime}\nTrainers: {status.trainers}   Workers: {len(status.workers)}   "
        f"Workers wanted: {status.workers_wanted}",
        _table([_WORKER_HEADS, *map(_worker_row, status.workers)], texts=3)
        if status.workers
        else f"No worker has joined. Start one with `feedline worker --dispatcher {address}`.",
        _table([_JOB_HEADS, *map(_job_row, status.jobs)], texts=1)
        if status.jobs
        else "No job is being read.",
    ]
    return "\n\n".join(parts)


def _worker_row(worker: WorkerStatus) -> Sequence[str]:
    return (
        _plain(worker.name), _plain(worker.address), "draining" if worker.draining else "serving",
        str(worker.incarnation), f"{worker.busy_executors:.1f}/{worker.executors}",
        f"{worker.elements_per_second:,.1f}", _size(worker.bytes_per_second),
        _size(worker.process_bytes), f"{_size(worker.block_bytes)}/{_size(worker.budget_bytes)}",
        _size(worker.spilled_bytes),
    )  # fmt: skip


def _job_row(job: JobStatus) -> Sequence[str]:
    return (
        _plain(job.name), str(job.epoch), str(job.readers), str(job.ranks),
        f"{job.busy_executors:.1f}", f"{job.elements_per_second:,.1f}", _size(job.bytes_per_second),
    )  # fmt: skip


def _size(nbytes: float) -> str:
    return tqdm.format_sizeof(nbytes, "B") if nbytes >= 1000 else f"{nbytes:.0f}B"


def _plain(text: str) -> str:
    """Names come from other processes, and must not steer the terminal or forge a row."""
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text.strip(" "))
    half = _NAME_WIDTH // 2
    return shown if len(shown) <= _NAME_WIDTH else f"{shown[: half - 3]}...{shown[-half:]}"


def _table(rows: Sequence[Sequence[str]], texts: int) -> str:
    """The first `texts` columns are set to the left, and the numbers to the right."""
    columns = [
        [(str.ljust if index < texts else str.rjust)(cell, max(map(len, cells))) for cell in cells]
        for index, cells in enumerate(zip(*rows, strict=True))
    ]
    return "\n".join(map("  ".join, zip(*columns, strict=True)))
