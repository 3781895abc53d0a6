"""Feedline gives TensorFlow's recorded answers, but for what is in `rules` and `departures`."""

import functools
import json

import pytest

from tests.differential.answers import answer, recorded
from tests.differential.catalog import PIPELINES
from tests.differential.departures import DEPARTURES, PINNED
from tests.differential.libraries import Feedline
from tests.differential.rules import RULES, expected

THEIRS = recorded()["answers"]


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    library = Feedline(tmp_path_factory.mktemp("files"))
    return functools.cache(lambda source: answer(PIPELINES[source], library))


def test_each_pipeline_has_a_recorded_answer():
    assert set(THEIRS) == set(PIPELINES), "Run `make record-tensorflow`."
    assert len(PIPELINES) >= 200


@pytest.mark.parametrize("source", DEPARTURES)
def test_departure(source, ours):
    assert ours(source) == json.loads(PINNED.read_text())[source]
    assert ours(source) != expected(source, THEIRS[source], ours(source))


@pytest.mark.parametrize("source", [each for each in PIPELINES if each not in DEPARTURES])
def test_pipeline(source, ours):
    assert ours(source) == expected(source, THEIRS[source], ours(source))


@pytest.mark.parametrize("rule", RULES)
def test_rule_is_needed(rule, ours):
    others = [each for each in RULES if each is not rule]

    def passes_only_by_it(source):
        try:
            found = ours(source)
        except Exception:  # `test_pipeline` reports it.
            return False
        theirs = THEIRS[source]
        return expected(source, theirs, found) == found != expected(source, theirs, found, others)

    assert any(map(passes_only_by_it, PIPELINES))
