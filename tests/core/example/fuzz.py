"""Parses damaged records. A longer run, with every array access checked:

NUMBA_BOUNDSCHECK=1 python -m tests.core.example.fuzz FIRST_SEED SEEDS
"""

import random
import sys

from feedline_core.blocks.segments import Text
from feedline_core.blocks.stack import stack_one
from feedline_core.errors import DataError
from feedline_core.ops.parsing import ParseExample
from tests.core.example.harness import block_of, elements_of, plain, run
from tests.core.example.random_cases import mutated, random_case

PER_SEED = 200


def fuzz(seed: int) -> None:
    rng = random.Random(seed)
    features, elements = random_case(seed)
    op = ParseExample.of(features)
    sound = [each for e in elements for each in (e if isinstance(e, list) else [e])] or [b""]
    records = [mutated(rng, rng.choice(sound)) for _ in range(PER_SEED - 10)]
    records += [rng.randbytes(rng.randint(0, 30)) for _ in range(10)]

    results = elements_of(run(op, block_of(Text.of(records, "bytes"))))
    assert len(results) == len(records)
    assert all(isinstance(result, dict | DataError) for result in results)
    # Alone, a record ends its buffer, so that a read past it is out of bounds. Among others, such a
    # read would change its result.
    for record, result in zip(records[::5], results[::5], strict=True):
        (alone,) = elements_of(run(op, block_of(Text.of([record], "bytes"))))
        assert plain(alone) == plain(result), (seed, record)
    accepted = [r for r, result in zip(records, results, strict=True) if isinstance(result, dict)]
    elements_of(run(op, block_of(stack_one(Text.of([b"", *accepted][-20:], "bytes")))))


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    for seed in range(first, first + count):
        fuzz(seed)
    print(f"{count * PER_SEED} records parsed")
