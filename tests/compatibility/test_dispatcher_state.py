"""A state directory that a release wrote serves the streams that the release served."""

import contextlib
import functools
import sqlite3
import sys

import pytest

import feedline as fl
from tests.compatibility.fixture_files import load_dispatcher_manifests, read_sql_dump
from tests.compatibility.pipelines.registered import (
    BYTECODE_DATASET,
    INT64_SCALAR,
    SHARED_MATERIALIZATIONS,
)
from tests.compatibility.summaries import summarize_elements

MANIFESTS = load_dispatcher_manifests()
PYTHON_VERSION = "{}.{}".format(*sys.version_info)


def parametrize_entries(section, is_included=lambda name: True):
    entries = [
        pytest.param(stem, name, entry, id=f"{stem}-{name}")
        for stem, manifest in MANIFESTS.items()
        for name, entry in manifest[section].items()
        if is_included(name)
    ]
    return pytest.mark.parametrize(("stem", "name", "entry"), entries)


def start_cluster(stem, state_directory):
    """Returns a cluster that runs on a copy of the recorded state `stem`."""
    with contextlib.closing(sqlite3.connect(state_directory / "dispatcher.sqlite")) as database:
        database.executescript(read_sql_dump(MANIFESTS[stem]))
    return fl.LocalCluster(1, state_dir=state_directory)


@pytest.fixture(scope="module")
def get_address(tmp_path_factory, input_directory):
    """Returns the address of this module's cluster for the recorded state `stem`."""

    @functools.cache
    def get_cluster_address(stem):
        cluster = start_cluster(stem, state_directory=tmp_path_factory.mktemp(stem))
        return clusters.enter_context(cluster).address

    with contextlib.ExitStack() as clusters:
        yield get_cluster_address


@parametrize_entries("datasets", lambda name: name != BYTECODE_DATASET)
def test_registered_dataset_yields_recorded_stream(get_address, stem, name, entry):
    assert (
        summarize_elements(fl.from_dataset_id(get_address(stem), entry["id"])) == entry["expected"]
    )


@parametrize_entries("datasets", lambda name: name != BYTECODE_DATASET)
def test_registered_dataset_resumes_from_recorded_checkpoint(get_address, stem, name, entry):
    with iter(fl.from_dataset_id(get_address(stem), entry["id"])) as iterator:
        iterator.load_state_dict(entry["state"])
        assert summarize_elements(iterator) == entry["tail"]


@parametrize_entries("datasets", lambda name: name == BYTECODE_DATASET)
def test_registered_lambda_runs_only_on_recording_python_version(get_address, stem, name, entry):
    address = get_address(stem)
    recording_version = MANIFESTS[stem]["python"]
    if recording_version == PYTHON_VERSION:
        assert summarize_elements(fl.from_dataset_id(address, entry["id"])) == entry["expected"]
        return
    with pytest.raises(fl.ServiceError) as raised:
        list(fl.from_dataset_id(address, entry["id"]))
    assert recording_version in str(raised.value)
    assert PYTHON_VERSION in str(raised.value)


@parametrize_entries("shared_iterators")
def test_shared_iterator_continues_from_recorded_position(tmp_path, stem, name, entry):
    # A restored iterator expires 30 s after the dispatcher starts, unless a consumer attaches.
    # The module's clusters may be older than that.
    with (
        start_cluster(stem, state_directory=tmp_path) as cluster,
        fl.Iterator.from_structure(INT64_SCALAR, name, cluster.address) as iterator,
    ):
        assert summarize_elements(iterator) == entry


@parametrize_entries("shared_materializations")
def test_shared_name_accepts_only_recorded_pipeline(get_address, stem, name, entry):
    address = get_address(stem)
    other_dataset = fl.Dataset.range(5).filter(bool).materialize(name)
    with pytest.raises(fl.InvalidArgumentError, match=name):
        list(other_dataset.distribute(address))
    same_dataset = SHARED_MATERIALIZATIONS[name]().materialize(name)
    assert summarize_elements(same_dataset.distribute(address)) == entry
    fl.unshare(address, name)
