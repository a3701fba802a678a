"""Record what a release really stores and shows, for the tests in this folder.

    python -m tests.release.record release CHECKOUT    a new folder, named after its commit
    python -m tests.release.record rendered            rendered/, from today's code

Run it as root, from the repository's root. Never record a release again to make a test pass.
After a new one, set LAST_RELEASE, and keep of the one before only what has a format of its own.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path

from oarlock.kinds.registry import KINDS, kind_of
from testbed.apiserver import ApiServer
from testbed.node import Node
from tests.release import probe, scenarios
from tests.release.recorded import HERE, NAMESPACE, manual, substitute
from tests.support import replicated as sets
from tests.support.cluster import Tenant
from tests.support.manifests import kubeflow_job, pytorch_job, task, volcano_job
from tests.support.node import operating
from tests.support.operator import Operator
from tests.support.waiting import eventually

# No Secrets: their keys do not belong in a repository.
OWNED = "pods,services,configmaps,serviceaccounts,roles,rolebindings"
TRACEBACK = 'Traceback (most recent call last):\n  File "train.py", line 7\nValueError: bad batch\n'

# Worker 0 crashes in the first attempt, once every other container has printed its line.
TRAINER = """
echo "rank $RANK starts"; touch "trainer-$RANK"
if [ -e crashed ]; then
  until [ -e "sidecar-$RANK" ]; do sleep 0.05; done
  printf 'step 1/2\\rstep 2/2\\n'; exit 0
fi
[ "$RANK" = 0 ] && exec sleep 60
until [ -e trainer-0 ] && [ -e sidecar-0 ] && [ -e sidecar-1 ]; do sleep 0.05; done
rm sidecar-0 sidecar-1; touch crashed; echo "ValueError: bad batch" >&2; exit 3
"""
SIDECAR = 'echo "shipping logs"; touch "sidecar-$0"; exec sleep 60'
# Three steps, and then rank 1 stops. A later attempt goes on printing.
HANGS_AT_FIRST = """
import json, os, signal, time, urllib.request
while os.environ["OARLOCK_ATTEMPT"] != "0":
    print("training", flush=True)
    time.sleep(1)
for step in (1, 2, 3):
    metrics = {"current_step": step, "total_steps": 9, "loss": 1 / step}
    status = {"metrics": [{"name": name, "value": str(n)} for name, n in metrics.items()]}
    body = json.dumps({"trainerStatus": status}).encode()
    urllib.request.urlopen(os.environ["KUBEFLOW_TRAINER_SERVER_URL"], body)
    print("step", step, flush=True)
    time.sleep(1.5)
if os.environ["RANK"] == "1":
    os.kill(os.getpid(), signal.SIGSTOP)
