import contextlib

import pytest

from tests.compatibility.fixture_files import extract_inputs


@pytest.fixture(scope="module", autouse=True)
def input_directory(tmp_path_factory):
    """Extracts the input files, and makes their directory the working directory."""
    directory = tmp_path_factory.mktemp("inputs")
    extract_inputs(directory)
    with contextlib.chdir(directory):
        yield directory
