"""A Ray cluster of one node that contacts no other host, which takes more than no reports."""

import contextlib
import os
import sys
import tempfile
from pathlib import Path
from unittest import mock

VARIABLES = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "none",  # Ray may report that its reports are off.
    # On Linux too. Otherwise Ray finds its address by opening a socket to a public DNS server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
OPTIONS = {
    "address": "local",
    "_node_ip_address": "127.0.0.1",
    "include_dashboard": False,
    "num_gpus": 0,
    "resources": {"TPU": 0},  # Ray asks a metadata server about any TPU that it finds.
}


@contextlib.contextmanager
def local_ray(**options):
    assert "ray" not in sys.modules, "Ray reads its variables as it is imported."
    with tempfile.TemporaryDirectory() as home, mock.patch.dict(os.environ, VARIABLES, HOME=home):
        # Without this file, Ray asks the clouds' metadata servers where it is.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        import ray

        with ray.init(**OPTIONS, **options):
            yield
