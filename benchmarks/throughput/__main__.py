"""Items per second on seven workloads, for Feedline, four peers and a bare loop."""

from collections import defaultdict
from pathlib import Path
from statistics import median

from benchmarks import command, isolation
from benchmarks.throughput.workloads import CONSUMERS, WORKERS

_HERE = "benchmarks.throughput"
_PACKAGES = "torch", "tensorflow", "grain", "ray", "grpcio", "opencv-python-headless", "simplejpeg"
_SYSTEMS = {
    "feedline": "Feedline", "torch": "DataLoader", "tensorflow": "tf.data service",
    "grain": "Grain", "ray": "Ray Data", "bare": "Bare loop",
}  # fmt: skip

# The functions of `with_SYSTEM` that express each workload; the fastest one counts. DataLoader has
# no network transport and no TFRecord reader, and tf.data's workers cannot run Python.
_PIPELINES = {
    "feedline": {name: [name] for name in CONSUMERS},
    "torch": {
        "images": ["images_opencv", "images_pillow"],
        "large": ["large"],
        "small": ["small_chunked", "small_single"],
        "arrays": ["arrays"],
        "python": ["python"],
    },
    "tensorflow": {
        "images": ["images"],
        "large": ["large"],
        "remote": ["large"],
        "arrays": ["arrays"],
        "records": ["records"],
    },
    "grain": {name: [name] for name in ("images", "large", "python")},
    "ray": {"images": ["images"], "small": ["small_chunked", "small_single"], "python": ["python"]},
    "bare": {name: [name] for name in CONSUMERS},
}

Rates = dict[str, dict[str, list[float]]]  # By system, then by pipeline.


def _measure(
    name: str, systems: list[str], repeats: int, *arguments: object
) -> tuple[Rates, dict[str, int]]:
    """Also gives each system's peak memory."""
    rates: Rates = {system: defaultdict(list) for system in systems}
    peaks: dict[str, int] = {}
    # The systems take turns, so that a drift in the machine's speed reaches all alike.
    for _ in range(repeats):
        for system in systems:
            measure = "measure_side_by_side" if system == "bare" else "measure"
            for pipeline in _PIPELINES[system].get(name, []):
                target = f"{_HERE}.with_{system}:{pipeline}"
                rate, peak = isolation.call(f"{_HERE}.timing:{measure}", target, name, *arguments)
                rates[system][pipeline].append(rate)
                peaks[system] = max(peaks.get(system, 0), peak)
                command.progress(f"{name}: {_SYSTEMS[system]}, {pipeline}: {rate:,.0f}/s")
    return rates, peaks


def _best(rates: Rates) -> dict[str, list[float]]:
    return {system: max(runs.values(), key=median) for system, runs in rates.items() if runs}


def _row(name: str, rates: Rates) -> list[str]:
    best = _best(rates)
    cells = [_cell(best[system]) if system in best else "" for system in rates]
    ours = best.pop("feedline", None)
    peers = [median(runs) for system, runs in best.items() if system != "bare"]
    return [f"`{name}`", *cells, f"{median(ours) / max(peers):.2f}" if ours and peers else ""]


def _draw(results: dict[str, Rates], path: Path) -> None:
    from matplotlib.figure import Figure

    best = {name: _best(rates) for name, rates in results.items()}
    figure = Figure((7, 0.21 * sum(map(len, best.values())) + 0.45 * len(best)), layout="tight")
    heights = [len(each) for each in best.values()]
    all_axes = figure.subplots(len(best), squeeze=False, height_ratios=heights)
    for (axes,), (name, systems) in zip(all_axes, best.items(), strict=True):
        rates = [median(runs) for runs in systems.values()]
        colours = [{"feedline": "#1565c0", "bare": "#e0e0e0"}.get(s, "#9e9e9e") for s in systems]
        bars = axes.barh([_SYSTEMS[system] for system in systems], rates, color=colours)
        axes.bar_label(bars, [f"{rate:,.0f}" for rate in rates], padding=3, fontsize=8)
        axes.set(xticks=[], xlim=(0, 1.15 * max(rates)), frame_on=False)
        axes.set_title(f"{name}, items/s", loc="left", fontsize=9, fontweight="bold")
        axes.tick_params(length=0, labelsize=8)
        axes.invert_yaxis()
    figure.savefig(path, dpi=110)


def _cell(runs: list[float]) -> str:
    middle = median(runs)
    return f"{middle:,.0f} ±{max(abs(run / middle - 1) for run in runs):.0%}"


def _alternatives(results: dict[str, Rates]) -> str:
    return " ".join(
        f"{_SYSTEMS[system]} has the better of "
        + " and ".join(f"`{pipeline}` ({median(each):,.0f})" for pipeline, each in runs.items())
        + "."
        for rates in results.values()
        for system, runs in rates.items()
        if len(runs) > 1
    )


def main() -> None:
    parser = command.parser(__doc__, CONSUMERS, 2.0, "the length of a measurement")
    add = parser.add_argument
    add("--warm-up", type=command.positive, default=1.0, help="in seconds (default: 1)")
    add("--system", action="append", choices=_SYSTEMS, help="only this one; may be repeated")
    add("--chart", type=Path, help="a file to draw the rates in")
    options = parser.parse_args()
    systems = [system for system in _SYSTEMS if system in (options.system or _SYSTEMS)]
    with command.scratch() as folder:
        remark = isolation.call(f"{_HERE}.workloads:prepare", folder, options.names)
        arguments = options.repeats, folder, options.warm_up, options.seconds
        measured = {name: _measure(name, systems, *arguments) for name in options.names}
    results = {name: rates for name, (rates, _) in measured.items()}
    command.print_table(
        ["Workload", *(_SYSTEMS[system] for system in systems), "Feedline / best peer"],
        [_row(name, rates) for name, rates in results.items()],
        f"Items per second with {WORKERS} worker processes, over {options.seconds:g} s after a "
        f"warm-up of {options.warm_up:g} s: the median of {options.repeats}, ± the farthest from "
        f"it. A blank was not run. {remark}".strip(),
        _alternatives(results),
    )
    command.print_table(
        ["Workload", *(_SYSTEMS[system] for system in systems)],
        [
            [f"`{name}`", *(f"{peaks[s] >> 20:,}" if s in peaks else "" for s in systems)]
            for name, (_, peaks) in measured.items()
        ],
        "Peak memory in MiB: the proportional set size of the trainer and all beneath it.",
        command.setting(*_PACKAGES),
    )
    if options.chart:
        _draw(results, options.chart)


if __name__ == "__main__":
    main()
