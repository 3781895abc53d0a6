"""Stands in for containers and nodes: each is a network namespace with a name and variables."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

DEPLOY = Path(__file__).parents[2] / "deploy"
FITTED = "weights [2.0, -3.0, 0.5]"  # What deploy/trainer.py prints once it has learned.

_BIN = Path(sys.executable).parent
_TOOLS = DEPLOY.parent / ".tools/bin"


def tool(name):
    found = shutil.which(name, path=_TOOLS) or shutil.which(name)
    return found or pytest.skip(f"It needs {name}. docs/clusters.md says how to install it.")


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def image_entrypoint():
    lines = (DEPLOY / "Dockerfile").read_text().splitlines()
    (line,) = (each for each in lines if each.startswith("ENTRYPOINT "))
    return json.loads(line.removeprefix("ENTRYPOINT "))


class Machines:
    def __init__(self, network, folder):
        self.network = network
        self.addresses = {}
        self.folder = folder
        self._names = folder / "hosts"
        self._names.write_text("127.0.0.1 localhost\n")
        self._processes = []

    def add(self, host, *aliases):
        self.addresses[host] = f"10.0.0.{len(self.addresses) + 1}"
        self.network.add(host, self.addresses[host])
        with self._names.open("a") as names:
            print(self.addresses[host], host, *aliases, file=names)

    def on(self, host, variables=None, read_only=()):
        """What to put before a command. Of Feedline's variables it has only these."""
        steps = [
            ["hostname", host],
            ["mount", "--bind", self._names, "/etc/hosts"],
            *(["mount", "--bind", "--read-only", each, each] for each in read_only),
        ]
        script = " && ".join([*(shlex.join(map(str, step)) for step in steps), 'exec "$@"'])
        dropped = [f"--unset={name}" for name in os.environ if name.startswith("FEEDLINE_")]
        variables = {"PATH": f"{_BIN}:{os.environ['PATH']}", **(variables or {})}
        return (
            *self.network.on(host), "unshare", "--uts", "sh", "-c", script, "sh",
            "env", *dropped, *(f"{name}={value}" for name, value in variables.items()),
        )  # fmt: skip

    def start(self, *command, **options):
        self._processes.append(subprocess.Popen(command, text=True, **options))
        return self._processes[-1]

    def stop(self):
        for process in reversed(self._processes):
            with process:
                process.kill()


class Container:
    """Its volumes are folders of the test's, so their paths are replaced wherever they appear."""

    def __init__(self, machines, host, variables, volumes, read_only):
        self._machines, self._volumes = machines, volumes
        variables = {name: self._moved(value) for name, value in variables.items()}
        self._within = machines.on(host, variables, [volumes[each] for each in read_only])

    def _moved(self, text):
        for target, source in self._volumes.items():
            text = text.replace(target, str(source))
        return text

    def _command(self, words):
        return *self._within, *map(self._moved, words)

    def start(self, words):
        return self._machines.start(*self._command(words))

    def output(self, words):
        return output_of(*self._command(words))

    def passes(self, words):
        return subprocess.run(self._command(words), capture_output=True).returncode == 0


@pytest.fixture
def machines(network, tmp_path):
    machines = Machines(network, tmp_path)
    yield machines
    machines.stop()