time.sleep(600)
"""


def record_release(checkout, scratch):
    commit = subprocess.check_output(["git", "-C", checkout, "rev-parse", "HEAD"], text=True)
    folder = HERE / commit[:7]
    (folder / "jobs").mkdir(parents=True)
    record_run(folder / "run", crashing_job(), scratch)
    record_run(folder / "run-hung", hanging_job("hung", backoffLimit=0), scratch)
    write(folder / "run-hung-evidence.json", ask("evidence", folder / "run-hung"))

    def record_jobs(server, operate, *makers):
        for make in makers:
            with operate(tenant := Tenant(server)):
                write(folder / "jobs" / f"{make.__name__}.json", snapshot(tenant, make(tenant)))
        return tenant

    surface = {"commands": ask("commands"), "api": ask("api"), **documented(checkout)}
    with ApiServer(scratch / "server") as server:
        install_crds(server)
        with Operator(server, *scenarios.UNLISTED_FLAGS, forked=False) as operator:
            surface["metrics"] = scenarios.metrics(Tenant(server), operator)
            surface["routes"] = scenarios.routes(operator, ("/metrics", "/healthz", "/readyz"))
            makers = (restarted, failed, suspended, mpi, volcano, jobset, trainjob)
            record_jobs(server, nullcontext, *makers)
    write(folder / "surface.json", surface | {"unlisted flags": scenarios.UNLISTED_FLAGS})
    with Node(scratch / "node") as node:
        install_crds(node)
        tenant = record_jobs(node, operating, agents, hung)
        access = ("--kubeconfig", node.kubeconfig, "-n", tenant.namespace)
        write(folder / "hung-evidence.json", ask("evidence", "hung", *access))


def install_crds(server):
    crds = ask("command", "manifests", "--crds", *(k.enable_flag for k in KINDS if k.opt_in))
    server.kubectl("apply", "-f", "-", input=crds)
    server.wait_for_crds()


def restarted(tenant):
    job = tenant.create(pytorch_job("restarted", 1, backoffLimit=3))
    scenarios.run_pods(tenant, job, 2)
    tenant.finish("restarted-worker-0", code=1, log=TRACEBACK)
    scenarios.run_pods(tenant, job, 2, attempt=1)
    return job


def failed(tenant):
    job = tenant.create(pytorch_job("failed", 1, backoffLimit=0))
    scenarios.run_pods(tenant, job, 2)
    tenant.finish("failed-worker-0", code=1, log=TRACEBACK)
    tenant.wait(job, phase="Failed")
    return job


def suspended(tenant):
    job = tenant.create(pytorch_job("suspended", 1))
    scenarios.run_pods(tenant, job, 2)
    tenant.edit(job, {"spec": {"runPolicy": {"suspend": True}}})
    tenant.pods(job, 0)
    tenant.wait(job, phase="Suspended")
    return job


def mpi(tenant):
    job = tenant.create(kubeflow_job("MPIJob", "mpi", {"Launcher": 1, "Worker": 1}))
    scenarios.run_pods(tenant, job, 2)
    return job


def volcano(tenant):
    tasks = [task("master"), task("worker")]
    job = tenant.create(volcano_job("volcano", tasks, plugins={"svc": [], "pytorch": []}))
    scenarios.run_pods(tenant, job, 2)
    return job


def jobset(tenant):
    """Failed, by maxRestarts."""
    node = sets.replicated("node", job={"backoffLimit": 0})
    job = tenant.create(sets.jobset(node, name="jobset", failurePolicy={"maxRestarts": 1}))
    for attempt in range(2):
        scenarios.run_pods(tenant, job, 1, attempt)
        tenant.finish(*tenant.pods(job), code=1, log=TRACEBACK)
    tenant.wait(job, phase="Failed")
    return job


def trainjob(tenant):
    """Its runtime is gone, so only the job's own copy of it is left."""
    tenant.create(sets.runtime())
    job = tenant.create(sets.trainjob(2, "own", name="trainjob"))
    scenarios.run_pods(tenant, job, 2)
    tenant.delete("trainingruntimes", "own")
    return job


def agents(tenant):
    """Running under its agents, after a hang and a restart in place."""
    job = tenant.create(hanging_job("agents", backoffLimit=1))
    tenant.wait(job, 180, phase="Running", attempt=1, cause="Training")
    return job


def hung(tenant):
    """Failed, with its pods gone and its logs, stacks and curve kept."""
    job = tenant.create(hanging_job("hung", backoffLimit=0, cleanPodPolicy="All"))
    tenant.wait(job, 180, phase="Failed")
    eventually(lambda: not tenant.pods(job), 90)
    return job


def hanging_job(name, **run_policy):
    job = pytorch_job(name, 1, script=HANGS_AT_FIRST, restart="OnFailure", **run_policy)
    job["metadata"]["annotations"] = {"oarlock/hang-timeout": "8s"}
    return job


