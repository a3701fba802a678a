"""Jobs of cheap ranks on a cluster of several nodes, and what those ranks report."""

from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from oarlock.model.text import parse_time
from testbed.further_node import further_nodes_of, power_on, set_capacity
from tests.support.cluster import Tenant
from tests.support.manifests import IMAGE, kubeflow_job
from tests.support.waiting import eventually

RANK = Path(__file__).parents[1] / "nodes/rank.py"
PATIENCE = 150


class Beat(NamedTuple):
    at: float
    rank: int
    attempt: int
    node: str
    what: str


def prefer(node):
    """An affinity that counts for less than Oarlock's wish to avoid a node."""
    term = {"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}
    preferred = [{"weight": 50, "preference": {"matchExpressions": [term]}}]
    return {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}}


class Site(Tenant):
    """A namespace, a folder that every rank shares, and the further nodes by name."""

    def __init__(self, server, operator, folder):
        super().__init__(server, operator)
        self.folder = folder
        self.nodes = {node.name: node for node in further_nodes_of(server)}
        self.device = f"example.com/{self.namespace}"

    def job(self, name, on=(None, None), policy="OnFailure", settings=None, env=None, **options):
        """A master and a worker, which prefer the nodes `on`. `options` may have `backoffLimit`."""
        limits = {self.device: options.pop("devices")} if "devices" in options else {}
        pod_spec = options.pop("pod_spec", {})
        variables = {"JOB": name, **(env or {})}
        container = {
            "name": "pytorch",
            "image": IMAGE,
            "command": ["python", "-S", str(RANK)],
            "env": [
                *({"name": key, "value": str(value)} for key, value in variables.items()),
                {"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}},
            ],
            # With no request, a pod starves on a busy machine.
            "resources": {"requests": {"cpu": "100m"}, "limits": limits},
            "volumeMounts": [{"name": "shared", "mountPath": "/shared"}],
        }
        volumes = [{"name": "shared", "hostPath": {"path": str(self.folder)}}]
        spec = {"containers": [container], "volumes": volumes, **pod_spec}
        roles = {
            role: {
                "restartPolicy": policy,
                "template": {"spec": spec | ({"affinity": prefer(node)} if node else {})},
            }
            for role, node in zip(("Master", "Worker"), on, strict=True)
        }
        job = kubeflow_job("PyTorchJob", name, roles, **options)
        job["metadata"]["annotations"] = {f"oarlock/{k}": v for k, v in (settings or {}).items()}
        return job

    def offer(self, **devices):
        """Give nodes this test's own device, as in `offer(node_1=2)`."""
        for node, count in devices.items():
            set_capacity(self.server, node.replace("_", "-"), self.device, count)

    def tell(self, job, order):
        (self.folder / f"{job['metadata']['name']}.{order}").touch()

    def beats(self, job):
        log = self.folder / f"{job['metadata']['name']}.log"
        lines = log.read_text().split("\n")[:-1] if log.exists() else []
        rows = map(str.split, lines)
        return [Beat(float(at), int(rank), int(n), *rest) for at, rank, n, *rest in rows]

    def training(self, job, after=0.0, attempt=0):
        """Wait until both ranks step, in that attempt or a later one. Returns their nodes."""

        def nodes():
            steps = [b for b in self.beats(job) if b.what == "step" and b.at > after]
            latest = {beat.rank: beat.node for beat in steps if beat.attempt >= attempt}
            ours = self.status(job).get("oarlock", {})
            if ours.get("phase") == "Failed":
                raise RuntimeError(f"the job has failed: {ours}")
            assert len(latest) == 2, ours
            assert ours.get("cause") == "Training", ours
            return latest[0], latest[1]

        return eventually(nodes, PATIENCE, interval=0.3)

    def reach(self, job, **expected):
        return self.wait(job, PATIENCE, **expected)["oarlock"]

    def finish(self, *jobs):
        """Let the jobs end, check that no rank ever ran twice at once, and return their records."""
        for job in jobs:
            self.tell(job, "finish")
        records = [self.reach(job, phase="Succeeded") for job in jobs]
        for job in jobs:
            assert not self.overlaps(job)
        return records

    def overlaps(self, job):
        """The reports of an attempt that came after those of a later one."""
        return [old for new, old in pairwise(sorted(self.beats(job))) if old.attempt < new.attempt]

    def repair(self):
        """Undo whatever a test did to the nodes."""
        for node in self.nodes.values():
            if node.running:
                node.thaw()
                node.join()
        power_on(*(node for node in self.nodes.values() if not node.running))
        for name, node in self.list("nodes").items():
            if node["spec"].get("unschedulable"):
                self.kubectl("uncordon", name)

        def untainted():
            assert not [node for node in self.list("nodes").values() if node["spec"].get("taints")]
            return True

        eventually(untainted, PATIENCE, interval=0.3)


def causes(record):
    return [(ending["cause"], ending.get("node")) for ending in record.get("setbacks", ())]


def assert_named_promptly(site, job, node):
    """Within 5 s of Kubernetes knowing. By stored times, so that a slow test is not counted."""

    def told_at():
        return [
            parse_time(event["firstTimestamp"])
            for event in site.list("events").values()
            if event["involvedObject"].get("uid") == job["metadata"]["uid"]
            if f"Node {node}, which has" in event["message"]
        ]

    first = min(eventually(told_at, PATIENCE, interval=0.5))
    conditions = site.get("nodes", node)["status"]["conditions"]
    (ready,) = (condition for condition in conditions if condition["type"] == "Ready")
    assert ready["status"] == "Unknown"
    assert first - parse_time(ready["lastTransitionTime"]) <= 5
