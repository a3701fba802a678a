"""Real jobs in every state, as local runs and on the cluster, for work on the dashboard."""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from testbed.daemon import Daemon
from testbed.node import Node

Json = dict[str, Any]

_OARLOCK = (sys.executable, "-m", "oarlock")
_RANK = str(Path(__file__).with_name("showcase_rank.py"))
_AGENTS = "10.244.0.1:8443"
_TRIAL = """
import sys, time, oarlock
weight = 1.0
for step in range(400):
    weight -= float(sys.argv[1]) * weight / 2
    loss = weight * weight + 0.02
    oarlock.report(loss=loss, accuracy=1 / (1 + loss))
    time.sleep(0.015)
"""


def job(name: str, *command: str, workers: int = 1, **container: object) -> Json:
    main = {"name": "pytorch", "image": "python:3.11-slim", "command": command, **container}
    roles = {
        role: {"replicas": count, "template": {"spec": {"containers": [main]}}}
        for role, count in (("Master", 1), ("Worker", workers))
    }
    return {
        "apiVersion": "kubeflow.org/v1",
        "kind": "PyTorchJob",
        "metadata": {"name": name, "annotations": {}},
        "spec": {"pytorchReplicaSpecs": roles, "runPolicy": {"backoffLimit": 1}},
    }


def training(name: str, mishap: str, steps: int = 20_000, workers: int = 1) -> Json:
    """`mishap` is none, crash (once), fail (every time) or hang."""
    made = job(name, "python", _RANK, mishap, str(steps), workers=workers)
    made["metadata"]["annotations"] = {"oarlock/agent": "true", "oarlock/stall-after": "8s"}
    return made


def start_run(folder: Path, manifest: Json) -> Daemon:
    name = manifest["metadata"]["name"]
    (folder / f"{name}.json").write_text(json.dumps(manifest))
    return Daemon([*_OARLOCK, "run", f"{name}.json"], folder / "log" / name, cwd=folder)


def sweep(folder: Path, rates: str) -> None:
    """Local trials in the group `rates`, to their end. A rate over 1 diverges."""
    (folder / "trial.py").write_text(_TRIAL)
    words = "--group=rates", "--parallel=4", f"--sweep=lr={rates}", "--", sys.executable, "trial.py"
    subprocess.run([*_OARLOCK, "run", *words, "{lr}"], cwd=folder, check=True, capture_output=True)


@contextmanager
def filled(folder: Path, node: Node | None) -> Iterator[None]:
    """The runs and the operator last as long as the context."""
    with ExitStack() as stack:
        for manifest in (
            training("finetune", "crash"),
            training("stuck-loader", "hang", workers=2),
            job("smoke-test", "echo", "all is well"),
            job("typo", "python", "-c", "import trasnformers"),
        ):
            stack.callback(start_run(folder, manifest).kill)
        sweep(folder, "0.003,0.01,0.03,9")
        if node:
            node.kubectl("apply", "-f", "-", input=_crds())
            node.wait_for_crds()
            flags = "--metrics-bind-address=0", "--health-probe-bind-address=0"
            argv = node.command(*_OARLOCK, "operator", f"--agent-address={_AGENTS}", *flags)
            stack.callback(Daemon(argv, folder / "log/operator", env=node.env).kill)
            jobs = json.dumps({"apiVersion": "v1", "kind": "List", "items": [*_cluster_jobs()]})
            node.kubectl("apply", "-f", "-", input=jobs)
            stack.callback(node.kubectl, "delete", "-f", "-", input=jobs)
        yield


def _crds() -> str:
    return subprocess.check_output([*_OARLOCK, "manifests", "--crds"], text=True)


def _cluster_jobs() -> Iterator[Json]:
    yield training("pretrain", "none")
    yield training("bad-shard", "fail")
    yield job("no-agent", "sh", "-c", "while date; do sleep 5; done")
    yield job("evaluation", "echo", "accuracy 0.93")
    yield job("needs-gpus", "true", workers=7, resources={"limits": {"nvidia.com/gpu": 8}})
    yield job("wrong-image", "true", image="registry.invalid/train:1")
    for name, labels in (("paused", {}), ("queued", {"kueue.x-k8s.io/queue-name": "research"})):
        waiting = job(name, "true")
        waiting["metadata"]["labels"], waiting["spec"]["runPolicy"] = labels, {"suspend": True}
        yield waiting
