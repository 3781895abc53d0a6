"""Start-up, stragglers, scale, a busy trainer and slow storage, each beside its ideal."""

import os
from statistics import median

from benchmarks import command, data, isolation
from benchmarks.latency import cold

_HERE = "benchmarks.latency"
_CASES = {
    "cold": "cold:first_batches",
    "epoch": "trainer:next_epoch",
    "trainer": "trainer:waits",
    "slow-worker": "parallel:slow_worker",
    "slow-element": "parallel:slow_element",
    "scale": "parallel:scale",
    "storage": "storage:latency",
}


def main() -> None:
    options = command.parser(__doc__, _CASES).parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    rows = []
    with command.scratch() as folder:
        data.file_of(folder, "txt", cold.LINES)
        for name in options.names:
            command.progress(name)
            # Each run gives a figure for each label, with its format.
            runs = [
                isolation.call(f"{_HERE}.{_CASES[name]}", folder) for _ in range(options.repeats)
            ]
            for label, (_, form) in runs[0].items():
                rows.append([label, form.format(median(run[label][0] for run in runs))])
    command.print_table(
        ["Case", "Result"],
        rows,
        f"Medians of {options.repeats}.",
        command.setting("torch", "grain"),
    )


if __name__ == "__main__":
    main()
