"""The compiled code: its safety on damaged records, and its cache."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from feedline_core.blocks.segments import Text
from feedline_core.example.features import VarLenFeature
from feedline_core.ops.parsing import ParseExample
from tests.core.example.harness import block_of, run

ROOT = Path(__file__).parents[3]
SMALL_KERNEL = """
from feedline_core.example.native import entry_point, numba

@entry_point(numba.int64)
def double(number):
    return 2 * number

print(double(21), sum(double.stats.cache_hits.values()))
"""


def python(*arguments: str, **environment: str) -> str:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=ROOT,
        env=inherited | environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_damaged_records_cause_no_crash_and_no_access_out_of_bounds() -> None:
    printed = python("-m", "tests.core.example.fuzz", "0", "100", NUMBA_BOUNDSCHECK="1")
    assert printed == "20000 records parsed"


def test_bounds_outside_the_buffer_are_not_followed() -> None:
    column = Text.within(bytes(4), np.array([0, -8, 3]), np.array([2**40, 0, 2]), "bytes")
    block = run(ParseExample.of({"a": VarLenFeature(bytes)}), block_of(column))
    assert sorted(block.failures) == [0, 1, 2]


@pytest.fixture
def script(tmp_path: Path) -> Path:
    path = tmp_path / "small_kernel.py"
    path.write_text(SMALL_KERNEL)
    return path


def test_compiled_code_is_cached_and_a_damaged_cache_is_ignored(script: Path) -> None:
    assert [python(str(script)) for _ in range(2)] == ["42 0", "42 1"]
    for path in script.parent.glob("__pycache__/*.nb?"):
        path.write_bytes(b"damaged")
    assert python(str(script)) == "42 0"


def test_it_works_where_no_cache_can_be_written(script: Path) -> None:
    # A file in each folder's place stops even the root user.
    blocked = script.with_name("__pycache__")
    blocked.touch()
    assert python(str(script), HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == "42 0"


def test_numba_is_needed_only_to_parse() -> None:
    code = """
import sys
sys.modules["numba"] = None
from feedline_core.errors import MissingExtraError
from feedline_core.example.features import VarLenFeature
from tests.core.example.harness import ParseExample, parse
ParseExample.of({"a": VarLenFeature(bytes)})
try:
    parse({"a": VarLenFeature(bytes)}, b"")
except MissingExtraError as error:
    print(error)
"""
    assert 'pip install "feedline[example]"' in python("-c", code)
