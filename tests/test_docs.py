"""The examples in the README and in docs/ run, and the reference leaves no method out."""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import feedline as fl

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^([ \t]*)```(\w*)([^\n]*)\n(.*?)^\1```[ \t]*$", re.MULTILINE | re.DOTALL)
SKETCH = 'title="sketch"'  # It needs a real cluster or the reader's own data.
FRAMEWORK = re.compile(
    r"^\s*(import|from) (feedline\.)?(torch|jax|tensorflow|keras|lightning)\b", re.MULTILINE
)


def examples(text):
    """Each Python block's first line number, its code, and whether it is a sketch."""
    for found in FENCE.finditer(text):
        if found[2] in ("python", "py"):
            line = text.count("\n", 0, found.start(4))
            yield line, textwrap.dedent(found[4]), SKETCH in found[3]


def script_of(text):
    """The examples as one program, each on the lines that it has in the page."""
    script = ""
    for line, code, sketch in examples(text):
        if not sketch:
            script += "\n" * (line - script.count("\n")) + code
    return script


def needs_framework(text):
    return bool(FRAMEWORK.search(script_of(text)))


def each_page(*, with_framework):
    """Pages whose examples import a framework are run by tests/frameworks."""
    pages = [page for page in PAGES if needs_framework(page.read_text("utf-8")) == with_framework]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def run_examples(page, folder):
    text = page.read_text(encoding="utf-8")
    for line, code, _ in examples(text):
        compile("\n" * line + code, str(page), "exec")
    if script := script_of(text):
        program = folder / f"{page.stem}_md.py"
        program.write_text(script, encoding="utf-8")
        done = subprocess.run(
            [sys.executable, program], cwd=folder, capture_output=True, text=True, timeout=100
        )
        assert done.returncode == 0, f"In {page.name}, by its own line numbers:\n{done.stderr}"


def test_blocks_are_found_and_keep_their_lines():
    lines = [
        "```python", "a = 1", "```", "```sh", "ls", "```", f"```python {SKETCH}", "b", "```",
        "- In a list:", "  ```python", "  c = a", "  ```",
    ]  # fmt: skip
    assert script_of("\n".join(lines)) == "\na = 1" + "\n" * 10 + "c = a\n"


@each_page(with_framework=False)
def test_examples_run(page, tmp_path):
    run_examples(page, tmp_path)


def test_every_public_method_of_dataset_is_named():
    text = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)
    spans = re.findall(r"`([^`\n]+)`", FENCE.sub("", text))
    named = set(re.findall(r"(?:^|\.)(\w+)(?:\(|$)", "\n".join(spans), re.MULTILINE))
    assert [name for name in dir(fl.Dataset) if name[0] != "_" and name not in named] == []
