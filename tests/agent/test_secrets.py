"""A secret that a job with the agent prints or raises is in its own log, and nowhere else."""

import base64
import json

import pytest

from oarlock import command_job
from oarlock.client.source.options import load_with
from tests.agent.jobs import annotated, containers
from tests.support.local import Trial
from tests.support.manifests import IMAGE, pytorch_job
from tests.support.node import operating
from tests.support.waiting import eventually

VALUES = {"PASSED": "passed-on-7f3a", "WHOLE": "whole-secret-91c2", "KEYED": "by-key-55d0"}
SECRET = {
    "apiVersion": "v1",
    "kind": "Secret",
    "metadata": {"name": "hub"},
    "data": {"WHOLE": base64.b64encode(VALUES["WHOLE"].encode()).decode()},
}
LEAKS = """
import os, sys, time
said = " ".join(os.environ[name] for name in ("PASSED", "WHOLE", "KEYED"))
print("logging in with", said, flush=True)
assert not any(name.startswith("OARLOCK_MASK") for name in os.environ)
if os.environ["RANK"] == "0":
    time.sleep(600)
time.sleep(1)
if sys.argv[1] == "memory":
    [bytearray(b"x" * 2**24) for _ in range(64)]
raise ValueError(f"bad login {said}")
"""


def leaky(name, how, monkeypatch):
    """The job, and the Secrets that it needs."""
    monkeypatch.setenv("PASSED", VALUES["PASSED"])
    job = command_job(["python", "-c", LEAKS, how], name=name, nodes=2, image=IMAGE, max_restarts=1)
    keyed = SECRET | {"metadata": {"name": f"{name}-keyed"}}
    keyed["data"] = {"k": base64.b64encode(VALUES["KEYED"].encode()).decode()}
    for container in containers(job):
        source = {"secretKeyRef": {"name": f"{name}-keyed", "key": "k"}}
        container["env"] = [{"name": "KEYED", "valueFrom": source}]
    options = {"env": {"PASSED": None}, "secrets": ["hub"]}
    bundle = load_with([job, SECRET], options)
    return bundle.only_job().document.body, [keyed, *(each.body for each in bundle.generated)]


def found_in(text):
    return [value for value in VALUES.values() if value in text]


def all_but_logs(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".log")
    return "".join(path.read_text(errors="ignore") for path in files)


async def test_in_a_local_run(monkeypatch):
    job, secrets = leaky("train", "raise", monkeypatch)
    trial = await Trial(job, SECRET, *secrets)
    assert "ValueError: bad login *** *** ***" in trial.state.message
    assert len(found_in("".join(trial.lines()))) == 3
    stored = all_but_logs(trial.run.folder.path)
    assert "bad login ***" in stored and not found_in(stored)


@pytest.mark.kubelet
def test_on_a_kubelet(tenant, monkeypatch):
    """Out of memory, the agent is killed too. An init container has no agent."""
    tenant.create(SECRET)
    jobs = {}
    for how in ("raise", "memory"):
        jobs[how], secrets = leaky(how, how, monkeypatch)
        for container in containers(jobs[how]):
            container["resources"] = {"limits": {"memory": "128Mi"}}
        for secret in secrets:
            tenant.create(secret)
    jobs["init"] = annotated(pytorch_job("init", workers=0), agent="true")
    (main,) = containers(jobs["init"])
    init = main | {"name": "login", "command": ["sh", "-c", "echo $WHOLE; exit 1"]}
    pod = jobs["init"]["spec"]["pytorchReplicaSpecs"]["Master"]["template"]["spec"]
    pod["initContainers"] = [init | {"envFrom": [{"secretRef": {"name": "hub"}}]}]
    jobs["init"]["spec"]["runPolicy"] = {"backoffLimit": 0}
    with operating(tenant):
        for job in jobs.values():
            tenant.create(job)
        tenant.wait(jobs["raise"], 120, phase="Failed", saying="ValueError: bad login *** *** ***")
        tenant.wait(jobs["memory"], 120, phase="Failed", saying="ran out of memory")
        tenant.wait(jobs["init"], 120, phase="Failed", saying="in init container login")
        eventually(lambda: "PyTorchJobFailed" in tenant.events(jobs["memory"]))
        eventually(lambda: tenant.get("pods", "raise-worker-0")["status"]["phase"] == "Failed")
        kept = tenant.oarlock("logs", "raise", "--previous").stdout
    assert len(found_in(tenant.log("raise-worker-0"))) == 3
    assert "logging in with *** *** ***" in kept
    stored = [tenant.list(each) for each in ("pytorchjobs", "pods", "events", "configmaps")]
    log = tenant.server.folder / "log" / f"operator-{tenant.namespace}.log"
    assert not found_in(json.dumps(stored) + log.read_text())
