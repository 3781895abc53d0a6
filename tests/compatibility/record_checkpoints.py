"""Records a checkpoint of each case that has none in the current format version.

Usage: python -m tests.compatibility.record_checkpoints [SUFFIX]

It writes recorded/checkpoints/version-N[-SUFFIX].jsonl and never overwrites a file. Pass a SUFFIX
to add cases to a version that already has a recording.
"""

import contextlib
import itertools
import json
import sys
import tempfile

from feedline import Dataset
from tests.compatibility.fixture_files import (
    CHECKPOINT_DIRECTORY,
    extract_inputs,
    load_checkpoint_records,
)
from tests.compatibility.pipelines.catalog import CASES
from tests.compatibility.summaries import summarize_continuation


def get_checkpoint_version():
    with iter(Dataset.range(1)) as iterator:
        return iterator.state_dict()["version"]


def find_unrecorded_cases():
    """Returns the names of the cases with no checkpoint in the current format version."""
    version = get_checkpoint_version()
    records = load_checkpoint_records()
    recorded = {record["name"] for record in records if record["state"]["version"] == version}
    return [name for name in CASES if name not in recorded]


def skip_elements(iterator, count):
    skipped_count = sum(1 for _ in itertools.islice(iterator, count))
    assert count in (None, skipped_count), f"Expected {count} elements, got {skipped_count}."


def save_state(dataset, epoch, position):
    dataset.set_epoch(epoch)
    with iter(dataset) as iterator:
        skip_elements(iterator, position)
        return iterator.state_dict()


def record_run(case, dataset):
    """Returns the checkpoint at `case.position`, and a summary of how the same run continues."""
    dataset.set_epoch(case.epoch)
    iterator = iter(dataset)
    if case.changes_weights_on_load:
        state = save_state(case.build_previous(), case.epoch, case.position)
        iterator.load_state_dict(state, strict=False)
    elif case.build_previous:
        previous_state = save_state(case.build_previous(), case.epoch, case.previous_position)
        iterator.load_state_dict(previous_state, strict=False)
        skip_elements(iterator, case.position - case.previous_position)
        state = iterator.state_dict()
    else:
        skip_elements(iterator, case.position)
        state = iterator.state_dict()
    return state, summarize_continuation(case, dataset, iterator)


def record_case(name):
    case = CASES[name]
    record = {"name": name}
    if not case.requires_world_size:
        record["state"], record["expected"] = record_run(case, case.create_dataset())
    for rank in range(case.world_size or 0):
        record["state"], expected = record_run(case, case.create_dataset(rank=rank))
        record.setdefault("expected_by_rank", []).append(expected)
    return record


def main(suffixes):
    stem = "-".join([f"version-{get_checkpoint_version()}", *suffixes])
    output_path = CHECKPOINT_DIRECTORY / f"{stem}.jsonl"
    if output_path.exists():
        sys.exit(f"{output_path} exists. Pass a new SUFFIX to record additional cases.")
    if not (names := find_unrecorded_cases()):
        sys.exit("Every case has a checkpoint in the current format version.")
    with tempfile.TemporaryDirectory() as input_directory, contextlib.chdir(input_directory):
        extract_inputs(input_directory)
        lines = [json.dumps(record_case(name)) + "\n" for name in names]
    with output_path.open("x") as file:
        file.writelines(lines)


if __name__ == "__main__":
    main(sys.argv[1:])
