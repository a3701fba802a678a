"""Record what a release really stores and shows, for the tests in this folder.

    python -m tests.release.record release CHECKOUT    a new folder, named after its commit
    python -m tests.release.record rendered            rendered/, from today's code

Run it from the repository's root. Never record a release's folder again to make a test pass.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from testbed.apiserver import ApiServer
from tests.release import probe, scenarios
from tests.release.recorded import HERE, NAMESPACE, substitute
from tests.support.cluster import Tenant
from tests.support.manifests import kubeflow_job, pytorch_job, task, volcano_job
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


def record_release(checkout, scratch):
    commit = subprocess.check_output(["git", "-C", checkout, "rev-parse", "HEAD"], text=True)
    folder = HERE / commit[:7]
    (folder / "jobs").mkdir(parents=True)
    record_run(folder, scratch)
    surface = {"commands": ask("commands"), "api": ask("api"), **documented(checkout / "docs")}
    with ApiServer(scratch / "server") as server:
        crds = probe.command("manifests", "--crds", "--volcano-jobs")
        server.kubectl("apply", "-f", "-", input=crds)
        eventually(lambda: not server.kubectl("get", "mpijobs,vcjob", check=False).returncode)
        with Operator(server, *scenarios.UNLISTED_FLAGS) as operator:
            surface["metrics"] = scenarios.metrics(Tenant(server), operator)
            surface["routes"] = scenarios.routes(operator, ("/metrics", "/healthz", "/readyz"))
            for make in (restarted, failed, suspended, mpi, volcano):
                tenant = Tenant(server)
                write(folder / "jobs" / f"{make.__name__}.json", snapshot(tenant, make(tenant)))
    write(folder / "surface.json", surface | {"unlisted flags": scenarios.UNLISTED_FLAGS})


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


def snapshot(tenant, job):
    """The job, what it owns and what users see of it, at a moment when none of them changes."""
    name = job["metadata"]["name"]

    def stored():
        owned = json.loads(tenant.kubectl("get", OWNED, "-o", "json").stdout)["items"]
        listed = json.loads(probe.command("get", name, "-o", "json", *access))
        return [listed.get("items", [listed])[0], *owned]

    def steady():
        before = stored()
        shown = ask("cluster_job", tenant.server.kubeconfig, tenant.namespace, name)
        return stored() == before and (before, shown)

    access = ("--kubeconfig", tenant.server.kubeconfig, "-n", tenant.namespace)
    objects, shown = eventually(steady, timeout=120)
    for body in objects:
        body["metadata"].pop("managedFields", None)
        del body["metadata"]["resourceVersion"]
    recording = {"job": objects[0], "owned": objects[1:], "shown": shown}
    return substitute(recording, {tenant.namespace: NAMESPACE})


def record_run(folder, scratch):
    job = pytorch_job("local", 1, backoffLimit=1)
    for rank, role in enumerate(job["spec"]["pytorchReplicaSpecs"].values()):
        containers = role["template"]["spec"]["containers"]
        containers[0]["command"] = ["sh", "-c", TRAINER]
        sidecar = ["sh", "-c", SIDECAR, str(rank)]
        containers.append({"name": "shipper", "image": "alpine", "command": sidecar})
    probe.command("run", "-", "--run-dir", "run", input=json.dumps(job).encode(), cwd=scratch)
    shutil.copytree(scratch / "run", folder / "run")
    write(folder / "run-shown.json", ask("run_folder", folder / "run"))


def documented(docs):
    """No command lists the annotations or the causes, so they come from the manual's tables."""
    rows = re.findall(
        r"^\| `(oarlock/[\w-]+)` \|(.*?)\|(.*?)\|", (docs / "manifests.md").read_text(), re.M
    )
    annotations = {
        name: sorted(set(re.findall(r'`"?(\w[^`"]*)"?`', values + default)) - {"sh"})
        for name, values, default in rows
    }
    causes = re.findall(r"^\| `([A-Z]\w+)` \|", (docs / "troubleshooting.md").read_text(), re.M)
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
    # Every command, probe and operator below is a child process, and so runs the checkout's code.
    os.environ["PYTHONPATH"] = str(given.checkout.resolve(strict=True) / "src")
    if given.what == "rendered":
        for name in scenarios.RENDERINGS:
            (HERE / "rendered" / f"{name}.yaml").write_bytes(scenarios.render(name))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            record_release(given.checkout, Path(scratch))


if __name__ == "__main__":
    main()
