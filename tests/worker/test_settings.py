import asyncio

import pytest

from feedline_core.errors import InvalidArgumentError
from feedline_worker.service import WorkerSettings, run_worker


def test_an_advertised_address_needs_a_port():
    settings = WorkerSettings("127.0.0.1:0", processes=1, advertise="localhost")
    with pytest.raises(InvalidArgumentError, match="HOST:PORT; got 'localhost'"):
        asyncio.run(asyncio.wait_for(run_worker(settings, lambda: "token"), 10))
