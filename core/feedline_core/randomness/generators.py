"""Seeds the generators that users' functions draw from: their `rng`, and any other."""

import ctypes
import pickle
import random
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np


class _Philox(np.random.Philox):
    def spawn(self, n_children: int) -> list[Any]:
        """A keyed generator has no seed sequence, so its children's keys are drawn from it."""
        return [_Philox(key=self.random_raw(2)) for _ in range(n_children)]


class KeyedGenerator:
    """A NumPy generator that is pointed at a new stream far faster than one can be made."""

    def __init__(self, op_key: int) -> None:
        self._renew()
        self._key = [0, op_key]
        self._state: Any = {
            **self._bits.state,
            "state": {"counter": [0] * 4, "key": self._key},
            "buffer": [0] * 4,
        }

    def _renew(self) -> None:
        self._bits = _Philox(key=0)
        self._rng = np.random.Generator(self._bits)
        self._own_references = sys.getrefcount(self._rng)

    def at(self, element_key: int) -> np.random.Generator:
        # A lazy result, such as a generator or a closure, keeps its element's stream.
        if sys.getrefcount(self._rng) > self._own_references:
            self._renew()
        self._key[0] = element_key
        self._bits.state = self._state
        return self._rng


@dataclass(frozen=True)
class GeneratorHandle:
    """Seeds one generator, and gets and sets its state. Equal states compare equal."""

    seed: Callable[[int], object]
    get: Callable[[], Any]
    set: Callable[[Any], object]


class _NumpyState:
    """`get_state` takes 50 us, so it is skipped while the generator's own bytes are unchanged."""

    _MT19937_BYTES = 625 * 4

    def __init__(self) -> None:
        self._last: tuple[bytes, bytes] | None = None

    def get(self) -> bytes:
        bits = np.random.get_bit_generator()  # type: ignore[attr-defined,unused-ignore]
        known = type(bits) is np.random.MT19937
        raw = known and ctypes.string_at(bits.ctypes.state_address, self._MT19937_BYTES)
        if raw and (last := self._last) and last[0] == raw:
            return last[1]
        full = np.random.get_state(legacy=False)
        state = pickle.dumps(full)
        # A spare Gaussian can be drawn without changing those bytes.
        self._last = (raw, state) if raw and not full["has_gauss"] else None
        return state

    def set(self, state: bytes) -> None:
        self._last = None
        np.random.set_state(pickle.loads(state))


Handles = Mapping[str, GeneratorHandle]


def is_generator(value: Any) -> bool:
    """Whether `build_handle` accepts `value`."""
    cls = type(value)
    if issubclass(cls, random.Random):
        return not issubclass(cls, random.SystemRandom)
    if cls.__name__ == "Generator" and cls.__module__ == "torch._C":
        return True
    return issubclass(cls, np.random.Generator | np.random.RandomState | np.random.BitGenerator)


def build_handle(generator: Any) -> GeneratorHandle:
    """Returns the handle of a generator of Python, NumPy or torch."""
    if isinstance(generator, random.Random):
        return GeneratorHandle(generator.seed, generator.getstate, generator.setstate)
    if isinstance(generator, np.random.RandomState):
        return GeneratorHandle(
            seed=lambda key: _seed_random_state(generator, key),
            get=lambda: pickle.dumps(generator.get_state(legacy=False)),
            set=lambda state: generator.set_state(pickle.loads(state)),
        )
    if isinstance(generator, np.random.Generator | np.random.BitGenerator):
        bits: Any = getattr(generator, "bit_generator", generator)
        # Only `__init__` also replaces the seed sequence, from which `spawn` makes children.
        return GeneratorHandle(
            seed=bits.__init__,
            get=lambda: pickle.dumps(bits.__getstate__()),
            set=lambda state: bits.__setstate__(pickle.loads(state)),
        )
    torch = sys.modules["torch"]
    return GeneratorHandle(
        seed=generator.manual_seed,
        get=lambda: generator.get_state().numpy().tobytes(),
        set=lambda state: generator.set_state(
            torch.frombuffer(bytearray(state), dtype=torch.uint8)
        ),
    )


def _seed_random_state(generator: Any, key: int) -> None:
    if type(generator._bit_generator) is np.random.MT19937:
        generator.seed(key >> 32)
    else:  # `seed` refuses any other bit generator.
        generator.set_state(type(generator._bit_generator)(key).state)


def get_global_generators() -> dict[str, Any]:
    """Returns those of Python and NumPy, and torch's once something has imported it."""
    generators = {"random": random.seed.__self__, "numpy": np.random.rand.__self__}  # type: ignore[attr-defined]
    if torch_generator := getattr(sys.modules.get("torch"), "default_generator", None):
        generators["torch"] = torch_generator
    return generators


_numpy_state = _NumpyState()
_global_handles = {
    "numpy": GeneratorHandle(
        seed=lambda key: np.random.seed(key >> 32), get=_numpy_state.get, set=_numpy_state.set
    )
}


def get_global_handles() -> Handles:
    """Returns a handle for each of `get_global_generators`, by the same names."""
    for name, generator in get_global_generators().items():
        if name not in _global_handles:
            _global_handles[name] = build_handle(generator)
    return _global_handles


def get_states(handles: Handles) -> dict[str, Any]:
    return {name: handle.get() for name, handle in handles.items()}


def set_states(handles: Handles, states: Mapping[str, Any]) -> None:
    for name in states.keys() & handles.keys():
        handles[name].set(states[name])


def find_changed(handles: Handles, states: Mapping[str, Any]) -> set[str]:
    """Returns the names of the generators that are not in their earlier `states`, or had none."""
    return {name for name, handle in handles.items() if states.get(name) != handle.get()}
