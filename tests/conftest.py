import os
import secrets
import time

import pytest

import feedline as fl


@pytest.fixture(scope="session", autouse=True)
def private_token():
    """Keeps the tests away from the user's own token file."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FEEDLINE_TOKEN", secrets.token_hex(16))
        yield os.environ["FEEDLINE_TOKEN"]


@pytest.fixture(scope="module")
def cluster():
    """For tests that do it no harm."""
    with fl.LocalCluster(workers=2, processes=1) as cluster:
        yield cluster


@pytest.fixture(params=["in-process", "embedded", "address"])
def distribute(request):
    """Gives a dataset that runs in one of the three execution modes."""
    if request.param == "in-process":
        return lambda ds: ds
    if request.param == "embedded":
        return lambda ds: ds.distribute(processes=2)
    address = request.getfixturevalue("cluster").address
    return lambda ds: ds.distribute(address)


@pytest.fixture(scope="session")
def eventually():
    """Waits until `condition()` is true, and returns its value."""

    def wait(condition, timeout=30):
        deadline = time.monotonic() + timeout
        while not (value := condition()):
            assert time.monotonic() < deadline, "The condition never came true."
            time.sleep(0.01)
        return value

    return wait
