"""Every reader gives one stream, in this process and on workers."""

import pytest

import feedline as fl
from tests.core.formats.samples import BAD, WRITERS, sample_of
from tests.core.formats.table_reading import outcomes, same


@pytest.mark.parametrize("kind", WRITERS)
def test_workers_give_the_same_records_and_errors(kind, tmp_path, address):
    path, dataset, good = sample_of(kind, tmp_path)
    found = outcomes(dataset)
    assert same(outcomes(dataset.distribute(address)), found)
    error = found.pop(BAD)
    assert error.startswith(f"read_{kind}, on record ")
    assert error.count(str(path)) == 1
    assert same(found, good)


@pytest.mark.parametrize("kind", WRITERS)
def test_a_bad_record_is_skipped(kind, tmp_path, address):
    _, dataset, good = sample_of(kind, tmp_path)
    assert same(list(dataset.ignore_errors()), good)
    assert same(list(dataset.ignore_errors().distribute(address)), good)


def test_an_error_names_its_file_once_however_that_was_named(tmp_path):
    path = tmp_path / "t"
    path.write_bytes(b"\xff\n")
    for paths in (fl.Dataset.list_files(path).map(str), fl.Dataset.from_tensors(str(path))):
        (error,) = outcomes(fl.read_text(paths))
        assert error.count(str(path)) == 1
