"""`feedline demo`: one image pipeline, read in-process and from a cluster that loses a worker."""

import hashlib
import os
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click
import numpy as np
from tqdm import tqdm

import feedline as fl
from feedline_core.arrays import Array
from feedline_core.extras import require
from feedline_core.resources import usable_cores

_MADE_IMAGES = 256
_LEAST_IMAGES = 8192  # A small folder is repeated, so that there is a mid-epoch to speak of.
_BATCH = 64


def run_demo(folder: Path | None) -> bool:
    """Returns whether the two streams were the same."""
    with tempfile.TemporaryDirectory(prefix="feedline-demo-") as scratch:
        paths = _jpegs_in(folder or make_jpegs(Path(scratch), _MADE_IMAGES))
        images = fl.Dataset.from_sequence(paths).shuffle().repeat(-(-_LEAST_IMAGES // len(paths)))
        batches = images.random_map(_load).batch(_BATCH)
        processes = max(usable_cores() // 2, 1)
        with fl.LocalCluster(workers=2, processes=processes) as cluster:
            click.echo(f"{len(paths):,} JPEGs; a dispatcher at {cluster.address} and 2 workers")
            restart = threading.Thread(target=cluster.add_worker)

            def replace_worker() -> None:
                tqdm.write(f"Killing worker {cluster.worker_pids[0]}, and starting another")
                cluster.kill_worker(0)
                restart.start()

            served = _read(
                "Cluster", batches.distribute(cluster.address), len(images), replace_worker
            )
            restart.join()
        local = _read("In-process", batches, len(images), lambda: None)
    click.echo("The digests are equal." if served == local else "The digests DIFFER.")
    return served == local


def _load(path: str, rng: np.random.Generator) -> Array:
    try:
        return fl.image.random_resized_crop(Path(path).read_bytes(), 224, rng)
    except Exception as error:
        error.add_note(f"The file is {path}")
        raise


def _read(title: str, batches: fl.Dataset, total: int, midway: Callable[[], None]) -> str:
    digest, started = hashlib.sha256(), time.perf_counter()
    with tqdm(total=total, desc=title, unit=" images", leave=False, disable=None) as progress:
        for step, batch in enumerate(batches):
            digest.update(batch)
            progress.update(len(batch))
            if step == len(batches) // 3:
                midway()
    rate = total / (time.perf_counter() - started)
    click.echo(
        f"{title:<10} {total:,} images, {rate:,.0f} images/s, digest {digest.hexdigest()[:16]}"
    )
    return digest.hexdigest()


def _jpegs_in(folder: Path) -> list[str]:
    paths = sorted(
        path
        for path in _files_under(folder)
        if path.lower().endswith((".jpg", ".jpeg")) and os.path.isfile(path)
    )
    if not paths:
        raise fl.MissingFileError(f"There is no .jpg or .jpeg file under {folder}.")
    return paths


def _files_under(folder: Path) -> Iterator[str]:
    """Links are followed, but no folder is entered twice."""
    seen = set()
    for parent, folders, names in os.walk(folder.absolute(), followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        yield from (os.path.join(parent, name) for name in names if not name.startswith("."))


def make_jpegs(folder: Path, count: int) -> Path:
    """500x375 JPEGs of about 80 KB: noise at several scales, which costs what a photograph does."""
    pillow: Any = require("PIL.Image", "image")
    rng = np.random.default_rng(0)
    for number in range(count):
        pixels = rng.normal(128, 9, (375, 500, 1)).astype(np.float32)
        for cell, contrast in ((100, 0.6), (20, 0.25), (4, 0.15)):
            coarse = rng.integers(0, 256, (375 // cell, 500 // cell, 3), np.uint8)
            layer = np.asarray(pillow.fromarray(coarse).resize((500, 375), pillow.BILINEAR))
            pixels = pixels + (layer - np.float32(128)) * contrast
        image = pillow.fromarray(pixels.clip(0, 255).astype(np.uint8))
        image.save(folder / f"{number:05}.jpg", quality=90)
    return folder
