"""A progress bar for long work. It shows only on a terminal, and only after a second."""

import threading
from typing import Any


def progress_bar(title: str, elements: int) -> Any:
    """`elements` is negative if it is not known."""
    from tqdm import tqdm

    class Bar(tqdm):  # type: ignore[type-arg]
        monitor_interval = 0  # Or tqdm leaves a thread running.

    # Its own lock would start a helper process, and fix multiprocessing's start method.
    Bar.set_lock(threading.RLock())
    total = elements if elements >= 0 else None
    return Bar(desc=title, total=total, unit=" elements", unit_scale=True, delay=1, disable=None)
