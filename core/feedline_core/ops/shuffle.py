"""Shuffling. The planner turns each `Shuffle` into the best mix of the two permutations here."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from feedline_core.arrays import Keys
from feedline_core.graph import Op
from feedline_core.ops.kinds import Floor, Indexed, Lengths, Lookup, Need, Needs, Read
from feedline_core.randomness.keys import as_keys, fold
from feedline_core.randomness.permutation import permute

DEFAULT_RUN = 16_384
FILES_AT_ONCE = 16


@dataclass(frozen=True)
class Shuffle(Op):
    name = "shuffle"

    run: int = field(metadata={"key": "run"})
    seed: int | None = field(metadata={"key": "seed"})
    reshuffle: bool = field(metadata={"key": "reshuffle"})
    local: bool = field(metadata={"key": "local"})

    def length(self, *inputs: int) -> int:
        return inputs[0]

    @property
    def random_seed(self) -> tuple[int | None]:
        return (self.seed,)


@dataclass(frozen=True)
class _Permutation(Indexed):
    reshuffle: bool = field(metadata={"key": "reshuffle"})

    def length(self, *inputs: int) -> int:
        return inputs[0]

    def _keys(self, read: Read, lookup: Lookup) -> Keys:
        key = as_keys(lookup.site.key)
        return fold(key, read.pass_ids) if self.reshuffle else key


@dataclass(frozen=True)
class Permute(_Permutation):
    """Permutes a whole input of known length."""

    name = "permute"

    def count(self, n: int, lengths: Lengths) -> int:
        return min(n, lengths.input_count(lengths.site.length))

    def needs(self, read: Read, lookup: Lookup) -> Needs:
        images = permute(read.positions, lookup.site.length, self._keys(read, lookup))
        return Needs([Need(read.at(images))])

    def floors(self, position: int, lengths: Lengths) -> Iterable[Floor]:
        return [Floor(0)]


@dataclass(frozen=True)
class PermuteRuns(_Permutation):
    """Permutes each run of consecutive inputs."""

    name = "permute_runs"

    run: int = field(metadata={"key": "run"})

    def count(self, n: int, lengths: Lengths) -> int:
        return min(n, lengths.input_count(-(-n // self.run) * self.run))

    def needs(self, read: Read, lookup: Lookup) -> Needs:
        runs, within = np.divmod(read.positions, self.run)
        last = int(runs.max())
        last_size = lookup.input_count((last + 1) * self.run) - last * self.run
        # Gathering the next run bit by bit spares the trainer a stall at each run's end.
        lookup.expect(int(read.positions.max()) + 1 + self.run)
        keys = fold(self._keys(read, lookup), runs[:1] if runs.min() == last else runs)
        in_last = runs == last
        for rows, size in ((~in_last, self.run), (in_last, last_size)):
            if rows.any():
                within[rows] = permute(within[rows], size, keys if len(keys) == 1 else keys[rows])
        return Needs([Need(read.at(runs * self.run + within))])

    def floors(self, position: int, lengths: Lengths) -> Iterable[Floor]:
        return [Floor(position - position % self.run)]
