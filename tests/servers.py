"""Fixtures that run servers from the command line, with none of the user's settings."""

import os
import subprocess
import sys
import urllib.request

import pytest
from prometheus_client.parser import text_string_to_metric_families

from feedline_wire.auth import new_token
from feedline_wire.secrets_folder import write_secrets

METRICS = "--metrics", "127.0.0.1:0"


@pytest.fixture(autouse=True)
def no_settings(monkeypatch, tmp_path):
    monkeypatch.delenv("FEEDLINE_SECRETS", raising=False)
    monkeypatch.delenv("FEEDLINE_PLAINTEXT", raising=False)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))


@pytest.fixture
def secrets(tmp_path):
    write_secrets(tmp_path / "secrets", new_token())
    return tmp_path / "secrets"


@pytest.fixture
def python():
    """Starts Python processes, which end with the test."""
    processes = []

    def start(*args, within=(), **variables):
        command = [*within, sys.executable, "-u", *map(str, args)]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        environment = os.environ | {name: str(value) for name, value in variables.items()}
        processes.append(subprocess.Popen(command, text=True, env=environment, **pipes))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()


@pytest.fixture
def dispatcher(python):
    """Starts one from the command line. Returns its process and its address."""

    def start(*options, listen="127.0.0.1:0", **settings):
        process = python("-m", "feedline", "dispatcher", "--listen", listen, *options, **settings)
        line = process.stdout.readline()
        assert line, process.stderr.read()
        return process, line.split()[-1]

    return start


def scraper(server):
    """For a server that was started with `METRICS`."""
    url = server.stderr.readline().split()[-1]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def scrape():
        with direct.open(url) as page:
            families = list(text_string_to_metric_families(page.read().decode()))
        return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}

    return scrape
