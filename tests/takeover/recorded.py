"""Jobs and their objects as Training Operator v1.9.4 left them, and ways to bring them back."""

from copy import deepcopy
from pathlib import Path

import yaml

from oarlock.kinds.registry import kind_of
from oarlock.model.cause import Cause, Obstacle
from oarlock.model.problem import InvalidJob
from oarlock.pods.observe import observe
from oarlock.reconcile.loop import JobLoop
from tests.lifecycle.bench import Bench
from tests.support.manifests import pytorch_job

FOLDER = Path(__file__).parent / "states"
STATES = sorted(path.stem for path in FOLDER.glob("*.yaml"))
# In these a replica was lost while no operator ran.
WITH_A_LOSS = ("exit-137-in-gap", "worker-deleted-in-gap")


class Recorded:
    """A test may edit `job` and `pods` into another state before it replays them."""

    def __init__(self, name):
        text = (FOLDER / f"{name}.yaml").read_text()
        self.job, *self.objects = yaml.load_all(text, yaml.CSafeLoader)
        self.kind = kind_of(self.job)
        pods = (obj for obj in self.objects if obj["kind"] == "Pod")
        self.pods = {str(self.kind.replica_of(pod)): pod for pod in pods}

    def on_bench(self):
        bench = Bench(pytorch_job())
        bench.kind, bench.manifest = self.kind, self.job
        bench.loop = JobLoop(self.kind, bench.now, progress_delay=0)
        try:
            bench.workload = self.kind.load(self.job, strict=False)
            bench.job = bench.workload.job
        except InvalidJob as error:
            bench.job = self.kind.load_blocked(self.job, Obstacle(Cause.INVALID, str(error)))
        bench.pods = {name: observe(self.kind, pod) for name, pod in self.pods.items()}
        return bench.settle()

    def restore(self, tenant, *, statuses=True):
        """Create it all in the tenant's namespace. Without `statuses` a kubelet runs the pods."""
        job = tenant.create(_as_new(self.job))
        for obj in self.objects:
            new = _as_new(obj)
            new["metadata"]["ownerReferences"][0]["uid"] = job["metadata"]["uid"]
            if obj["kind"] == "Pod" and not statuses:
                del new["spec"]["nodeName"]
            tenant.create(new)
            if obj["kind"] == "Pod" and statuses:
                tenant.patch("pods", new["metadata"]["name"], {"status": obj["status"]}, "status")
        status = {"status": self.job["status"]}
        return tenant.patch(self.kind.plural, job["metadata"]["name"], status, "status")


def _as_new(obj):
    new = {key: deepcopy(value) for key, value in obj.items() if key != "status"}
    for key in ("uid", "namespace", "creationTimestamp", "generation"):
        new["metadata"].pop(key, None)
    return new
