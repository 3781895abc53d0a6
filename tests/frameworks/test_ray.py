"""Ray runs on a host with only loopback, in case a release finds a new way to look beyond it."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import feedline as fl
from tests.namespaces import network

__all__ = ["network"]

pytestmark = pytest.mark.skipif(not find_spec("ray"), reason="It needs Ray.")


@pytest.mark.timeout(300)
def test_workers_run_as_actors(network):
    network.add("ray")
    cases = Path(__file__).with_name("ray_cases.py")
    done = subprocess.run([*network.on("ray"), sys.executable, "-m", "pytest", "-q", cases])
    assert done.returncode == 0


def test_no_ray_cluster_is_started_unasked():
    from feedline.ray import Workers

    with pytest.raises(fl.ServiceError, match=r"Call ray\.init"):
        Workers("127.0.0.1:1")