def snapshot(tenant, job):
    """The job, what it owns and what users see of it, at a moment when none of them changes."""
    name = job["metadata"]["name"]

    def stored():
        owned = json.loads(tenant.kubectl("get", OWNED, "-o", "json").stdout)["items"]
        owned = [body for body in owned if "ownerReferences" in body["metadata"]]
        return [tenant.get(kind_of(job).title, name), *owned]

    def steady():
        tenant.request("DELETE", "events")  # They expire, so nothing may depend on them.
        before = stored()
        shown = ask("cluster_job", tenant.server.kubeconfig, tenant.namespace, name)
        return stored() == before and (before, shown)

    objects, shown = eventually(steady, timeout=120)
    for body in objects:
        body["metadata"].pop("managedFields", None)
        del body["metadata"]["resourceVersion"]
        if "start.py" in body.get("data", ()):
            del body["data"]  # The agent's source is in the history.
    recording = {"job": objects[0], "owned": objects[1:], "shown": shown}
    return substitute(recording, {tenant.namespace: NAMESPACE})


def crashing_job():
    job = pytorch_job("local", 1, backoffLimit=1)
    for rank, role in enumerate(job["spec"]["pytorchReplicaSpecs"].values()):
        containers = role["template"]["spec"]["containers"]
        containers[0]["command"] = ["sh", "-c", TRAINER]
        sidecar = ["sh", "-c", SIDECAR, str(rank)]
        containers.append({"name": "shipper", "image": "alpine", "command": sidecar})
    return job


def record_run(folder, job, scratch):
    argv = [sys.executable, "-m", "oarlock", "run", "-", "--run-dir", folder.name]
    subprocess.run(argv, input=json.dumps(job), text=True, cwd=scratch)
    shutil.copytree(scratch / folder.name, folder)
    write(folder.with_name(f"{folder.name}-shown.json"), ask("run_folder", folder))


def documented(checkout):
    """No command lists the annotations or the causes, so they come from the manual's tables."""
    text = manual(checkout)
    rows = re.findall(r"^\| `(oarlock/[\w-]+)` \|(.*?)\|(.*?)\|", text, re.M)
    annotations = {
        name: sorted(set(re.findall(r'`"?(\w[^`"]*)"?`', values + default)) - {"sh"})
        for name, values, default in rows
    }
    tables = "".join(re.findall(r"^\| Cause \|.*\n((?:\| ---.*\n)(?:\|.*\n)+)", text, re.M))
    causes = re.findall(r"^\| `(\w+)` \|", tables, re.M)
    return {"annotations": annotations, "causes": causes}


def ask(*question):
    """Call a function of probe.py under the release."""
    return json.loads(subprocess.check_output([sys.executable, "-P", probe.__file__, *question]))


def write(path, content):
    """One line for each object or name, which keeps the files short and searchable."""

    def spell(value, depth=0):
        if depth == 2 or not value or not isinstance(value, dict | list):
            return json.dumps(value)
        if isinstance(value, dict):
            lines = [f"{json.dumps(key)}: {spell(item, depth + 1)}" for key, item in value.items()]
        else:
            lines = [spell(item, depth + 1) for item in value]
        opening, closing = "{}" if isinstance(value, dict) else "[]"
        body = ",\n".join(" " * (depth + 1) + line for line in lines)
        return f"{opening}\n{body}\n{' ' * depth}{closing}"

    path.write_text(spell(content) + "\n")


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("what", choices=["release", "rendered"])
    parser.add_argument("checkout", type=Path, nargs="?", default=HERE.parents[1])
    given = parser.parse_args()
    if given.what == "rendered":
        for name in scenarios.RENDERINGS:
            (HERE / "rendered" / f"{name}.yaml").write_text(scenarios.render(name))
    else:
        # Every command, probe and operator is a child process, and so runs the checkout's code.
        os.environ["PYTHONPATH"] = str(given.checkout.resolve(strict=True) / "src")
        with tempfile.TemporaryDirectory() as scratch:
            record_release(given.checkout, Path(scratch))


if __name__ == "__main__":
    main()
