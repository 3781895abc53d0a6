import json
import textwrap

import pytest

# `read_everywhere(ds)` gives one epoch's elements in-process, embedded and on a cluster.
SCRIPT_PREAMBLE = """
import json, sys
import feedline as fl

ADDRESS = sys.argv[1]

def to_plain(value):
    return json.loads(json.dumps(value, default=lambda leaf: leaf.tolist()))

def report(value):
    print(json.dumps(to_plain(value)), flush=True)

class Everywhere:
    def __init__(self, ds):
        self.datasets = [ds.distribute(processes=2), ds.distribute(ADDRESS), ds]

    def read_epoch(self):
        embedded, remote, local = (to_plain(list(ds)) for ds in self.datasets)
        assert embedded == remote == local, (embedded, remote, local)
        return local
"""


@pytest.fixture(params=["in-process", "embedded", "address"])
def distribute(request):
    """Gives a dataset that runs in one of the three execution modes."""
    if request.param == "in-process":
        return lambda ds: ds
    if request.param == "embedded":
        return lambda ds: ds.distribute(processes=2)
    address = request.getfixturevalue("cluster").address
    return lambda ds: ds.distribute(address)


@pytest.fixture
def run_script(cluster, write, start):
    """Runs a trainer in a directory that workers cannot import from. Returns what it reports."""

    def run(source, *arguments, name="train.py", **options):
        script = write(name, SCRIPT_PREAMBLE + textwrap.dedent(source))
        process = start(script, cluster.address, *arguments, cwd=script.parent, **options)
        output, errors = process.communicate()
        assert process.returncode == 0, errors
        return [json.loads(line) for line in output.splitlines()]

    return run
