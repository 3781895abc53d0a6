"""A padded or ragged batch is the same whether it is made alone or with a block of others."""

import random

import numpy as np
import pytest

from feedline_core.blocks.infer import columnize
from feedline_core.blocks.pad import pad_runs, ragged_runs
from tests.core.blocks.nests import exactly

LEAVES = [
    lambda n: n,
    lambda n: np.float32(n),
    lambda n: "x" * n,
    lambda n: list(range(n)),
    lambda n: [0.5] * n,
    lambda n: np.arange(n, dtype=np.int16),
    lambda n: np.arange(3, dtype=">u2"),
    lambda n: np.ones((n, 2), bool),
    lambda n: np.array(["ab"] * n, "U2"),
]
JOINS = [
    lambda column, sizes: pad_runs(column, sizes, None, None),
    lambda column, sizes: pad_runs(column, sizes, [3], -1),
    lambda column, sizes: pad_runs(column, sizes, None, 2.5),
    lambda column, sizes: pad_runs(column, sizes, None, None, 3),
    lambda column, sizes: ragged_runs(column, sizes, None, "int32"),
    lambda column, sizes: ragged_runs(column, sizes, 0, "int64"),
]


def outcomes(join, values, sizes):
    column, errors = join(columnize(values), np.array(sizes))
    batches = iter(column.to_list())
    return [str(errors[at]) if at in errors else exactly(next(batches)) for at in range(len(sizes))]


@pytest.mark.parametrize("join", JOINS)
def test_a_batch_does_not_depend_on_its_neighbours(join):
    rng = random.Random(0)
    for _ in range(300):
        leaves = rng.sample(LEAVES, rng.choice([1, 1, 2]))
        sizes = [rng.randint(1, 3) for _ in range(rng.randint(2, 4))]
        runs = [
            [tuple(leaf(rng.randint(0, 4)) for leaf in leaves) for _ in range(size)]
            for size in sizes
        ]
        alone = [outcomes(join, run, [len(run)])[0] for run in runs]
        assert outcomes(join, [row for run in runs for row in run], sizes) == alone
