"""Steps that the recorder takes with a release, and the tests take again with today's code."""

import json

import requests
from prometheus_client.parser import text_string_to_metric_families

from tests.release.probe import command
from tests.support.manifests import kubeflow_job, pytorch_job, task, volcano_job
from tests.support.waiting import eventually

# Upstream's Deployment may pass these. The operator accepts them, but --help does not list them.
UNLISTED_FLAGS = (
    "--zap-encoder=json",
    "--zap-log-level=info",
    "--zap-devel=false",
    "--zap-stacktrace-level=error",
    "--zap-time-encoding=epoch",
    "--webhook-server-port=9443",
    "--webhook-service-name=training-operator",
    "--webhook-secret-name=training-operator-webhook-cert",
)

_VOLCANO_PLUGINS = {"svc": [], "env": [], "pytorch": []}
# By the name of its file in rendered/: a command's arguments, and the job that it is given.
RENDERINGS = {
    "pytorch": ("render -", pytorch_job(workers=1)),
    "pytorch-gang": ("render - --gang-scheduler-name volcano", pytorch_job(workers=1)),
    "tensorflow-ps": ("render -", kubeflow_job("TFJob", "train", {"PS": 1, "Worker": 1})),
    "mpi": ("render -", kubeflow_job("MPIJob", "train", {"Launcher": 1, "Worker": 1})),
    "volcano": (
        "render -",
        volcano_job(tasks=[task("master"), task("worker")], plugins=_VOLCANO_PLUGINS),
    ),
    "manifests": ("manifests --image oarlock:1 --enable-scheme jaxjob --one-namespace", None),
}


def render(name):
    arguments, job = RENDERINGS[name]
    return command(*arguments.split(), stdin=json.dumps(job))


def run_pods(tenant, job, count, attempt=0):
    """Play the kubelet until the job is Running. An MPI launcher is made after its workers run."""

    def all_started():
        pods = tenant.pods(job, attempt=attempt)
        tenant.start(*(name for name, pod in pods.items() if pod["status"]["phase"] == "Pending"))
        return len(pods) == count

    eventually(all_started)
    tenant.wait(job, phase="Running", attempt=attempt)


def metrics(tenant, operator):
    """Each metric's type and labels. Labels show only on a sample, so jobs count in each first."""
    job = tenant.create(pytorch_job("counted", 1, backoffLimit=1, ttlSecondsAfterFinished=0))
    run_pods(tenant, job, 2)
    tenant.finish("counted-worker-0", code=1)
    run_pods(tenant, job, 2, attempt=1)
    tenant.finish("counted-worker-0", "counted-master-0")
    tenant.create(pytorch_job("failing", 0, backoffLimit=0))
    tenant.finish("failing-master-0", code=1)
    for outcome in ("deleted", "failed"):
        eventually(lambda name=f"training_operator_jobs_{outcome}_total": operator.metric(name))
    return {
        family.name: {
            "type": family.type,
            "labels": {label: {} for sample in family.samples for label in sample.labels},
        }
        for family in text_string_to_metric_families(operator.get("/metrics"))
        if family.name.startswith(("oarlock_", "training_operator_"))
    }


def routes(operator, paths):
    url = f"http://{operator.address}"
    return {path: requests.get(url + path, timeout=10).status_code for path in paths}
