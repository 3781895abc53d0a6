"""The recordings cover every op, reader and format version.

This is the only module in this directory that imports Feedline's internals.
"""

import contextlib
import re
import sqlite3
from pathlib import Path

import feedline as fl
import feedline_core.graph_codec  # noqa: F401 - importing it registers every op
from feedline_core.graph import OPS, node_of, nodes_of
from feedline_core.planner import plan
from tests.compatibility.fixture_files import (
    load_checkpoint_records,
    load_dispatcher_manifests,
    read_sql_dump,
)
from tests.compatibility.pipelines.catalog import CASES
from tests.compatibility.record_checkpoints import find_unrecorded_cases, get_checkpoint_version
from tests.compatibility.record_dispatcher_state import get_state_version

# They add no op to a pipeline.
NON_TRANSFORMING_METHODS = {
    "as_tf_dataset",
    "cardinality",
    "element_spec",
    "explain",
    "reduce",
    "set_epoch",
}
# They need a running dispatcher. test_dispatcher_state.py covers them.
RUNTIME_OPS = {"count", "from_dataset_id"}
# Loading a checkpoint at another world size adds them.
RESUME_OPS = {"flag_resumed_run"}
# The planner removes or replaces them before a graph is sent.
CLIENT_OPS = {
    "cache",
    "distribute",
    "from_dataset_id",
    "recall",
    "receive",
    "shuffle",
    "with_seed",
    "with_stats_aggregator",
}


def get_product_op_names():
    """Leaves out the ops that other tests define."""
    return {name for name, op in OPS.items() if op.__module__.startswith("feedline")}


def read_case_sources():
    paths = Path(__file__).with_name("pipelines").glob("*.py")
    return "".join(path.read_text() for path in paths if path.name != "registered.py")


def read_stored_graphs(manifest):
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.executescript(read_sql_dump(manifest))
        return [graph for (graph,) in database.execute("SELECT graph FROM graphs")]


def test_checkpoint_cases_use_every_dataset_method_and_reader():
    methods = {name for name in dir(fl.Dataset) if not name.startswith("_")}
    readers = {name for name in fl.__all__ if name.startswith("read_")}
    used_attributes = set(re.findall(r"\.(\w+)", read_case_sources()))
    assert (methods | readers) - used_attributes <= NON_TRANSFORMING_METHODS


def test_checkpoint_cases_use_every_op():
    used_ops = set()
    for case in CASES.values():
        rank = 0 if case.world_size else None
        for dataset in (case.create_dataset(), case.create_dataset(is_distributed=True, rank=rank)):
            graph = node_of(dataset)
            used_ops.update(node.op.name for node in nodes_of(graph) + nodes_of(plan(graph)))
    assert get_product_op_names() - used_ops <= RUNTIME_OPS | RESUME_OPS


def test_dispatcher_states_hold_every_op():
    manifests = load_dispatcher_manifests().values()
    graphs = b"".join(graph for manifest in manifests for graph in read_stored_graphs(manifest))
    # A node's record starts with protobuf field 1, the op's name, and then has field 2.
    missing_ops = {
        name
        for name in get_product_op_names()
        if b"\x0a%c%s\x12" % (len(name), name.encode()) not in graphs
    }
    assert missing_ops <= CLIENT_OPS | RESUME_OPS


def test_every_case_has_checkpoint_in_current_format_version():
    assert find_unrecorded_cases() == []


def test_every_checkpoint_format_version_is_recorded():
    versions = {record["state"]["version"] for record in load_checkpoint_records()}
    assert versions == set(range(1, get_checkpoint_version() + 1))


def test_every_dispatcher_format_version_is_recorded():
    versions = {manifest["version"] for manifest in load_dispatcher_manifests().values()}
    assert versions == set(range(1, get_state_version() + 1))
