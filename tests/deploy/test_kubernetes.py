"""A real API server judges the manifests, and their pods' commands run with no kubelet."""

import base64
import json
import shutil
import subprocess

import pytest

from tests.deploy.machines import DEPLOY, FITTED, Container, image_entrypoint, output_of, tool

SCRAPE = """
import sys, urllib.request
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
print(direct.open(sys.argv[1]).read().decode())
"""


@pytest.fixture
def kubectl(machines, secrets, eventually):
    """For an API server on a host that has only loopback."""
    etcd, server, client = map(tool, ("etcd", "kube-apiserver", "kubectl"))
    machines.network.add("control")
    within, folder = machines.network.on("control"), machines.folder
    (folder / "users").write_text("secret,admin,1,system:masters\n")
    with (folder / "control.log").open("w") as log:
        machines.start(*within, etcd, f"--data-dir={folder}/etcd", stderr=log)
        running = machines.start(
            *within, server, "--etcd-servers=http://127.0.0.1:2379", "--bind-address=127.0.0.1",
            "--advertise-address=10.0.0.1", "--service-cluster-ip-range=10.1.0.0/24",
            f"--cert-dir={folder}/certs", f"--token-auth-file={folder}/users",
            "--service-account-issuer=test", f"--service-account-key-file={secrets}/server.pem",
            f"--service-account-signing-key-file={secrets}/server.key", stderr=log,
        )  # fmt: skip
    command = (
        *within, client, "--kubeconfig=/dev/null", "--server=https://127.0.0.1:6443",
        "--token=secret", f"--certificate-authority={folder}/certs/apiserver.crt",
        "--tls-server-name=kubernetes", f"--cache-dir={folder}/cache", "--warnings-as-errors",
    )  # fmt: skip

    def is_ready():
        assert running.poll() is None, (folder / "control.log").read_text()
        asked = subprocess.run((*command, "get", "namespace", "default"), capture_output=True)
        return asked.returncode == 0

    eventually(is_ready, timeout=90)
    return lambda *words: output_of(*command, *words)


class Pod:
    """It starts a workload's one container, and returns once that is ready."""

    def __init__(self, machines, eventually, host, workload, secret):
        template = workload["spec"]["template"]
        (self.spec,) = template["spec"]["containers"]
        self._metrics = f"http://{host}:{template['metadata']['annotations']['prometheus.io/port']}"
        sources = {each["name"]: each for each in template["spec"]["volumes"]}
        volumes, read_only = {}, []
        for mount in self.spec["volumeMounts"]:
            (folder := machines.folder / host / mount["name"]).mkdir(parents=True)
            if source := sources.get(mount["name"], {}).get("secret"):
                assert source["secretName"] == secret["metadata"]["name"]
                for name, data in secret["data"].items():
                    (folder / name).write_bytes(base64.b64decode(data))
            if mount["mountPath"] != "/tmp":  # Nothing names it, and it holds the test's folders.
                volumes[mount["mountPath"]] = folder
            if mount.get("readOnly"):
                read_only.append(mount["mountPath"])
        variables = {each["name"]: self._value(each) for each in self.spec["env"]}
        self.container = Container(machines, host, variables, volumes, read_only)
        self.process = self.container.start([*image_entrypoint(), *self.spec["args"]])
        eventually(lambda: self.passes("startupProbe"))

    def _value(self, variable):
        if "value" in variable:
            return variable["value"]
        kind, resource = variable["valueFrom"]["resourceFieldRef"]["resource"].split(".")
        return self.spec["resources"][kind][resource]

    def passes(self, probe):
        return self.container.passes(self.spec[probe]["exec"]["command"])

    def metrics(self):
        return self.container.output(["python", "-c", SCRAPE, f"{self._metrics}/metrics"])


def test_the_manifests_are_accepted_and_their_pods_work(kubectl, machines, secrets, eventually):
    manifests = shutil.copytree(DEPLOY / "kubernetes", machines.folder / "kubernetes")
    shutil.copytree(secrets, manifests / "base/secrets", dirs_exist_ok=True)
    kubectl("label", "namespace", "default", "pod-security.kubernetes.io/warn=restricted")
    for variant in ("base", "prometheus"):
        applied = kubectl("apply", "--validate=strict", "-o", "json", "-k", manifests / variant)
    objects = {each["kind"]: each for each in json.loads(applied)["items"]}
    server, workers, secret = objects["StatefulSet"], objects["Deployment"], objects["Secret"]

    # The API server does not check that these refer to anything.
    scaler, service = objects["HorizontalPodAutoscaler"]["spec"], objects["Service"]
    assert scaler["scaleTargetRef"]["name"] == workers["metadata"]["name"]
    assert objects["PodDisruptionBudget"]["spec"]["selector"] == workers["spec"]["selector"]
    assert service["spec"]["selector"] == server["spec"]["selector"]["matchLabels"]

    machines.add("worker")
    machines.add("dispatcher", service["metadata"]["name"])
    worker = Pod(machines, eventually, "worker", workers, secret)
    assert worker.passes("livenessProbe") and not worker.passes("readinessProbe")
    dispatcher = Pod(machines, eventually, "dispatcher", server, secret)
    assert dispatcher.passes("livenessProbe") and dispatcher.passes("readinessProbe")
    eventually(lambda: worker.passes("readinessProbe"))

    machines.add("trainer")
    address = f"{service['metadata']['name']}:{service['spec']['ports'][0]['port']}"
    trainer = machines.on("trainer", {"FEEDLINE_SECRETS": secrets, "FEEDLINE_DISPATCHER": address})
    assert FITTED in output_of(*trainer, "python", DEPLOY / "trainer.py")
    (metric,) = scaler["metrics"]
    assert f"\n{metric['external']['metric']['name']} " in dispatcher.metrics()
    assert "\nfeedline_worker_executors 4.0" in worker.metrics()
    worker.process.terminate()
    assert worker.process.wait() == 0
