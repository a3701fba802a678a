"""Kueue's real manager, with its webhooks.

It is not ours to install. Tests that use it are skipped unless OARLOCK_KUEUE names the manager's
program, and OARLOCK_KUEUE_SOURCE the checkout that has its CRDs.
"""

import base64
import json
import os
import socket
from pathlib import Path

import pytest
import yaml

from testbed.daemon import Daemon
from testbed.machine import Machine
from tests.support.waiting import eventually

API = "kueue.x-k8s.io/v1beta2"
QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
PRIORITY_LABEL = "kueue.x-k8s.io/priority-class"

needs_kueue = pytest.mark.skipif(
    not (os.environ.get("OARLOCK_KUEUE") and os.environ.get("OARLOCK_KUEUE_SOURCE")),
    reason="needs OARLOCK_KUEUE and OARLOCK_KUEUE_SOURCE",
)

# The manager wants a certificate at a fixed path, so it gets an /etc of its own.
_WITH_CERTIFICATE = (
    "mount -t tmpfs tmpfs /etc && mkdir -p /etc/kueue/metrics"
    ' && ln -s "$PWD" /etc/kueue/metrics/certs && exec "$@"'
)


class Kueue:
    """A context on an ApiServer or a Node, which must have the CRDs of the jobs already.

    `integrations` are as Kueue names them, such as "kubeflow.org/pytorchjob".
    """

    def __init__(self, server, *integrations):
        self.server, self._integrations = server, integrations
        self._components = Path(os.environ["OARLOCK_KUEUE_SOURCE"]) / "config/components"
        self._folder = server.folder / "kueue"
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]

    def __enter__(self):
        server, crds = self.server, self._components / "crd/bases"
        server.kubectl("apply", "--server-side", "-f", crds)
        server.wait_for_crds()
        self._configure()
        manager = [os.environ["OARLOCK_KUEUE"], "--config=config.json"]
        argv = ["unshare", "--map-root-user", "--mount", "sh", "-c", _WITH_CERTIFICATE, "-"]
        if isinstance(server, Machine):
            argv = server.command(*argv)  # Where the API server can reach its webhooks.
        log = server.folder / "log/kueue.log"
        self._daemon = Daemon([*argv, *manager], log, cwd=self._folder, env=server.env)
        self._apply(*self._webhooks())
        # This passes a webhook, so it works once the manager serves.
        flavor = _object("ResourceFlavor", "default")
        self._daemon.wait_until(lambda: self._apply(flavor, check=False).returncode == 0)
        return self

    def __exit__(self, *_):
        self._daemon.kill()
        self.server.kubectl("delete", "-f", "-", input=yaml.safe_dump_all(self._webhooks()))

    def queue(self, tenant, name="queue", **quota):
        """A LocalQueue with a ClusterQueue of its own, in which a higher priority preempts."""
        amounts = [{"name": key, "nominalQuota": str(amount)} for key, amount in quota.items()]
        flavors = [{"name": "default", "resources": amounts}]
        spec = {
            "namespaceSelector": {},
            "preemption": {"withinClusterQueue": "LowerPriority"},
            "resourceGroups": [{"coveredResources": list(quota), "flavors": flavors}],
        }
        shared = f"{tenant.namespace}-{name}"
        local = _object("LocalQueue", name, spec={"clusterQueue": shared})
        local["metadata"]["namespace"] = tenant.namespace
        self._apply(_object("ClusterQueue", shared, spec=spec), local)
        return name

    def priority(self, name, value):
        self._apply(_object("WorkloadPriorityClass", name, value=value))
        return name

    def workload(self, tenant, job):
        """The job's Workload, once there is one."""

        def find():
            listed = tenant.kubectl("get", "workloads.kueue.x-k8s.io", "-o", "json").stdout
            for workload in json.loads(listed)["items"]:
                if workload["metadata"]["ownerReferences"][0]["name"] == job["metadata"]["name"]:
                    return workload
            return None

        return eventually(find, 60, interval=0.5)

    def conditions(self, tenant, job):
        """The types of its Workload's conditions that are true."""
        found = self.workload(tenant, job).get("status", {}).get("conditions", ())
        return {condition["type"] for condition in found if condition["status"] == "True"}

    def _configure(self):
        self._folder.mkdir(exist_ok=True)
        for suffix in ("crt", "key"):
            pem = (self.server.folder / f"api.{suffix}").read_bytes()
            (self._folder / f"tls.{suffix}").write_bytes(pem)
        config = {
            "apiVersion": f"config.{API}",
            "kind": "Configuration",
            "health": {"healthProbeBindAddress": "0"},
            "metrics": {"bindAddress": "0"},
            "webhook": {"host": "127.0.0.1", "port": self._port, "certDir": str(self._folder)},
            "leaderElection": {"leaderElect": False},
            "internalCertManagement": {"enable": False},
            "featureGates": {"VisibilityOnDemand": False},
            "integrations": {"frameworks": list(self._integrations)},
        }
        (self._folder / "config.json").write_text(json.dumps(config))

    def _webhooks(self):
        """Those of Kueue's own objects and of the chosen integrations, called on loopback."""
        endings = tuple(f"-{name.rpartition('/')[2]}" for name in self._integrations)
        trust = base64.b64encode(self.server.ca_file.read_bytes()).decode()
        for shipped in yaml.safe_load_all(
            (self._components / "webhook/manifests.yaml").read_text()
        ):
            hooks = []
            for hook in shipped["webhooks"]:
                path = hook["clientConfig"]["service"]["path"]
                if "-kueue-x-k8s-io-" in path or path.endswith(endings):
                    client = {"url": f"https://127.0.0.1:{self._port}{path}", "caBundle": trust}
                    hooks.append(hook | {"clientConfig": client})
            yield shipped | {"metadata": {"name": "kueue"}, "webhooks": hooks}

    def _apply(self, *objects, check=True):
        text = yaml.safe_dump_all(objects)
        return self.server.kubectl("apply", "-f", "-", input=text, check=check)


def _object(kind, name, **body):
    return {"apiVersion": API, "kind": kind, "metadata": {"name": name}, **body}
