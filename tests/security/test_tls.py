import select
import socket
import zlib

import pytest
from click.testing import CliRunner

import feedline as fl
from feedline.cli import main
from feedline_wire import transport
from feedline_wire.secrets_folder import write_secrets

STAGED = fl.Dataset.range(200).filter(lambda x: x % 3).shuffle().batch(7)


def read(dataset):
    return [batch.tolist() for batch in dataset.with_seed(0)]


@pytest.fixture
def bystander():
    """A listener, under an address that is not spelled as loopback but reaches only it."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"0.0.0.0:{listener.getsockname()[1]}"
        assert not select.select([listener], [], [], 0)[0], "Something connected."


def test_secrets_are_private_and_never_overwritten(tmp_path):
    folder = tmp_path / "new" / "secrets"
    made = CliRunner().invoke(main, ["secrets", str(folder)])
    files = {file.name: file.read_text() for file in folder.iterdir()}
    assert made.exit_code == 0 and files["token"] not in made.output
    assert sorted(files) == ["ca.pem", "server.key", "server.pem", "token"]
    assert not any(path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir()))

    (folder / "token").unlink()
    del files["token"]
    again = CliRunner().invoke(main, ["secrets", str(folder)])
    assert again.exit_code == 1 and "already holds" in again.output
    assert {file.name: file.read_text() for file in folder.iterdir()} == files


def test_loopback_is_told_by_its_spelling():
    assert all(map(transport.is_loopback, ["127.0.0.1:1", "127.8.0.1:1", "[::1]:1", "localhost:1"]))
    others = ["0.0.0.0:1", "[::]:1", "::1:1", "127.0.0.1.invalid:1", "localhost.invalid:1"]
    others += ["ipv4:127.0.0.1:1,0.0.0.0:1", "dns:localhost:1", "127.1:1", "unixhost.invalid:1"]
    assert not any(transport.is_loopback(each) or transport.is_unix(each) for each in others)


@pytest.mark.parametrize("value", ["", "0", "false", "no"])
def test_only_a_yes_asks_for_plaintext(monkeypatch, value):
    monkeypatch.setenv("FEEDLINE_PLAINTEXT", value)
    assert not transport.wants_plaintext()


@pytest.mark.parametrize("command", ["dispatcher", "worker"])
def test_a_server_needs_tls_beyond_loopback(python, bystander, command):
    joining = ["--dispatcher", bystander, "--processes", 1] if command == "worker" else []
    server = python("-m", "feedline", command, "--listen", bystander, *joining)
    assert "needs TLS" in server.communicate()[1]
    assert server.returncode == 1


def test_a_client_needs_tls_beyond_loopback(bystander):
    text = f"feedline-handle-1/{'0' * 32}@{bystander}"
    for attempt in (
        lambda: list(STAGED.distribute(bystander)),
        lambda: fl.Iterator.from_string_handle(f"{text}/{zlib.crc32(text.encode()):08x}"),
        lambda: fl.from_dataset_id(bystander, "id"),
        lambda: fl.unshare(bystander, "name"),
    ):
        with pytest.raises(fl.AuthenticationError, match="needs TLS"):
            attempt()


def test_an_advertised_address_gets_no_token_in_plaintext(python, dispatcher, bystander):
    _, address = dispatcher()
    options = "--dispatcher", address, "--advertise", bystander, "--processes", 1
    assert "Joined" in python("-m", "feedline", "worker", *options).stderr.readline()
    with pytest.raises(fl.ServiceError, match="needs TLS"):
        list(STAGED.distribute(address, transport="grpc", timeout=1))


def test_plaintext_can_be_asked_for(dispatcher, monkeypatch):
    address = dispatcher()[1].replace("127.0.0.1", "0.0.0.0")
    monkeypatch.setenv("FEEDLINE_PLAINTEXT", "1")
    with pytest.raises(fl.UnknownDatasetError):
        fl.from_dataset_id(address, "id")


def test_a_plaintext_server_is_named(dispatcher, secrets, monkeypatch):
    _, address = dispatcher("--secrets", secrets, "--plaintext")
    monkeypatch.setenv("FEEDLINE_SECRETS", str(secrets))
    with pytest.raises(fl.AuthenticationError, match="does not use TLS"):
        list(STAGED.distribute(address))


def test_a_tls_server_refuses_others(python, dispatcher, secrets, tmp_path, monkeypatch):
    _, address = dispatcher("--secrets", secrets)
    worker = python("-m", "feedline", "worker", "--dispatcher", address, "--processes", 1)
    with pytest.raises(fl.AuthenticationError, match="uses TLS, and this process does not"):
        list(STAGED.distribute(address))
    assert "uses TLS" in worker.communicate()[1]

    write_secrets(tmp_path / "other", "token")
    monkeypatch.setenv("FEEDLINE_SECRETS", str(tmp_path / "other"))
    with pytest.raises(fl.AuthenticationError, match="certificate"):
        list(STAGED.distribute(address))

    monkeypatch.setenv("FEEDLINE_SECRETS", str(secrets))
    monkeypatch.setenv("FEEDLINE_TOKEN", "wrong")
    with pytest.raises(fl.AuthenticationError, match="refused the token"):
        list(STAGED.distribute(address))


def test_damaged_secrets_are_named(secrets, bystander, monkeypatch):
    (secrets / "server.key").write_text("damaged")
    started = CliRunner().invoke(main, ["dispatcher", "--secrets", secrets, "--listen", bystander])
    assert "cannot be used" in started.output
    monkeypatch.setenv("FEEDLINE_SECRETS", str(secrets))
    with pytest.raises(fl.AuthenticationError, match="cannot be used"):
        list(STAGED.distribute(bystander))


@pytest.mark.parametrize("folder", ["secrets", "missing"])
def test_clusters_on_this_machine_work_whatever_is_set(secrets, monkeypatch, folder):
    monkeypatch.delenv("FEEDLINE_TOKEN")
    monkeypatch.setenv("FEEDLINE_SECRETS", str(secrets.parent / folder))
    embedded = STAGED.distribute(processes=1, job=str(secrets), transport="grpc")
    assert read(embedded) == read(STAGED)
    with fl.LocalCluster(workers=2) as cluster:
        assert read(STAGED.distribute(cluster.address, transport="grpc")) == read(STAGED)
