"""Each system's pipelines, with what saves and restores their iterators."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

BATCH = 64


class Loader(NamedTuple):
    start: Callable[[], Iterator[Any]]
    save: Callable[[Any], Any]
    restore: Callable[[Any], Iterator[Any]]


def sample(index: int) -> np.ndarray:
    return np.full(8, index)


def is_kept(row: np.ndarray) -> bool:
    return bool(row[0] % 4)


def tokens(line: str) -> list[int]:
    return list(map(len, line.split()))


def feedline(name: str, size: int, folder: Path, processes: int | None = None) -> Loader:
    import feedline as fl

    def build() -> fl.Dataset:
        ds = fl.Dataset.range(size).shuffle().map(sample)
        if name == "filtered":
            ds = ds.filter(is_kept)
        elif name == "packed":
            texts = [fl.read_text(folder / f"{part}-*.txt") for part in ("web", "books")]
            texts = [each.filter(lambda line: len(line) % 4).shuffle() for each in texts]
            ds = fl.Dataset.sample_from_datasets(texts).map(tokens).pack(64, eos_id=0)
        ds = ds.batch(BATCH)
        return ds.distribute(processes=processes) if processes else ds

    def restore(state: Any) -> Iterator[Any]:
        (elements := iter(build())).load_state_dict(state)
        return elements

    return Loader(lambda: iter(build()), fl.Iterator.state_dict, restore)


def cluster(name: str, size: int, folder: Path) -> Loader:
    return feedline(name, size, folder, processes=2)


def grain(name: str, size: int, folder: Path) -> Loader:
    import grain

    def start() -> Any:
        ds = grain.MapDataset.range(size).shuffle(seed=0).map(sample)
        ds = ds.filter(is_kept) if name == "filtered" else ds
        options = grain.ReadOptions(num_threads=0, prefetch_buffer_size=0)
        return iter(ds.to_iter_dataset(options).batch(BATCH))

    def restore(state: Any) -> Iterator[Any]:
        (elements := start()).set_state(state)
        return elements

    return Loader(start, lambda elements: elements.get_state(), restore)


def torchdata(name: str, size: int, folder: Path) -> Loader:
    import torch
    from torchdata.stateful_dataloader import StatefulDataLoader

    class Samples(torch.utils.data.Dataset):
        def __len__(self) -> int:
            return size

        def __getitem__(self, index: int) -> np.ndarray:
            return sample(index)

    class Filtered(torch.utils.data.IterableDataset):
        """It keeps its own place, without which the loader would read the epoch again."""

        place = 0

        def __iter__(self) -> Iterator[np.ndarray]:
            for index in np.random.default_rng(0).permutation(size)[self.place :]:
                self.place += 1
                if is_kept(row := sample(index)):
                    yield row

        def state_dict(self) -> dict[str, int]:
            return {"place": self.place}

        def load_state_dict(self, state: dict[str, int]) -> None:
            self.place = state["place"]

    def restore(state: Any) -> Iterator[Any]:
        if name == "filtered":
            loader = StatefulDataLoader(Filtered(), BATCH)
        else:
            loader = StatefulDataLoader(Samples(), BATCH, True, generator=torch.Generator())
        if state:
            loader.load_state_dict(state)
        return iter(loader)

    return Loader(lambda: restore(None), lambda elements: elements.state_dict(), restore)
