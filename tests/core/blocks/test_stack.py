"""A batch depends on its own elements alone, however they lie in blocks."""

import itertools
import random

import numpy as np
import pytest

from feedline_core.blocks import stack as stack_
from feedline_core.blocks.infer import columnize
from feedline_core.blocks.stack import stack
from feedline_core.tensors import RaggedTensor, SparseTensor
from tests.core.blocks.nests import batch_of, exactly, in_blocks, random_maker, scribble


def outcomes(column, sizes):
    """Each batch, with an error's message in its place."""
    batches, errors = stack(column, np.array(sizes))
    found = list(map(exactly, batches.to_list()))
    for at in sorted(errors):
        found.insert(at, str(errors[at]))
    return found


def random_runs(rng, odd):
    maker = random_maker(rng, odd=odd)
    sizes = [rng.choice([1, 3, 12])] * rng.choice([1, 6]) + rng.choice([[], [], [2]])
    return [[maker() for _ in range(size)] for size in sizes], sizes


@pytest.mark.parametrize("seed", range(200))
def test_batches_are_those_of_plain_python(seed):
    rng = random.Random(seed)
    runs, sizes = random_runs(rng, odd=False)
    if seed % 2:
        runs = [[(row, None if rng.random() < 0.1 else row) for row in run] for run in runs]
    found = outcomes(in_blocks(list(itertools.chain(*runs)), rng), sizes)
    for run, batch in zip(runs, found, strict=True):
        try:
            expected = exactly(batch_of(run))
        except ValueError:
            assert "cannot be stacked" in batch
        else:
            assert batch == expected


@pytest.mark.parametrize("seed", range(200))
def test_batches_and_errors_do_not_depend_on_the_block(seed):
    rng = random.Random(seed)
    runs, sizes = random_runs(rng, odd=True)
    alone = [outcomes(columnize(run), [len(run)])[0] for run in runs]
    column = in_blocks(list(itertools.chain(*runs)), rng)
    scribble(stack(column.take(np.arange(len(column))), np.array(sizes))[0].to_list())
    assert outcomes(column, sizes) == alone


def test_nulls_and_composite_tensors_are_stacked_for_the_whole_block(monkeypatch):
    monkeypatch.setattr(stack_, "each_run", None)
    rows = [
        {
            "number": None if n == 5 else n,
            "sparse": SparseTensor([[at] for at in range(n)], np.arange(n), [n]),
            "ragged": RaggedTensor(np.arange(n), [0, n // 2, n]),
        }
        for n in range(12)
    ]
    expected = [exactly(batch_of(rows[at : at + 4])) for at in (0, 4, 8)]
    assert outcomes(columnize(rows), [4, 4, 4]) == expected
