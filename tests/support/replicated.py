"""Small JobSets, TrainJobs and runtimes."""

import re

from tests.support.local import EXAMPLES
from tests.support.manifests import IMAGE

TRAINER = "trainer.kubeflow.org"


def replicated(name, pods=1, script="true", *, step=None, after=None, job=None, pod=None, **more):
    """`after` maps the jobs that it depends on to a status. `step` is its part in a TrainJob."""
    container = {"name": more.pop("container", name), "image": IMAGE}
    container |= {"command": ["sh", "-c", script], **more.pop("main", {})}
    template = {"spec": {"containers": [container], **(pod or {})}}
    spec = {"parallelism": pods, "completions": pods, "template": template, **(job or {})}
    labels = {f"{TRAINER}/trainjob-ancestor-step": step} if step else {}
    depends = [{"name": other, "status": status} for other, status in (after or {}).items()]
    made = {"metadata": {"labels": labels}, "spec": spec}
    return {"name": name, "template": made, "dependsOn": depends, **more}


def jobset(*jobs, name="train", **spec):
    return {
        "apiVersion": "jobset.x-k8s.io/v1alpha2",
        "kind": "JobSet",
        "metadata": {"name": name},
        "spec": {"replicatedJobs": list(jobs), **spec},
    }


def runtime(*jobs, policy=None, gang=None, **spec):
    """The one that `trainjob(runtime="own")` names."""
    template = {"spec": {"replicatedJobs": [*jobs] or [replicated("node", step="trainer")], **spec}}
    policies = {"mlPolicy": policy or {"torch": {}}, "podGroupPolicy": gang or {}}
    return {
        "apiVersion": f"{TRAINER}/v1alpha1",
        "kind": "TrainingRuntime",
        "metadata": {"name": "own", "labels": {f"{TRAINER}/framework": "torch"}},
        "spec": {**policies, "template": template},
    }


def staged_runtime(download="true", **options):
    """An initializer, and then the trainer."""
    step = "dataset-initializer"
    mounts = {"volumeMounts": [{"name": "initializer", "mountPath": "/workspace"}]}
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return runtime(
        replicated(step, script=download, step=step, main=mounts),
        replicated("node", step="trainer", after={step: "Complete"}, main=mounts),
        volumeClaimPolicies=[{"templates": [{"metadata": {"name": "initializer"}, "spec": claim}]}],
        **options,
    )


def trainjob(nodes=2, runtime="torch-distributed", *, name="train", trainer=None, **spec):
    reference = {"name": runtime} | ({"kind": "TrainingRuntime"} if runtime == "own" else {})
    trainer = {"numNodes": nodes, **(trainer or {})}
    return {
        "apiVersion": f"{TRAINER}/v1alpha1",
        "kind": "TrainJob",
        "metadata": {"name": name},
        "spec": {"runtimeRef": reference, "trainer": trainer, **spec},
    }


def patch(manager="example.com/team", job="node", metadata=None, **pod):
    template = {"spec": {"template": {"metadata": metadata or {}, "spec": pod}}}
    jobs = [{"name": job, "template": template}]
    return {
        "manager": manager,
        "trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": jobs}}},
    }


def endless_at_first(example):
    """The text of an example, whose first attempt goes on until something kills it."""
    steps = '5 if int(os.environ["OARLOCK_ATTEMPT"]) else 10**6'
    text = (EXAMPLES / f"{example}.yaml").read_text().replace("import time", "import os, time")
    return text.replace("range(5)", f"range({steps})")


# Each rank says where it runs. The first attempt goes on until something kills it.
MPI_RANKS = """
import os, socket, sys, time
from mpi4py import MPI
rank, world = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
for step in range(5 if int(sys.argv[1]) else 10**6):
    total = MPI.COMM_WORLD.allreduce(rank + 1)
    print(f"step {step} done", flush=True)
    time.sleep(0.2)
sys.stdout.write(f"RESULT rank={rank} world={world} sum={total} on={socket.gethostname()}\\n")
"""
MPIRUN = ["mpirun", "--allow-run-as-root", "python", "-c", MPI_RANKS, "$(OARLOCK_ATTEMPT)"]


def assert_two_ranks_summed(output):
    results = sorted(re.findall(r"RESULT rank=\d world=\d sum=\d", output))
    assert results == [f"RESULT rank={rank} world=2 sum=3" for rank in range(2)], output
