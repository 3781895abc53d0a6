import pytest

import feedline as fl


@pytest.fixture(params=["in-process", "distributed"])
def run(request):
    """Gives a dataset that runs here, or on the embedded cluster."""
    if request.param == "in-process":
        return lambda dataset: dataset
    return lambda dataset: dataset.distribute(processes=2)


@pytest.fixture(scope="module")
def spill_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("spill")


@pytest.fixture(scope="module")
def cluster(spill_folder):
    """Two workers with so little memory that caches spill."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TMPDIR", str(spill_folder))
        cluster = fl.LocalCluster(workers=2, memory=4 << 20)
    with cluster:
        yield cluster
