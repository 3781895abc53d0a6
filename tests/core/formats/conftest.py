import pytest

import feedline as fl


@pytest.fixture(scope="module")
def address():
    with fl.LocalCluster(workers=2, processes=1) as cluster:
        yield cluster.address
