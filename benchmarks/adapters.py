"""Batches per second through each framework's adapter, beside the plain iterator."""

import functools
from collections.abc import Callable, Iterable
from statistics import median
from typing import Any

import numpy as np

import feedline as fl
from benchmarks import command, isolation
from benchmarks.handles import rate

_CPU_DEVICES = 4


def _rows() -> fl.Dataset:
    rows = np.ones((1 << 14, 64), np.float32), np.zeros(1 << 14, np.int32)
    return fl.Dataset.from_tensor_slices(rows).shuffle().repeat()


def _add_noise(row: Any, label: Any, rng: np.random.Generator) -> Any:
    return row + rng.random(row.shape, np.float32), label


def _image(_: Any, label: Any) -> Any:
    return np.full((224, 224, 3), label, np.uint8), label


_BATCHES = {
    "sliced": ("8 KB, sliced from arrays", lambda: _rows().batch(32)),
    "small": ("66 KB, from a function", lambda: _rows().random_map(_add_noise).batch(256)),
    "large": ("10 MB, from a function", lambda: _rows().map(_image).batch(64)),
}


def _to_jax(devices: int, ds: fl.Dataset) -> Iterable[Any]:
    import jax

    jax.config.update("jax_num_cpu_devices", _CPU_DEVICES)
    mesh = jax.sharding.Mesh(jax.devices("cpu")[:devices], "data")
    return fl.jax.iterator(ds, jax.NamedSharding(mesh, jax.P("data")))


_ADAPTERS: dict[str, Callable[[fl.Dataset], Iterable[Any]]] = {
    "PyTorch": lambda ds: fl.torch.Loader(ds),
    "JAX, 1 device": functools.partial(_to_jax, 1),
    f"JAX, {_CPU_DEVICES} devices": functools.partial(_to_jax, _CPU_DEVICES),
    "TensorFlow": fl.Dataset.as_tf_dataset,
}


def measure(name: str, adapter: str, seconds: float, repeats: int) -> list[float]:
    """The plain rate and the adapter's. They take turns, so that a drift in speed hits both."""
    ds = _BATCHES[name][1]().distribute(processes=2)
    turns = [
        (rate(iter(ds), seconds), rate(iter(_ADAPTERS[adapter](ds)), seconds))
        for _ in range(repeats)
    ]
    return [median(rates) for rates in zip(*turns, strict=True)]


def main() -> None:
    options = command.parser(__doc__, _BATCHES, 2.0, "the length of a measurement").parse_args()
    rows = []
    for name in options.names:
        for adapter in _ADAPTERS:
            command.progress(f"{name}: {adapter}")
            plain, adapted = isolation.call(
                "benchmarks.adapters:measure", name, adapter, options.seconds, options.repeats
            )
            rates = f"{plain:,.0f}", f"{adapted:,.0f}", f"{adapted / plain:.0%}"
            added = f"{1e6 / adapted - 1e6 / plain:,.0f}"
            rows.append([_BATCHES[name][0], adapter, *rates, added])
    command.print_table(
        ["Batch", "Adapter", "Plain", "Adapted", "Of plain", "Added µs"],
        rows,
        f"Batches per second, of two arrays each, from an embedded cluster of 2 executors to a "
        f"trainer that does nothing; medians of {options.repeats}.",
        command.setting("torch", "jax", "tensorflow"),
    )


if __name__ == "__main__":
    main()
