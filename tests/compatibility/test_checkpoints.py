"""A checkpoint that a release saved resumes with the stream that the release produced."""

import itertools
from pathlib import Path

import pytest

from tests.compatibility.fixture_files import load_checkpoint_records, read_json_lines
from tests.compatibility.pipelines.catalog import CASES
from tests.compatibility.summaries import encode_value, summarize_continuation

RECORDS = load_checkpoint_records()
# These store only the six elements that follow each checkpoint.
SHORT_RECORDS = dict(
    read_json_lines(Path(__file__).parents[1] / "client/iterators/saved/version-1.jsonl")
)

parametrize_execution = pytest.mark.parametrize(
    "is_distributed", [False, True], ids=["in_process", "embedded"]
)


def parametrize_records(required_key):
    return pytest.mark.parametrize(
        "record",
        [record for record in RECORDS if required_key in record],
        ids=lambda record: f"v{record['state']['version']}-{record['name']}",
    )


def resume_and_summarize(record, **options):
    case = CASES[record["name"]]
    dataset = case.create_dataset(**options)
    iterator = iter(dataset)
    iterator.load_state_dict(record["state"], strict=not case.changes_weights_on_load)
    return summarize_continuation(case, dataset, iterator)


@parametrize_execution
@parametrize_records("expected")
def test_checkpoint_resumes_with_recorded_stream(record, is_distributed):
    assert resume_and_summarize(record, is_distributed=is_distributed) == record["expected"]


@parametrize_records("expected_by_rank")
def test_checkpoint_resumes_each_rank_with_recorded_stream(record):
    for rank, expected in enumerate(record["expected_by_rank"]):
        assert resume_and_summarize(record, rank=rank) == expected, f"rank={rank}"


@parametrize_execution
@pytest.mark.parametrize("name", SHORT_RECORDS)
def test_short_record_resumes_with_recorded_elements(name, is_distributed):
    record = SHORT_RECORDS[name]
    with iter(CASES[name].create_dataset(is_distributed=is_distributed)) as iterator:
        iterator.load_state_dict(record["state"])
        assert encode_value(list(itertools.islice(iterator, 6))) == record["following"]
