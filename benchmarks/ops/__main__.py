"""The cost per element of each op and reader, in-process, at two sizes, beside tf.data."""

import gc
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks import command
from benchmarks.ops.cases import BATCH, CASES, Build, Case
from benchmarks.ops.kits import Kit, drain


@dataclass(frozen=True)
class Timer:
    folder: Path
    seconds: float
    repeats: int

    def costs(self, case: Case, size: int) -> list[list[float]]:
        """Nanoseconds per element at a tenth of `size` and at `size`, for each library."""
        sides = [(case.feedline, Kit.feedline), (case.tensorflow, Kit.tensorflow)]
        return [self._side(case, build, kit, size) for build, kit in sides if build]

    def _side(self, case: Case, build: Build, kit: Callable[..., Kit], size: int) -> list[float]:
        def one_pass(n: int) -> float:
            # Built anew, so that no pass finds what an earlier one cached.
            dataset = build(kit(n, self.folder))
            dataset = dataset if case.batched else dataset.batch(BATCH)
            started = time.perf_counter()
            drain(dataset)
            return (time.perf_counter() - started) / n * 1e9

        def cost(n: int) -> float:
            passes, started = [], time.perf_counter()
            while len(passes) < self.repeats or time.perf_counter() - started < self.seconds:
                passes.append(one_pass(n))
            return median(passes)

        one_pass(size // 10)  # Pays for imports and compilation.
        return [cost(size // 10), cost(size)]


def _cells(small: float, large: float) -> list[str]:
    return [f"{small:,.0f}", f"{large:,.0f}", f"{large / small:.2f}"]


def main() -> None:
    parser = command.parser(__doc__, CASES, 0.05, "the least time spent on each median")
    parser.add_argument("--scale", type=command.positive, default=1, help="multiplies the sizes")
    options = parser.parse_args()
    ranked = []
    with command.scratch() as folder:
        timer = Timer(folder, options.seconds, options.repeats)
        gc.freeze()  # Otherwise collections would charge Feedline for TensorFlow's many objects.
        for name in options.names:
            size = max(round(CASES[name].size * options.scale / 1000), 1) * 1000
            command.progress(name)
            ours, *peer = timer.costs(CASES[name], size)
            ratio = ours[1] / peer[0][1] if peer else 0
            theirs = [*_cells(*peer[0]), f"{ratio:.3f}"] if peer else [""] * 4
            ranked.append(((ratio, ours[1]), [f"`{name}`", f"{size:,}", *_cells(*ours), *theirs]))
    command.print_table(
        ["Op", "n", "Feedline, n/10", "Feedline, n", "Growth",
         "tf.data, n/10", "tf.data, n", "Growth", "Feedline / tf.data"],
        [row for _, row in sorted(ranked, reverse=True)],
        "Nanoseconds per element for a whole pass in one process, without building the dataset; "
        f"medians of {options.repeats} or more. An op that gives single elements is followed by "
        f"`.batch({BATCH})`. The ratio is at n; above 1, Feedline is the slower.",
        command.setting("tensorflow", "pyarrow", "numba"),
    )  # fmt: skip


if __name__ == "__main__":
    main()
