"""Records a dispatcher's state directory in the current format version.

Usage: python -m tests.compatibility.record_dispatcher_state [SUFFIX]

It writes an SQL dump to recorded/dispatcher/version-N[-SUFFIX].sql.xz, with a JSON manifest of the
expected elements beside it, and never overwrites a file.
"""

import contextlib
import importlib
import json
import lzma
import os
import shutil
import sqlite3
import sys
import tempfile
from pathlib import Path
from unittest import mock

import feedline as fl
from tests.compatibility.fixture_files import DISPATCHER_DIRECTORY, INPUT_DIRECTORY, extract_inputs
from tests.compatibility.pipelines import registered
from tests.compatibility.record_checkpoints import skip_elements
from tests.compatibility.summaries import summarize_elements

CHECKPOINT_EPOCH = 2
CHECKPOINT_POSITION = 2
SHARED_ITERATOR_POSITION = 50


def connect_to_state(state_directory):
    return contextlib.closing(sqlite3.connect(Path(state_directory) / "dispatcher.sqlite"))


def get_state_version():
    with tempfile.TemporaryDirectory() as state_directory:
        fl.LocalCluster(0, state_dir=state_directory).close()
        with connect_to_state(state_directory) as connection:
            return connection.execute("PRAGMA user_version").fetchone()[0]


def import_user_module():
    """Imports it from ROOT, so that graphs store that path and not the checkout's."""
    shutil.copy(INPUT_DIRECTORY / "user_module.py", registered.ROOT)
    with mock.patch.object(sys, "path", [registered.ROOT, *sys.path]):
        user_module = importlib.import_module("user_module")
    user_module.SCALE = 7
    user_module.Settings.offset = 1000
    return user_module


def record_dataset(address, dataset):
    dataset_id = fl.register_dataset(address, dataset)
    stored = fl.from_dataset_id(address, dataset_id)
    record = {"id": dataset_id, "expected": summarize_elements(stored)}
    assert record["expected"] == summarize_elements(dataset), f"{dataset} differs in-process."
    stored.set_epoch(CHECKPOINT_EPOCH)
    with iter(stored) as iterator:
        skip_elements(iterator, CHECKPOINT_POSITION)
        return record | {"state": iterator.state_dict(), "tail": summarize_elements(iterator)}


def record_shared_iterator(address, name, dataset):
    """Returns the iterator, which must stay open until the dispatcher stops, and its record."""
    dataset.set_epoch(CHECKPOINT_EPOCH)
    iterator = fl.Iterator.from_structure(registered.INT64_SCALAR, name, address)
    iterator.initialize(dataset)
    skip_elements(iterator, SHARED_ITERATOR_POSITION)
    dataset.set_epoch(CHECKPOINT_EPOCH)
    return iterator, summarize_elements(list(dataset)[SHARED_ITERATOR_POSITION:])


def populate_state(state_directory):
    """Runs a cluster on `state_directory`, and returns the manifest's entries."""
    manifest = {"datasets": {}, "shared_iterators": {}, "shared_materializations": {}}
    open_iterators = []
    with fl.LocalCluster(1, state_dir=state_directory) as cluster:
        address = cluster.address
        user_module = import_user_module()
        for name, dataset in registered.build_registered_datasets(user_module).items():
            manifest["datasets"][name] = record_dataset(address, dataset)
        for name, build in registered.SHARED_MATERIALIZATIONS.items():
            dataset = build().materialize(name).distribute(address)
            manifest["shared_materializations"][name] = summarize_elements(dataset)
        datasets = registered.build_shared_iterator_datasets(user_module, address)
        for name, dataset in datasets.items():
            iterator, tail = record_shared_iterator(address, name, dataset)
            open_iterators.append(iterator)
            manifest["shared_iterators"][name] = tail
    return manifest


def check_portability(dump, local_paths):
    for path in local_paths:
        assert os.fsencode(path).hex().upper() not in dump, f"The dump contains the path {path}."


def main(suffixes):
    version = get_state_version()
    stem = "-".join([f"version-{version}", *suffixes])
    manifest_path = DISPATCHER_DIRECTORY / f"{stem}.json"
    dump_path = DISPATCHER_DIRECTORY / f"{stem}.sql.xz"
    if manifest_path.exists() or dump_path.exists():
        sys.exit(f"{manifest_path} or its dump exists. Pass a new SUFFIX to record another state.")
    with (
        tempfile.TemporaryDirectory() as directory,
        contextlib.chdir(directory),
        # Graphs store the working directory, and workers change to it.
        mock.patch("os.getcwdb", return_value=os.fsencode(registered.ROOT)),
    ):
        extract_inputs(directory)
        entries = populate_state("state")
        with connect_to_state("state") as connection:
            dump = "\n".join([*connection.iterdump(), f"PRAGMA user_version = {version};\n"])
    check_portability(dump, [directory, Path(__file__).parents[2], sys.prefix, sys.base_prefix])
    python_version = "{}.{}".format(*sys.version_info)
    manifest = {"version": version, "python": python_version, "dump": dump_path.name, **entries}
    with lzma.open(dump_path, "xt") as dump_file, manifest_path.open("x") as manifest_file:
        dump_file.write(dump)
        print(json.dumps(manifest), file=manifest_file)


if __name__ == "__main__":
    main(sys.argv[1:])
