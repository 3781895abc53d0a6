import subprocess
import sys
import textwrap

import pytest

from tests.client.ops.support import Journal


@pytest.fixture
def start():
    """Starts Python processes, which end with the test."""
    processes = []

    def start(*args, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.PIPE}
        command = [sys.executable, *map(str, args)]
        processes.append(subprocess.Popen(command, text=True, **pipes | options))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    return write


@pytest.fixture
def journal(tmp_path):
    return Journal(tmp_path / "journal")
