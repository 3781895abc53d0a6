import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import feedline as fl
import feedline_wire
from feedline_core.blocks.failure import Failure
from feedline_core.notes import Notes, Tally
from feedline_core.schedule.messages import Done, Ended, Holder, Inputs, Supply, Task, Tell, Worker
from feedline_wire import auth, codec, rpc


def test_the_generated_code_is_current(tmp_path):
    folder = Path(feedline_wire.__file__).parent
    outputs = [f"--python_out={tmp_path}", f"--pyi_out={tmp_path}"]
    protoc = [sys.executable, "-m", "grpc_tools.protoc", "-I", folder.parent]
    subprocess.run([*protoc, folder / "feedline.proto", *outputs], check=True)
    for name in ("feedline_pb2.py", "feedline_pb2.pyi"):
        fresh = (tmp_path / folder.name / name).read_text()
        assert (folder / name).read_text() == fresh, "Run `make protos`."


def test_messages_come_back_as_they_were():
    supply = Supply(np.array([7, 8]), np.array([0, 3]), np.array([2, 1 << 40]))
    inputs = Inputs([1, 2], [supply], [Holder(Worker(5, 2, 100, "w", "host:1"), [7, 8])])
    for kind, message in [
        ("ToWorker", Task(1, "graph", (1 << 64) - 1, 0, 9, inputs, recorded=np.array([1]))),
        ("FromWorker", Done(1, 2, 3, 0.5, Notes(["careful"], [Tally("a", 1, 2.0)]))),
        ("ToTrainer", Tell(3, Ended(0))),
        ("ToTrainer", Tell(3, Ended(4, Failure("DataError", "bad", "map", "element 4")))),
    ]:
        assert repr(codec.decode(kind, codec.encode(kind, message))) == repr(message)


def test_text_that_is_not_unicode_can_be_sent():
    ended = Ended(0, Failure("OSError", "no file \udcff", "", ""))
    assert codec.decode("Ended", codec.encode("Ended", ended)).failure.message == r"no file \udcff"


def test_the_token_file_is_private_and_made_once(tmp_path, monkeypatch):
    monkeypatch.delenv("FEEDLINE_TOKEN")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    assert auth.find_token() == ""
    assert auth.ensure_token() == auth.ensure_token() == auth.find_token() != ""
    assert auth.token_file().stat().st_mode & 0o777 == 0o600


def test_no_token_matches_no_token():
    assert not auth.matches("", "")


@pytest.mark.parametrize("address", ["", "host", "host:", "host:99999", "grpc://host:1", 7460])
def test_a_malformed_address_is_refused(address):
    with pytest.raises(fl.InvalidArgumentError, match="HOST:PORT"):
        rpc.check_address(address)
