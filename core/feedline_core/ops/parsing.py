"""The op that parses `tf.Example` records."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from feedline_core.blocks.block import Block
from feedline_core.example.features import Feature
from feedline_core.example.output import Output
from feedline_core.example.parser import Parser, outputs_of, spec_of_parsed
from feedline_core.graph import Blob
from feedline_core.ops.kinds import Elementwise, Site


@dataclass(frozen=True)
class ParseExample(Elementwise):
    name = "parse_example"

    outputs: Blob[dict[str, Output]] = field(metadata={"key": "outputs"})

    @classmethod
    def of(cls, features: Mapping[str, Feature]) -> ParseExample:
        return cls(Blob(outputs_of(features), constant=True))

    @cached_property
    def _parser(self) -> Parser:
        """Made where the op first runs, so that a trainer never imports numba for its workers."""
        return Parser(self.outputs.value)

    def spec(self, *inputs: Callable[[], Any]) -> Any:
        return spec_of_parsed(self.outputs.value, inputs[0]())

    def combine(self, blocks: list[Block], note: Any, site: Site) -> Block:
        block = blocks[0]
        if not len(block.values):
            return block
        values, errors = self._parser.parse(block.values)
        origins = block.good_origins
        failures = {at: site.failure(error, origins[:, at]) for at, error in errors.items()}
        return block.with_results(values, failures)
