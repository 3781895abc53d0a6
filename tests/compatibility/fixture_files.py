"""Locates and loads the committed input files and recordings."""

import json
import lzma
import tarfile
from pathlib import Path

INPUT_DIRECTORY = Path(__file__).with_name("inputs")
CHECKPOINT_DIRECTORY = Path(__file__).with_name("recorded") / "checkpoints"
DISPATCHER_DIRECTORY = Path(__file__).with_name("recorded") / "dispatcher"


def extract_inputs(output_directory):
    """Writes the input files. Pipelines expect them in the working directory."""
    for path in INPUT_DIRECTORY.glob("*.tar.xz"):
        with tarfile.open(path) as archive:
            archive.extractall(output_directory, filter="data")


def read_json_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def load_checkpoint_records():
    """Returns the recorded checkpoints of every format version."""
    paths = sorted(CHECKPOINT_DIRECTORY.glob("*.jsonl"))
    return [record for path in paths for record in read_json_lines(path)]


def load_dispatcher_manifests():
    """Returns, by file stem, the description of each recorded dispatcher state."""
    paths = sorted(DISPATCHER_DIRECTORY.glob("*.json"))
    return {path.stem: json.loads(path.read_text()) for path in paths}


def read_sql_dump(manifest):
    path = DISPATCHER_DIRECTORY / manifest["dump"]
    content = path.read_bytes()
    return (lzma.decompress(content) if path.suffix == ".xz" else content).decode()
