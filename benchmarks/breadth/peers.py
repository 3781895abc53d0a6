"""DataLoader and Grain on the cases that are a function of an index."""

from typing import Any

from benchmarks.breadth.cases import CASES, Loaded
from benchmarks.handles import rate

_ENDLESS = 10**12


def measure(name: str, sizes: list[int], seconds: float) -> list[list[float]]:
    """Batches per second: Grain and DataLoader in this process, then DataLoader with two more."""
    import grain
    from torch.utils.data import DataLoader, RandomSampler

    rows, collate = Loaded(CASES[name].load), CASES[name].collate
    shuffled = grain.MapDataset.source(rows).shuffle(0).repeat()
    options = {"collate_fn": collate, "sampler": RandomSampler(rows, num_samples=_ENDLESS)}
    serial = grain.ReadOptions(num_threads=0, prefetch_buffer_size=0)
    workers = {"num_workers": 2, "prefetch_factor": 8, "multiprocessing_context": "fork"}

    def loaders(size: int) -> list[Any]:
        return [
            shuffled.batch(size, batch_fn=collate).to_iter_dataset(serial),
            DataLoader(rows, size, **options),
            DataLoader(rows, size, **options, **workers),
        ]

    return [[rate(iter(each), seconds) for each in loaders(size)] for size in sizes]
