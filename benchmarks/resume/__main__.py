"""Seconds from a checkpoint to the next batch, and its size, early and late in a long epoch."""

import json
import pickle
import shutil
import time
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from benchmarks import command, data, isolation
from benchmarks.resume import systems

_SYSTEMS = {
    "feedline": "Feedline, in-process",
    "cluster": "Feedline, warm cluster",
    "torchdata": "StatefulDataLoader",
    "grain": "Grain",
}
# Neither peer reads text files by itself.
_PIPELINES = {"indexed": _SYSTEMS, "filtered": _SYSTEMS, "packed": ["feedline", "cluster"]}
_SHARES = (0.01, 0.9)
_FILES = 16


def measure(system: str, name: str, size: int, repeats: int, folder: str) -> Any:
    """For each share of the epoch: the seconds, and the state's bytes."""
    loader = getattr(systems, system)(name, size, Path(folder))
    steps = sum(1 for _ in loader.start())
    elements, taken, results = loader.start(), 0, []
    saved = []
    for share in _SHARES:
        taken += sum(1 for _ in islice(elements, int(share * steps) - taken))
        saved.append((pickle.loads(pickle.dumps(loader.save(elements))), next(elements)))
        taken += 1
    del elements
    for state, expected in saved:
        times = []
        for _ in range(repeats):
            started = time.perf_counter()
            found = next(loader.restore(state))
            times.append(time.perf_counter() - started)
            np.testing.assert_equal(*(_arrays(each) for each in (found, expected)))
        text = pickle.dumps(state) if system == "torchdata" else json.dumps(state)
        results.append((median(times), len(text)))
    return results


def _arrays(batch: Any) -> Any:
    return batch if isinstance(batch, dict) else np.asarray(batch)


def main() -> None:
    parser = command.parser(__doc__, _PIPELINES)
    parser.add_argument("--size", type=command.count, default=2_000_000, help="samples an epoch")
    options, rows = parser.parse_args(), []
    with command.scratch() as folder:
        text = data.file_of(folder, "txt", options.size // _FILES)
        for number in range(_FILES):
            shutil.copy(text, folder / f"{'web' if number % 2 else 'books'}-{number}.txt")
        for name in options.names:
            cells = {}
            for system in _PIPELINES[name]:
                command.progress(f"{name}: {_SYSTEMS[system]}")
                arguments = system, name, options.size, options.repeats, folder
                results = isolation.call("benchmarks.resume.__main__:measure", *arguments)
                cells[system] = [f"{took * 1000:,.1f} ms, {size:,} B" for took, size in results]
            rows += (
                [
                    f"`{name}` at {share:.0%}",
                    *(cells[s][at] if s in cells else "" for s in _SYSTEMS),
                ]
                for at, share in enumerate(_SHARES)
            )
    command.print_table(
        ["Pipeline", *_SYSTEMS.values()],
        rows,
        f"From building the pipeline to its first batch after a restore, and the state's size, in "
        f"an epoch of {options.size:,} samples; medians of {options.repeats}. The peers run with "
        "no worker processes, which is their quickest start.",
        command.setting("torch", "torchdata", "grain"),
    )


if __name__ == "__main__":
    main()
