"""Random features and records, against TensorFlow's recorded answers."""

from typing import Any

from feedline_core.arrays import object_array
from feedline_core.blocks import codec
from feedline_core.blocks.block import Block
from feedline_core.blocks.columns import Values
from feedline_core.ops.parsing import ParseExample
from feedline_core.specs import TensorSpec, spec_of
from tests.core.example.harness import block_of, elements_of, parse_all, plain, run
from tests.core.example.oracle import ANSWERS, CASES, digest
from tests.core.example.random_cases import random_case


def described(elements: list[Any]) -> list[Any]:
    return [str(each) if isinstance(each, Exception) else plain(each) for each in elements]


def test_results_and_refusals_are_tensorflows() -> None:
    answers = ANSWERS.read_text().split()
    found = [digest(list(map(plain, parse_all(*random_case(seed))))) for seed in range(CASES)]
    assert [seed for seed in range(CASES) if found[seed] != answers[seed]] == []


def test_results_do_not_depend_on_the_block_and_survive_the_wire() -> None:
    for features, elements in map(random_case, range(150)):
        op = ParseExample.of(features)
        values = [object_array(each) if isinstance(each, list) else each for each in elements]
        block = block_of(Values(values))
        whole = run(op, block)
        pieces = Block.concat([run(op, block.slice(row, row + 1)) for row in range(len(block))])
        expected = described(elements_of(whole))
        for other in (
            pieces,
            *(codec.decode(codec.Encoding(b).to_array()) for b in (whole, pieces)),
        ):
            assert described(elements_of(other)) == expected


def test_results_fit_their_spec() -> None:
    for features, elements in map(random_case, range(150)):
        records = TensorSpec((None,) if isinstance(elements[0], list) else (), bytes)
        specs = ParseExample.of(features).spec(lambda records=records: records)
        for result in parse_all(features, elements):
            for name, found in (spec_of(result) if isinstance(result, dict) else {}).items():
                assert type(found) is type(specs[name]) and specs[name].allows_shape(found.shape)
                assert found.dtype in (specs[name].dtype, object)  # No text, so no type of text.
