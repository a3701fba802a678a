"""A job from a command line, for those who have no manifest yet."""

import copy
import re
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

from oarlock.client.errors import ManifestError
from oarlock.model.podspec import NO_IMAGE


def command_job(
    command: Sequence[str],
    *,
    nodes: int = 1,
    name: str | None = None,
    image: str | None = None,
    nproc_per_node: int | None = None,
    gpus: int = 0,
    env: Mapping[str, str] | None = None,
    max_restarts: int = 0,
) -> dict[str, Any]:
    """A PyTorchJob that runs `command` on `nodes` replicas, to give to `run` or `submit`.

    The arguments in `command` and the values of `env` arrive as written. `name` defaults to that of
    the script. A cluster needs `image`. `nproc_per_node` is for torchrun, and `gpus` is per node.
    """
    if isinstance(command, str) or not command:
        raise ManifestError(['command: must be a list of words, such as ["python", "train.py"]'])
    if nodes < 1:
        raise ManifestError([f"nodes: must be 1 or more, not {nodes}"])
    container: dict[str, Any] = {
        "name": "pytorch",
        "image": image or NO_IMAGE,
        "command": [literal(word) for word in command],
    }
    pod: dict[str, Any] = {"containers": [container]}
    if env:
        container["env"] = [{"name": key, "value": literal(value)} for key, value in env.items()]
    if gpus:
        container["resources"] = {"limits": {"nvidia.com/gpu": gpus}}
    if gpus and image:
        # NCCL and data loaders outgrow a container's 64 MiB of shared memory.
        container["volumeMounts"] = [{"name": "shm", "mountPath": "/dev/shm"}]
        pod["volumes"] = [{"name": "shm", "emptyDir": {"medium": "Memory"}}]
    role = {"restartPolicy": "OnFailure" if max_restarts else "Never", "template": {"spec": pod}}
    roles = {"Master": {"replicas": 1, **role}}
    if nodes > 1:
        roles["Worker"] = {"replicas": nodes - 1, **copy.deepcopy(role)}
    spec: dict[str, Any] = {"pytorchReplicaSpecs": roles}
    if nproc_per_node:
        spec["nprocPerNode"] = str(nproc_per_node)
    if max_restarts:
        spec["runPolicy"] = {"backoffLimit": max_restarts}
    return {
        "apiVersion": "kubeflow.org/v1",
        "kind": "PyTorchJob",
        "metadata": {"name": name or _name_for(command), "annotations": {"oarlock/agent": "true"}},
        "spec": spec,
    }


def literal(text: object) -> str:
    """Kubernetes expands `$(VAR)` and `$$`, and leaves any other dollar alone."""
    return re.sub(r"\$+\(|\${2,}", lambda found: found[0].replace("$", "$$"), str(text))


def _name_for(command: Sequence[str]) -> str:
    scripts = (word for word in map(str, command) if re.fullmatch(r"[^\s=]+\.(py|sh)", word))
    stem = PurePath(next(scripts, command[0])).stem.lower()
    return re.sub(r"^[^a-z]+", "", re.sub(r"[^a-z0-9]+", "-", stem))[:40].rstrip("-") or "job"
