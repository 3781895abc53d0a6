"""Collects the pipelines, and names each by its own source, so that an edit needs a new answer.

Each module in `pipelines/` has a list of lambdas, `PIPELINES`. The default of each parameter after
`t` is a tuple of values, and the lambda is one pipeline for each combination of them.
"""

import ast
import functools
import importlib
import itertools
from pathlib import Path


def _pipelines_in(path):
    functions = importlib.import_module(f"tests.differential.pipelines.{path.stem}").PIPELINES
    statements = ast.parse(path.read_text(encoding="utf-8")).body
    named = {each.targets[0].id: each.value for each in statements if isinstance(each, ast.Assign)}
    for function, node in zip(functions, named["PIPELINES"].elts, strict=True):
        defaults = [named.get(ast.unparse(each), each) for each in node.args.defaults]
        grid = zip(node.args.args[1:], defaults, function.__defaults__ or (), strict=True)
        for choice in itertools.product(*itertools.starmap(_choices, grid)):
            name = "; ".join([ast.unparse(node.body), *(text for text, _ in choice)])
            yield name, functools.partial(_call, function, [value for _, value in choice])


def _choices(parameter, node, values):
    texts = map(ast.unparse, node.elts) if isinstance(node, ast.Tuple) else map(repr, values)
    return [(f"{parameter.arg}={text}", value) for text, value in zip(texts, values, strict=True)]


def _call(function, values, library):
    return function(library, *values)


PIPELINES = {
    name: pipeline
    for path in sorted(Path(__file__).with_name("pipelines").glob("*.py"))
    for name, pipeline in _pipelines_in(path)
}
