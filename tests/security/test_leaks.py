"""Secrets stay out of what is printed or saved, and files and sockets stay their user's."""

import contextlib
import json
import os
import socket
import stat
import sys
import threading
import traceback
from urllib.parse import quote

import fsspec
import pytest
from click.testing import CliRunner
from fsspec.implementations.memory import MemoryFileSystem

import feedline as fl
from feedline.cli import main
from feedline_core.formats.remote import Remote
from feedline_wire import auth, local_socket
from feedline_wire.blobs import Shipped
from feedline_worker.shipped import ShippedModules
from feedline_worker.store import Store
from tests.servers import METRICS, scraper

PASSWORD = "pass/word+\\1"


def told(action):
    with pytest.raises(fl.FeedlineError) as caught:
        action()
    return "".join(traceback.format_exception(caught.value))


def test_nothing_shown_or_saved_holds_a_secret(python, dispatcher, private_token, tmp_path):
    (file := tmp_path / "lines.txt").write_text("a\nb\nc\n")
    options = {"password": PASSWORD}
    ds = fl.read_text(f"local://{file}", storage_options=options)
    server, address = dispatcher(*METRICS)
    worker = python("-m", "feedline", "worker", "--dispatcher", address, "--processes", 1, *METRICS)
    lines = iter(served := ds.distribute(address))
    assert next(lines) == "a"
    shown = [repr(served), served.explain(), str(lines.stats()), repr(lines)]
    shown += [json.dumps(lines.state_dict()), lines.string_handle()]
    statuses = [CliRunner().invoke(main, ["status", address, *how]) for how in ([], ["--json"])]
    assert all("shared iterator" in each.stdout for each in statuses)
    shown += [each.output for each in statuses]
    shown += [str(scraper(each)()) for each in (server, worker)]
    lines.close()

    unsendable = fl.read_text(f"local://{file}", storage_options=options | {"a": threading.Lock()})
    shown.append(told(lambda: list(unsendable.distribute(address))))
    file.unlink()
    shown.append(told(lambda: list(served)))
    for process in (worker, server):
        process.terminate()
        shown += process.communicate()
    assert [text for text in shown if private_token in text or "word+" in text] == []


@pytest.mark.parametrize("error", [ValueError, ImportError])
@pytest.mark.parametrize("spell", [str, repr, quote, lambda text: quote(text, "")])
def test_a_backend_cannot_quote_an_option(error, spell):
    class Chatty(MemoryFileSystem):
        def __init__(self, login):
            raise error(f"refused {spell(login['password'])}")

    fsspec.register_implementation("chatty", Chatty, clobber=True)
    options = {"login": {"password": PASSWORD}}
    assert "pass" not in told(lambda: Remote("chatty://file", options)).splitlines()[-1]


def test_a_token_of_any_bytes_is_not_quoted(monkeypatch):
    monkeypatch.setenv("FEEDLINE_TOKEN", os.fsdecode(b"token\xff"))
    assert auth.matches(auth.find_token(), auth.find_token())


def test_a_socket_file_is_private(dispatcher, tmp_path_factory):
    file = tmp_path_factory.mktemp("s") / "socket"
    dispatcher(listen=f"unix:{file}")
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


def test_a_spill_file_is_private_and_has_no_name():
    spill = (store := Store(1)).spill
    status = os.fstat(spill.fd)
    assert (stat.S_IMODE(status.st_mode), status.st_nlink) == (0o600, 0)
    store.close()


@pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere the socket's folder is private.")
def test_another_user_is_told_apart(monkeypatch):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        assert local_socket.is_same_user(ours)
        monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
        assert not local_socket.is_same_user(ours)


def test_shipped_modules_are_never_written(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    (tmp_path / "inside").mkdir()
    monkeypatch.chdir(tmp_path / "inside")
    sources = {
        "shipped_here": ("../outside.py", [str(tmp_path)], b"from shipped_here.part import VALUE"),
        "shipped_here.part": (str(tmp_path / "absolute.py"), None, b"VALUE = 1"),
    }
    packages = {"shipped_here": Shipped(sources, {}, None)}
    ShippedModules(packages, wrap_import=contextlib.nullcontext).activate()
    assert __import__("shipped_here").VALUE == 1
    assert list(tmp_path.rglob("*")) == [tmp_path / "inside"]


def test_the_dispatcher_opens_no_pickle(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "opened"),)

    trap = Trap()
    with fl.LocalCluster(workers=0) as cluster:
        ds = fl.Dataset.range(3).map(lambda x: (x, trap)).filter(bool).cache()
        fl.from_dataset_id(cluster.address, fl.register_dataset(cluster.address, ds))
    assert not (tmp_path / "opened").exists()
