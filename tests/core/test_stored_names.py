"""Stored formats name fields and classes by explicit keys, not by Python identifiers."""

import pickle
from dataclasses import dataclass, field

import pytest

from feedline_core import unpickling
from feedline_core.graph import OPS, Node
from feedline_core.graph_codec import flatten, rebuild
from feedline_core.ops.ordering import Repeat
from feedline_core.ops.sources import Range
from feedline_core.stored_fields import get_stored_fields
from feedline_core.threads import ThreadPool


@pytest.mark.parametrize("op_name", sorted(OPS))
def test_every_op_field_has_a_distinct_stored_key(op_name):
    op_class = OPS[op_name]
    assert len(get_stored_fields(op_class)) == len(op_class.__dataclass_fields__)


def test_stored_graph_loads_after_field_rename(monkeypatch):
    @dataclass(frozen=True)
    class RenamedRepeat(Repeat.__base__):
        pass_count: int = field(metadata={"key": "times"})
        max_empty_passes: int = field(metadata={"key": "patience"})
        added_later: int = field(default=2, metadata={"key": "added", "absent": 1})
        recall = restore = None

    records = flatten(Node(Repeat(3, 7), (Node(Range(0, 1, 5)),)), store=None)
    monkeypatch.setitem(OPS, "repeat", RenamedRepeat)
    assert rebuild(records).op == RenamedRepeat(pass_count=3, max_empty_passes=7, added_later=1)


def test_pickle_with_moved_import_path_loads(monkeypatch):
    stored = pickle.dumps(ThreadPool, protocol=0).replace(b"threads\nThreadPool", b"old\nPool")
    moved_paths = {"feedline_core.old:Pool": "feedline_core.threads:ThreadPool"}
    monkeypatch.setattr(unpickling, "MOVED_PATHS", moved_paths)
    assert unpickling.load_pickle(stored) is ThreadPool
