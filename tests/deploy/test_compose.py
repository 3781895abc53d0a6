"""Runs what the real `docker-compose config` makes of deploy/, with no Docker engine."""

import graphlib
import json
import shutil
import subprocess
import sys

from tests.deploy import published_port
from tests.deploy.machines import DEPLOY, FITTED, Container, image_entrypoint, output_of, tool

REGISTER = """
import os, feedline as fl
print(fl.register_dataset(os.environ["FEEDLINE_DISPATCHER"], fl.Dataset.range(9).filter(bool)))
"""
READ = """
import os, sys, feedline as fl
print(sum(fl.from_dataset_id(os.environ["FEEDLINE_DISPATCHER"], sys.argv[1])))
"""


class Project:
    """It does what `docker compose up` does, in the order and on the conditions of the files."""

    def __init__(self, machines, eventually, *files):
        options = [word for each in files for word in ("--file", DEPLOY / each)]
        config = output_of(tool("docker-compose"), *options, "config", "--format", "json")
        self.services = json.loads(config)["services"]
        self.containers, self.processes = {}, {}
        self._machines, self._eventually = machines, eventually
        machines.add("engine")

    def up(self, *, but=()):
        needs = {name: each.get("depends_on", {}) for name, each in self.services.items()}
        for name in graphlib.TopologicalSorter(needs).static_order():
            for other, need in needs[name].items():
                self.wait(other, need["condition"])
            if name not in but:
                self.scale(name, self.services[name].get("deploy", {}).get("replicas", 1))

    def scale(self, name, count):
        while len(self.containers.setdefault(name, [])) < count:
            self.containers[name].append(container := self.create(name))
            self.processes.setdefault(name, []).append(container.start(self.command(name)))

    def command(self, name):
        service = self.services[name]
        return [*(service["entrypoint"] or image_entrypoint()), *service["command"]]

    def create(self, name):
        service, host = self.services[name], f"{name}-{len(self.containers.get(name, ())) + 1}"
        if service.get("network_mode") == "none":
            self._machines.network.add(host)
        else:
            self._machines.add(host, name)
        volumes = {each["target"]: self._source(each) for each in service["volumes"]}
        read_only = [each["target"] for each in service["volumes"] if each.get("read_only")]
        return Container(self._machines, host, service.get("environment", {}), volumes, read_only)

    def _source(self, volume):
        if volume["type"] == "bind":
            return volume["source"]
        (folder := self._machines.folder / volume["source"]).mkdir(exist_ok=True)
        return folder

    def wait(self, name, condition="service_healthy"):
        if condition == "service_completed_successfully":
            assert [each.wait() for each in self.processes[name]] == [0]
            return
        kind, *check = self.services[name]["healthcheck"]["test"]
        assert (condition, kind) == ("service_healthy", "CMD")
        self._eventually(lambda: all(each.passes(check) for each in self.containers[name]))

    def host(self):
        """The machine that Docker runs on, with the published ports and a copy of the secrets."""
        machines = self._machines
        machines.add("host")
        for name, service in self.services.items():
            for port in service.get("ports", ()):
                proxy = machines.start(
                    *machines.on("host"), sys.executable, published_port.__file__,
                    machines.network.file_of("engine"), f"{port['host_ip']}:{port['published']}",
                    f"{machines.addresses[f'{name}-1']}:{port['target']}", stdout=subprocess.PIPE,
                )  # fmt: skip
                assert proxy.stdout.readline()
        copy = shutil.copytree(machines.folder / "secrets", machines.folder / "copied")
        variables = {"FEEDLINE_SECRETS": str(copy), "FEEDLINE_DISPATCHER": "127.0.0.1:7460"}
        return Container(machines, "host", variables, {}, ())


def test_it_trains_scales_and_restarts(machines, eventually):
    project = Project(machines, eventually, "compose.yaml")
    project.up(but=["trainer"])
    assert FITTED in project.create("trainer").output(project.command("trainer"))

    project.scale("worker", 3)
    project.wait("worker")
    host = project.host()
    workers = json.loads(host.output(["feedline", "status", "--json"]))["workers"]
    expected = {f"{machines.addresses[f'worker-{n}']}:7461" for n in (1, 2, 3)}
    assert {each["address"] for each in workers} == expected
    assert FITTED in host.output(["python", str(DEPLOY / "trainer.py")])
    dataset_id = host.output(["python", "-c", REGISTER]).strip()

    # A second `up` keeps the secrets and the state.
    for process in (project.processes["worker"][0], project.processes["dispatcher"][0]):
        process.terminate()
        assert process.wait() == 0
    assert project.containers["secrets"][0].passes(project.command("secrets"))
    project.containers["dispatcher"][0].start(project.command("dispatcher"))
    assert host.output(["python", "-c", READ, dataset_id]) == "36\n"


def test_a_host_that_reaches_only_published_ports_can_train(machines, eventually):
    project = Project(machines, eventually, "compose.yaml", "compose.desktop.yaml")
    project.up()
    host = project.host()
    machines.network.link("host", "down")
    assert FITTED in host.output(["python", str(DEPLOY / "trainer.py")])
    dataset_id = host.output(["python", "-c", REGISTER]).strip()
    assert host.output(["python", "-c", READ, dataset_id]) == "36\n"
