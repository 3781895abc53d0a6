"""What a trainer waits for, and spends."""

import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

import feedline as fl
from benchmarks import data
from benchmarks.latency.cold import LINES
from benchmarks.throughput.workloads import tokenize

_STEP_SECONDS = 0.02
_STEPS = 150


def _image(number: int) -> np.ndarray:
    return np.full((224, 224, 3), number % 256, np.uint8)


def _pipelines(folder: str) -> dict[str, fl.Dataset]:
    lines = fl.read_text(data.file_of(Path(folder), "txt", LINES))
    return {
        "10 MB of images": fl.Dataset.range(6400).shuffle().map(_image).batch(64),
        "32 KB of tokens from a file": lines.map(tokenize).batch(256),
    }


def next_epoch(folder: str) -> Any:
    figures = {}
    for name, ds in _pipelines(folder).items():
        served, waits = ds.distribute(processes=2), []
        for _ in range(4):
            began = time.perf_counter()
            next(batches := iter(served))
            waits.append(time.perf_counter() - began)
            sum(1 for _ in batches)
        figures[f"First batch of the next epoch: {name}"] = 1000 * median(waits[1:]), "{:.0f} ms"
    return figures


def _hold_gil(seconds: float) -> None:
    """In one call of C, so that no other thread runs meanwhile."""
    import ctypes

    ctypes.PyDLL(None).usleep(int(seconds * 1e6))


def _spin(seconds: float) -> None:
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        pass


_TRAINERS: dict[str, Callable[[float], None]] = {
    "sleeps": time.sleep, "runs Python": _spin, "holds the GIL in C": _hold_gil,
}  # fmt: skip


def waits(folder: str) -> Any:
    figures = {}
    for name, ds in _pipelines(folder).items():
        for kind, step in _TRAINERS.items():
            with iter(ds.repeat().distribute(processes=2)) as batches:
                _train(batches, step, _STEPS // 2)
                share, cpu = _train(batches, step, _STEPS)
            figures[f"Wait of a trainer that {kind} for 20 ms: {name}"] = share, "{:.1%}"
            if step is time.sleep:
                figures[f"Trainer's CPU time per batch: {name}"] = 1e6 * cpu, "{:.0f} µs"
    return figures


def _train(batches: fl.Iterator, step: Callable[[float], None], steps: int) -> tuple[float, float]:
    waited, began, cpu = 0.0, time.perf_counter(), time.process_time()
    for _ in range(steps):
        asked = time.perf_counter()
        next(batches)
        waited += time.perf_counter() - asked
        step(_STEP_SECONDS)
    return waited / (time.perf_counter() - began), (time.process_time() - cpu) / steps
