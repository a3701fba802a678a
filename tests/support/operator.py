"""The real operator, as a process."""

import json
import socket
import sys
import uuid

import requests

from oarlock.install.manifests import manifests
from oarlock.kinds.registry import KINDS
from oarlock.manifest.writer import to_yaml
from testbed.daemon import Daemon
from tests.support.forked import Forked
from tests.support.waiting import eventually

_ALL_KINDS = [kind.enable_flag for kind in KINDS if kind.opt_in]
_ANY_OBJECT = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
POD_GROUP_CRDS = [
    {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"podgroups.{group}",
            "annotations": {"api-approved.kubernetes.io": "unapproved"},
        },
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": "PodGroup", "plural": "podgroups"},
            "versions": [{"name": version, "served": True, "storage": True, "schema": _ANY_OBJECT}],
        },
    }
    for group, version in [
        ("scheduling.volcano.sh", "v1beta1"),
        ("scheduling.x-k8s.io", "v1alpha1"),
    ]
]


def install_crds(server, *others):
    crds = [*manifests(image=None, kinds=KINDS), *others]
    server.kubectl("apply", "-f", "-", input=to_yaml(crds))
    plurals = ",".join(crd["metadata"]["name"] for crd in crds)
    eventually(lambda: server.kubectl("get", plurals, check=False).returncode == 0)


class Operator:
    """Serves every kind unless `flags` say otherwise. As a context, it waits until it is ready.

    A `forked` one starts at once and has short timers. Any other is just as it is shipped.
    """

    def __init__(self, server, *flags, kubeconfig=None, opt_in=_ALL_KINDS, forked=True):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.address = f"127.0.0.1:{free.getsockname()[1]}"
        self.log = server.folder / "log" / f"operator-{uuid.uuid4().hex[:8]}.log"
        binds = [f"--{each}-bind-address={self.address}" for each in ("metrics", "health-probe")]
        args = ["operator", *opt_in, *binds, *flags]
        env = server.env | {"KUBECONFIG": str(kubeconfig or server.kubeconfig)}
        if forked:
            self.process = Forked(args, env, self.log, self.log)
        else:
            self.process = Daemon(
                [sys.executable, "-m", "oarlock", *args], self.log, env=env
            ).process

    def __enter__(self):
        eventually(lambda: self.process.poll() is not None or self.get("/readyz") == "ok", 180)
        assert self.process.poll() is None, self.log.read_text()[-3000:]
        return self

    def __exit__(self, *_):
        self.kill()
        bugs = [line for line in self.lines() if "exception" in line]
        assert not bugs, bugs[0]["exception"]

    def kill(self):
        self.process.kill()
        self.process.wait()

    def get(self, path):
        try:
            return requests.get(f"http://{self.address}{path}", timeout=10).text
        except requests.ConnectionError:
            return None

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        marks = [f'{key}="{value}"' for key, value in labels.items()]
        samples = (line.rpartition(" ") for line in self.get("/metrics").splitlines())
        return sum(
            float(value)
            for series, _, value in samples
            if series.partition("{")[0] == name and all(mark in series for mark in marks)
        )

    def lines(self):
        return [json.loads(line) for line in self.log.read_text().splitlines()]

    def last_words(self):
        """Wait for it to fail, and return its last log line."""
        assert self.process.wait(60) == 1
        return self.lines()[-1]["event"]


def kubeconfig_with(server, folder, user):
    """A kubeconfig for `server` whose credentials are `user`, such as {"token": ...}."""
    cluster = {"server": server.url, "certificate-authority": str(server.ca_file)}
    config = {
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": user}],
    }
    (folder / "kubeconfig").write_text(json.dumps(config))
    return folder / "kubeconfig"


def install_rbac(tenant, **options):
    """Apply what `oarlock manifests` prints, and return a token of the operator's account."""
    options = {"image": "oarlock:test", "kinds": KINDS, "namespace": tenant.namespace} | options
    # The CRDs are there, and some of them for more kinds than these.
    objects = [made for made in manifests(**options) if made["kind"] != "CustomResourceDefinition"]
    tenant.server.kubectl("apply", "-f", "-", input=to_yaml(objects))
    return tenant.kubectl("create", "token", "oarlock").stdout.strip()
