"""From starting an interpreter to the first batch from two worker processes."""

import subprocess
import sys
import time
from pathlib import Path
from typing import Any

LINES = 100_000

# Grain would import JAX if it found it, and start later.
_PROGRAM = """
import sys

sys.modules["jax"] = None

def double(x):
    return 2 * x

if __name__ == "__main__":
    {}
    batch = next(batches := iter(ds))
    print(flush=True)
"""
_BUILDS = {
    "Feedline": "import feedline as fl; "
    "ds = fl.Dataset.range(10**6).map(double).batch(64).distribute(processes=2)",
    "Grain": "import grain, absl.flags; absl.flags.FLAGS.mark_as_parsed(); "
    "ds = grain.MapDataset.range(10**6).map(double).batch(64).to_iter_dataset()"
    ".mp_prefetch(grain.MultiprocessingOptions(2))",
    "DataLoader": "from torch.utils.data import DataLoader; "
    "ds = DataLoader(range(10**6), 64, num_workers=2, multiprocessing_context='fork')",
}


def _seconds(script: Path) -> float:
    began = time.perf_counter()
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE) as program:
        assert program.stdout and program.stdout.readline(), f"{script} failed"
        return time.perf_counter() - began


def first_batches(folder: str) -> Any:
    figures, script = {}, Path(folder, "first.py")
    for name, build in _BUILDS.items():
        script.write_text(_PROGRAM.format(build))
        _seconds(script)  # So that its files are in the page cache.
        figures[f"First batch from a cold interpreter: {name}"] = _seconds(script), "{:.2f} s"
    return figures
