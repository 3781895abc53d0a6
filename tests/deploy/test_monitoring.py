"""Status, health checks and metrics, from real servers."""

import json
import socket
import subprocess
import sys
import threading

import grpc
import pytest
from click.testing import CliRunner
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

import feedline as fl
from feedline.cli import main
from feedline.cluster.probes import cluster_status
from tests.servers import METRICS, scraper

JOB = 'run "7"\\\n\x1b[2Jforged{a="b"} 1'


def run(*words):
    return CliRunner().invoke(main, words)


def test_a_cluster_is_seen_at_work_and_draining(python, dispatcher, eventually, tmp_path):
    server, address = dispatcher(*METRICS)
    worker = python("-m", "feedline", "worker", "--dispatcher", address, "--processes", 1, *METRICS)
    watcher = python("-m", "feedline", "status", "--json", "--watch", FEEDLINE_DISPATCHER=address)
    of_cluster, of_worker = scraper(server), scraper(worker)
    gate = str(tmp_path / "gate")

    def load(x):
        import os
        import time

        while x == -1 and not os.path.exists(gate):
            time.sleep(0.01)
        return bytes(1000)

    # The graph is indexed, so the dispatcher places none of its tasks.
    elements = iter(fl.Dataset.counter().map(load).distribute(address, job=JOB))

    def has_rates():
        next(elements)
        return any(job.elements_per_second for job in cluster_status(address).jobs)

    eventually(has_rates)
    status = json.loads(run("status", address, "--json").stdout)
    (job,), (seen,) = status["jobs"], status["workers"]
    assert (job["name"], job["epoch"], job["readers"], job["ranks"]) == (JOB, 0, 1, 1)
    assert 1000 <= job["bytes_per_second"] / job["elements_per_second"] < 2000
    assert seen["name"].endswith(f"/{worker.pid}") and seen["incarnation"] > status["incarnation"]
    assert seen["elements_per_second"] == job["elements_per_second"]
    assert seen["process_bytes"] > 10e6 and seen["budget_bytes"] > 0

    table = run("status", address).stdout
    assert str(seen["incarnation"]) in table and r'run "7"\\n\x1b[2Jforged' in table
    assert all(line.isprintable() for line in table.splitlines())
    assert of_cluster()["feedline_job_readers", JOB] == 1
    assert of_worker()["feedline_worker_elements_total",] > 0
    assert any(json.loads(line)["jobs"] for line in watcher.stdout)

    # A task that does not end is load too.
    elements.close()
    held = iter(fl.Dataset.range(-1, 0).map(load).distribute(address))
    waiting = threading.Thread(target=next, args=[held], daemon=True)
    waiting.start()
    eventually(lambda: cluster_status(address).workers_wanted == 2)
    assert of_cluster()["feedline_workers_wanted",] == 2

    assert run("health", address).stdout == run("health", seen["address"]).stdout == "SERVING\n"
    worker.terminate()
    eventually(lambda: cluster_status(address).workers[0].draining)
    unready = run("health", seen["address"])
    assert unready.exit_code == 1 and "draining" in unready.stderr
    assert run("health", seen["address"], "--alive").exit_code == 0
    assert of_worker()["feedline_worker_serving",] == of_cluster()["feedline_workers",] == 0
    (tmp_path / "gate").touch()
    assert worker.wait() == 0
    waiting.join()
    assert "No server answers" in run("health", seen["address"], "--alive").stderr


def test_a_reader_with_no_job_name_calls_for_the_first_worker(eventually):
    with fl.LocalCluster(workers=0) as cluster:
        dataset = fl.Dataset.range(3).distribute(cluster.address)
        dataset.set_epoch(4)
        reading = threading.Thread(target=list, args=[dataset], daemon=True)
        reading.start()
        (job,) = eventually(lambda: cluster_status(cluster.address).jobs)
        assert job.epoch == 4 and cluster_status(cluster.address).workers_wanted == 1
        cluster.add_worker()
        reading.join()
        eventually(lambda: not cluster_status(cluster.address).jobs)


def test_only_the_health_check_needs_no_token(dispatcher, monkeypatch):
    _, address = dispatcher()
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        health = HealthStub(channel)
        for service in ("", "feedline.Dispatcher", "no such service"):
            reply = health.Check(HealthCheckRequest(service=service))
            assert reply == HealthCheckResponse(status="SERVING")
        # The request is no message at all, so it cannot have been parsed.
        assert channel.unary_unary("/grpc.health.v1.Health/Check")(b"\xff") == b"\x08\x01"
        with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
            next(health.Watch(HealthCheckRequest()))
    assert "No worker has joined" in run("status", address).stdout
    monkeypatch.setenv("FEEDLINE_TOKEN", "wrong")
    assert "refused the token" in run("status", address, "--watch").stderr


def test_a_port_that_does_not_serve_is_named(python):
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        server = python("-m", "feedline", "dispatcher", "--listen", "127.0.0.1:0",
                        FEEDLINE_METRICS=address)  # fmt: skip
        assert f"No dispatcher answers at {address}" in run("status", address).stderr
        assert f"Cannot serve metrics on {address}" in server.communicate()[1]


def test_every_option_has_a_variable():
    for command in main.commands.values():
        for option in (each for each in command.params if each.param_type_name == "option"):
            assert option.envvar.startswith("FEEDLINE_") and not option.envvar.endswith("_PORT")


def test_the_embedded_cluster_loads_no_monitoring():
    program = "import feedline as fl; assert list(fl.Dataset.range(1).distribute(processes=1))"
    imports = subprocess.run(
        ["env", "PYTHONPROFILEIMPORTTIME=1", sys.executable, "-c", program],
        capture_output=True, text=True, check=True,
    ).stderr  # fmt: skip
    assert "feedline_worker.supervisor" in imports
    # gRPC itself imports the empty top package.
    assert "prometheus_client" not in imports and "grpc_health.v1" not in imports
