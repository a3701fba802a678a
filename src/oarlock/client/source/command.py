"""A job from a command line, for those who have no manifest yet."""

import copy
import math
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

from oarlock.client.errors import ManifestError
from oarlock.frameworks.launchers import ContainerCommand, certain_mistake
from oarlock.model.podspec import NO_IMAGE
from oarlock.model.text import parse_duration

# A node that is silent for this long, after Kubernetes has noticed, counts as lost.
_NODE_TIMEOUT = "60s"
# The entry point of these images sets CUDA up, and then runs its arguments.
_NEEDS_ENTRYPOINT = re.compile(
    r"(nvcr\.io/nvidia/(pytorch|tensorflow|jax|nemo|cuda)|(docker\.io/)?nvidia/cuda)[:@]"
)
_SCRIPT = re.compile(r"[^\s=]+\.(py|sh)")
_LAUNCHER_MODULES = (
    ["torch.distributed.run"],
    ["torch.distributed.launch"],
    ["accelerate.commands.launch"],
)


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
    requeue: bool = True,
    grace: str | float | None = None,
    time_limit: str | float | None = None,
    entrypoint: bool = False,
    independent: bool = False,
) -> dict[str, Any]:
    """A PyTorchJob that runs `command` on `nodes` replicas, to give to `run` or `submit`.

    The arguments in `command` and the values of `env` arrive as written. `name` defaults to that of
    the script, to which `submit` adds a random ending unless it replaces a job.
    A cluster needs `image`. `nproc_per_node` is for torchrun, and `gpus` is per node.
    With `requeue`, an eviction or a lost node restarts the job at no cost. `grace` and `time_limit`
    are seconds, or durations such as "2h". With `entrypoint`, the image's own is given the command.
    Nodes that train apart are refused or ended, unless `independent` says that it is meant.
    """
    if isinstance(command, str) or not command:
        raise ManifestError(['command: must be a list of words, such as ["python", "train.py"]'])
    if nodes < 1:
        raise ManifestError([f"nodes: must be 1 or more, not {nodes}"])
    started = ContainerCommand(" ".join(map(str, command)), gpus)
    meeting = 1 if independent else nodes
    if wrong := certain_mistake(started, meeting, nproc_per_node or 1, _with_torchrun(command)):
        raise ManifestError([f"oarlock: {wrong}"])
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
    if grace is not None:
        pod["terminationGracePeriodSeconds"] = _seconds("--grace", grace)
    if image:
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
    if time_limit is not None:
        deadline = _seconds("--time-limit", time_limit)
        spec.setdefault("runPolicy", {})["activeDeadlineSeconds"] = deadline
    annotations = {"oarlock/agent": "true", "oarlock/independent": str(independent).lower()}
    if image:
        annotations["oarlock/network-policy"] = "auto"
    if requeue and image:
        annotations |= {"oarlock/requeue": "true", "oarlock/node-timeout": _NODE_TIMEOUT}
    if entrypoint or _NEEDS_ENTRYPOINT.match(image or ""):
        annotations["oarlock/entrypoint"] = "true"
    stem = _name_for(command)
    # With both, `submit` knows that nobody chose the name.
    names = {"name": name} if name else {"name": stem, "generateName": f"{stem}-"}
    return {
        "apiVersion": "kubeflow.org/v1",
        "kind": "PyTorchJob",
        "metadata": {**names, "annotations": annotations},
        "spec": spec,
    }


def literal(text: object) -> str:
    """Kubernetes expands `$(VAR)` and `$$`, and leaves any other dollar alone."""
    return re.sub(r"\$+\(|\${2,}", lambda found: found[0].replace("$", "$$"), str(text))


def _seconds(flag: str, duration: str | float) -> int:
    try:
        is_number = not isinstance(duration, str) or duration.isdecimal()
        seconds = math.ceil(float(duration) if is_number else parse_duration(str(duration)))
    except (ValueError, OverflowError):
        seconds = 0
    if not 0 < seconds < 2**31:
        advice = f"must be a duration such as 90s, 10m or 48h, not {duration!r}"
        raise ManifestError([f"oarlock: {flag}: {advice}"])
    return seconds


def _with_torchrun(command: Sequence[str]) -> str:
    """The same program under a torchrun with no options, which takes them from the job."""
    words = [str(word) for word in command]
    is_program = (word in ("-m", "--module") or _SCRIPT.fullmatch(word) for word in words)
    start = next((index for index, found in enumerate(is_program) if index and found), None)
    # In `python -m torch.distributed.run`, the module is the launcher.
    if start and words[start + 1 : start + 2] in _LAUNCHER_MODULES:
        return _with_torchrun(words[start + 1 :])
    return shlex.join(["torchrun", *(words[start:] if start else ["SCRIPT"])])


def _name_for(command: Sequence[str]) -> str:
    scripts = filter(_SCRIPT.fullmatch, map(str, command))
    stem = PurePath(next(scripts, command[0])).stem.lower()
    return re.sub(r"^[^a-z]+", "", re.sub(r"[^a-z0-9]+", "-", stem))[:40].rstrip("-") or "job"
