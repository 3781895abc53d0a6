"""The workloads in PyTorch's DataLoader. Samplers never end, so no epoch boundary stalls it."""

import random
from collections.abc import Callable, Iterator
from itertools import chain, cycle
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset, RandomSampler, get_worker_info

from benchmarks.throughput import workloads
from benchmarks.throughput.workloads import BATCH, SIDE, WORKERS, files, random_box

_ENDLESS = 10**12


def _loader(dataset: Any, **options: Any) -> DataLoader:
    options.setdefault("prefetch_factor", 4)
    options["multiprocessing_context"] = "fork"  # Its quickest start, and it needs no pickles.
    return DataLoader(dataset, num_workers=WORKERS, persistent_workers=True, **options)


class _Mapped(Dataset):
    def __init__(self, items: Any, fn: Callable[[Any], Any]) -> None:
        self.items, self.fn = items, fn

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> Any:
        return self.fn(self.items[index])


def _images(folder: Path, load: Callable[[str], np.ndarray]) -> DataLoader:
    dataset = _Mapped(files(folder, "jpg"), load)
    sampler = RandomSampler(dataset, num_samples=_ENDLESS)
    return _loader(dataset, batch_size=BATCH["images"], sampler=sampler)


def images_opencv(folder: Path) -> DataLoader:
    return _images(folder, workloads.load_with_opencv)


def images_pillow(folder: Path) -> DataLoader:
    from PIL import Image, ImageOps

    def load(path: str) -> np.ndarray:
        with Image.open(path) as whole:
            image = whole.resize((SIDE, SIDE), Image.Resampling.BILINEAR, random_box(*whole.size))
        return np.array(ImageOps.mirror(image) if random.random() < 0.5 else image)

    return _images(folder, load)


def large(folder: Path) -> DataLoader:
    # The default collation stacks rows straight into shared memory: one copy.
    rows = torch.from_numpy(workloads.large_arrays())
    return _loader(rows, batch_size=BATCH["large"], sampler=cycle(range(len(rows))))


def small_single(folder: Path) -> DataLoader:
    numbers = _Mapped(range(_ENDLESS), workloads.increment)
    return _loader(numbers, batch_size=None, prefetch_factor=64)


def small_chunked(folder: Path) -> Iterator[int]:
    """Fetches lists and flattens them, which spares a message for each number."""
    numbers = _Mapped(range(_ENDLESS), workloads.increment)
    return chain.from_iterable(_loader(numbers, batch_size=4096, collate_fn=list))


def arrays(folder: Path) -> DataLoader:
    features, labels = workloads.labelled_rows()
    batches = workloads.shuffled_batches(len(labels))

    class Batches(Dataset):
        def __getitem__(self, indices: np.ndarray) -> Any:
            return features.take(indices, axis=0), labels.take(indices)

    # Small batches stay NumPy arrays: a tensor would get a shared-memory file of its own.
    return _loader(Batches(), batch_size=None, sampler=batches, collate_fn=tuple)


def python(folder: Path) -> DataLoader:
    class Lines(IterableDataset):
        def __iter__(self) -> Iterator[np.ndarray]:
            for path in cycle(files(folder, "txt")[get_worker_info().id :: WORKERS]):
                with open(path) as lines:
                    yield from map(workloads.tokenize, lines)

    return _loader(Lines(), batch_size=BATCH["python"], collate_fn=np.array)
