"""What is the same for every system: the data, the Python functions and the consumer."""

import math
import random
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import data

WORKERS = 2
SIDE = 224
BATCH = {"images": 64, "large": 64, "arrays": 256, "records": 1024, "python": 256}

_PAGE = 4096
_TOKENS = 32
_FILES = 8
_VOCABULARY = {word: number for number, word in enumerate(data.words(), 2)}


def prepare(folder: str, names: list[str]) -> str:
    """Writes the files that the named workloads read. Returns a remark on them."""
    root = Path(folder)
    for name, kind, count in (("records", "tfrecord", 25_000), ("python", "txt", 100_000)):
        if name in names:
            first = data.file_of(root, kind, count)
            for number in range(1, _FILES):
                shutil.copy(first, root / f"copy-{number}.{kind}")
    if "images" not in names:
        return ""
    from feedline.demo import make_jpegs

    sizes = [path.stat().st_size for path in make_jpegs(root, 256).glob("*.jpg")]
    return f"The JPEGs average {np.mean(sizes) / 1000:.0f} KB."


def files(folder: Path, kind: str) -> list[str]:
    return sorted(map(str, folder.glob(f"*.{kind}")))


def large_arrays() -> np.ndarray:
    """77 MB, so that they come from memory and not from the processor's cache."""
    return np.random.default_rng(0).integers(0, 256, (512, SIDE, SIDE, 3), np.uint8)


def labelled_rows() -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    return rng.random((1_000_000, 32), np.float32), rng.integers(0, 10, 1_000_000)


def random_box(width: int, height: int) -> tuple[int, int, int, int]:
    """Left, top, right and bottom, distributed as Feedline's and torchvision's crops are."""
    for _ in range(10):
        area, ratio = width * height * random.uniform(0.08, 1), (4 / 3) ** random.uniform(-1, 1)
        across, down = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if across <= width and down <= height:
            left, top = random.randint(0, width - across), random.randint(0, height - down)
            return left, top, left + across, top + down
    return 0, 0, width, height


def load_with_opencv(path: str) -> np.ndarray:
    import cv2

    cv2.setNumThreads(0)  # The workers already fill the cores.
    image = cv2.imread(path, cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)
    left, top, right, bottom = random_box(image.shape[1], image.shape[0])
    image = cv2.resize(image[top:bottom, left:right], (SIDE, SIDE))
    return cv2.flip(image, 1) if random.random() < 0.5 else image


def shuffled_batches(rows: int) -> Iterator[np.ndarray]:
    rng, size = np.random.default_rng(0), BATCH["arrays"]
    while True:
        yield from rng.permutation(rows)[: rows // size * size].reshape(-1, size)


def scalar_features() -> dict[str, Any]:
    from feedline import FixedLenFeature

    return {name: FixedLenFeature((), dtype) for name, dtype in data.FEATURES.items()}


def increment(number: int) -> int:
    return number + 1


def tokenize(line: str) -> np.ndarray:
    ids = [_VOCABULARY.get(word, 1) for word in line.lower().split()[:_TOKENS]]
    return np.array(ids + [0] * (_TOKENS - len(ids)), np.int32)


def _read_pages(batch: Any) -> int:
    # `asarray` copies nothing for any of the three; TensorFlow's `.numpy()` would.
    array = np.asarray(batch)
    array.reshape(-1)[::_PAGE].sum()
    return len(array)


# What the consumer does with each element; it returns the number of items in it.
CONSUMERS: dict[str, Callable[[Any], int]] = {
    "images": len,
    "large": _read_pages,
    "remote": _read_pages,
    "small": lambda _: 1,
    "arrays": lambda batch: len(batch[1]),
    "records": lambda batch: len(batch["i0"]),
    "python": len,
}

# The shape and dtype of each leaf of an element, which every system must give.
_IMAGES = [((64, SIDE, SIDE, 3), "uint8")]
LEAVES: dict[str, list[tuple[tuple[int, ...], str]]] = {
    "images": _IMAGES,
    "large": _IMAGES,
    "remote": _IMAGES,
    "small": [((), "int64")],
    "arrays": [((256, 32), "float32"), ((256,), "int64")],
    "records": [((1024,), np.dtype(dtype).name) for dtype in data.FEATURES.values()],
    "python": [((256, _TOKENS), "int32")],
}
