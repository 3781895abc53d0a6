"""What the commands share: options, a scratch folder and the printed table."""

import argparse
import os
import platform
import signal
import sys
import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import psutil

from feedline_core.resources import usable_cores


def parser(
    about: str, names: Collection[str], seconds: float = 0, of: str = ""
) -> argparse.ArgumentParser:
    def known(name: str) -> str:
        if name not in names:
            raise argparse.ArgumentTypeError(f"{name!r} is none of: {', '.join(names)}")
        return name

    result = argparse.ArgumentParser(description=about)
    add = result.add_argument
    add("names", nargs="*", type=known, default=list(names), help=f"of: {', '.join(names)}")
    if seconds:
        add("--seconds", type=positive, default=seconds, help=f"{of} (default: {seconds})")
    add("--repeats", type=count, default=3, help="measurements for each median (default: 3)")
    return result


def positive(text: str) -> float:
    if not 0 < float(text) < float("inf"):
        raise argparse.ArgumentTypeError("must be above 0")
    return float(text)


def count(text: str) -> int:
    return int(positive(str(int(text))))


@contextmanager
def scratch() -> Iterator[Path]:
    """A folder that is removed at the end, on Ctrl-C and on SIGTERM too."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with tempfile.TemporaryDirectory(prefix="feedline-bench-") as folder:
            # Killed processes cannot remove their own temporary files.
            os.environ["TMPDIR"] = folder
            yield Path(folder)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], *notes: str) -> None:
    print()
    for row in (header, ["---", *["---:"] * (len(header) - 1)], *rows):
        print(f"| {' | '.join(row)} |")
    for note in filter(None, notes):
        print(f"\n{note}")


def setting(*packages: str) -> str:
    """The hardware, and the versions of `packages`."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    memory = psutil.virtual_memory().total / 2**30
    versions = ", ".join(f"{name} {version(name)}" for name in ("feedline", "numpy", *packages))
    return (
        f"{next(models, platform.machine())}, {usable_cores()} cores, {memory:.0f} GiB; "
        f"{platform.system()} {platform.release()}; Python {platform.python_version()}, {versions}."
    )
