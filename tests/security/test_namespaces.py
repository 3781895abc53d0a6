"""A cluster with TLS on separate hosts, which are network namespaces of the test's own."""

import json

HOSTS = {"dispatcher": "10.0.0.1", "near": "10.0.0.2", "far": "10.0.0.3", "trainer": "10.0.0.4"}

TRAINER = """
import itertools, json, sys
import feedline as fl

ds = fl.Dataset.range(6000).map(lambda x: (x, bytes(2000))).filter(lambda x, _: x % 3)
ds = ds.shuffle(64).batch(10)
expected = [batch[0].tolist() for batch in ds]

batches = iter(ds.distribute(sys.argv[1], transport="grpc", timeout=60))
found = []
for line in sys.stdin:
    found += [batch[0].tolist() for batch in itertools.islice(batches, json.loads(line))]
    print(len(found), found == expected[: len(found)], len(found) == len(expected))
"""


def wait_for(words, process):
    assert any(words in line for line in process.stderr), f"It exited before {words!r}."


def test_a_cluster_survives_links_that_go_down(network, python, dispatcher, secrets, monkeypatch):
    monkeypatch.delenv("FEEDLINE_TOKEN")
    monkeypatch.setenv("FEEDLINE_SECRETS", str(secrets))
    for name, host in HOSTS.items():
        network.add(name, host)
    address = f"{HOSTS['dispatcher']}:7460"
    workers = {
        name: python(
            *("-m", "feedline", "worker", "--dispatcher", address, "--processes", 1),
            *("--memory", "1MB", "--listen", "0.0.0.0:7461", "--advertise", f"{HOSTS[name]}:7461"),
            within=network.on(name),
        )
        for name in ("near", "far")
    }
    trainer = python("-c", TRAINER, address, within=network.on("trainer"))
    server, _ = dispatcher(listen="0.0.0.0:7460", within=network.on("dispatcher"))
    for worker in workers.values():
        wait_for("Joined", worker)

    def ask(batches):
        print(json.dumps(batches), file=trainer.stdin, flush=True)

    def answer():
        return trainer.stdout.readline().strip() or trainer.stderr.read()

    ask(20)
    assert answer() == "20 True False"

    # One worker's blocks are lost, and the trainer's calls time out.
    network.link("far", "down")
    network.link("trainer", "down")
    ask(200)
    wait_for("left", server)
    wait_for("Waiting for the dispatcher", workers["far"])
    network.link("trainer", "up")
    assert answer() == "220 True False"

    # Only the worker that was cut off is left to do the rest.
    network.link("far", "up")
    wait_for("Joined", workers["far"])
    workers["near"].kill()
    ask(None)
    assert answer() == "400 True True"
