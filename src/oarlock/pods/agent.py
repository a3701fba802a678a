"""Makes the agent the first process of a pod's training container."""

import re

import orjson

from oarlock.agent import protocol
from oarlock.model.agent import template_digest
from oarlock.model.job import Job, Json, Role
from oarlock.model.podspec import (
    add_env,
    can_restart_in_place,
    grace_period,
    has_more_than_processes,
    is_probed_or_hooked,
    is_sidecar,
    mount,
)
from oarlock.model.results import setup_words
from .draft import AGENT_ANNOTATION, PodDraft
from .gate import GATE_ANNOTATION, PEERS_FILE
from .secrets import mask_secrets

FOLDER = "/oarlock/agent"
CA_FILE = "ca.crt"

_POD_FOLDER = "/oarlock/pod"
_SHARED_MEMORY = "/dev/shm"
# The kinds of volume that go with their pod.
_PASSING = {"emptyDir", "ephemeral", "configMap", "secret", "projected", "downwardAPI", "image"}
_PYTHON = re.compile(r"([\w./-]*/)?python[\d.]*")
# `$$` is an escaped dollar.
_ATTEMPT = re.compile(r"\$\$|\$\(OARLOCK_ATTEMPT\)")


def prepare_for_agent(pod: Json, job: Job, role: Role, attempt: int) -> Json:
    """What both runtimes do to a pod that gets an agent. Returns the agent's settings."""
    container = role.main_container(pod["spec"])
    settings = job.settings
    in_place = can_restart_in_place(role)
    if not settings.asks_for_agent:
        # On a cluster this job gets new pods, and a local run must predict what that renews.
        in_place = in_place and not has_more_than_processes(role.template["spec"])
    digest = template_digest(role.template, settings.preload) if in_place else ""
    pod["metadata"]["annotations"][AGENT_ANNOTATION] = digest
    if in_place:
        for field in container.keys() & {"command", "args"}:
            container[field] = list(map(_leave_attempt_open, container[field]))
        for entry in container.get("env", ()):
            if entry.get("value"):
                entry["value"] = _leave_attempt_open(entry["value"])
    timeout = settings.hang_timeout if isinstance(settings.hang_timeout, float) else float("inf")
    return {
        "attempt": attempt,
        "in_place": in_place,
        "grace": grace_period(pod["spec"]),
        "preload": settings.preload,
        "keep": {
            "asked": settings.keep,
            "job": job.uid,
            "volumes": _lasting(pod["spec"], container),
        },
        "secrets": mask_secrets(pod, role),
        # So that the stacks are there when a limit runs out.
        "look_after": min(settings.stall_after, timeout) / 2,
    }


def add_agent(draft: PodDraft) -> None:
    """On a cluster. The agent's files come from a ConfigMap, and it is the pod's gate too."""
    if not (delivery := draft.agent):
        return
    job, role, container = draft.job, draft.role, draft.main_container
    settings = prepare_for_agent(draft.pod, job, role, draft.attempt)
    written = role.main_container(role.template["spec"])
    own = {entry["name"] for entry in written.get("env", ())}
    settings |= {
        "operator": delivery.address,
        "ca": f"{FOLDER}/{CA_FILE}",
        "token": f"{_POD_FOLDER}/token",
        "variables": [entry["name"] for entry in container["env"] if entry["name"] not in own],
    }
    if _has_own_shared_memory(draft.spec, container):
        settings["scratch"] = _SHARED_MEMORY
    # A probe would kill an agent that waits.
    if job.gate_of(draft.replica) and not is_probed_or_hooked(container):
        settings["gate"] = f"{_POD_FOLDER}/peers"
        draft.annotations[GATE_ANNOTATION] = draft.peers or ""
    command, at = container["command"], setup_words(container["command"])
    # The command's own interpreter is sure to exist, and may not be on the PATH.
    python = command[at] if _PYTHON.fullmatch(command[at]) else "python3"
    command[at:at] = [python, "-I", "-S", f"{FOLDER}/start.py"]
    add_env(container, {protocol.CONFIG_VARIABLE: orjson.dumps(settings).decode()})
    fields = {"OARLOCK_POD_UID": "metadata.uid", "OARLOCK_POD_IP": "status.podIP"}
    add_env(container, {name: {"fieldRef": {"fieldPath": path}} for name, path in fields.items()})

    if not (draft.spec.get("serviceAccountName") or draft.spec.get("serviceAccount")):
        draft.spec["serviceAccountName"] = "default"  # A token needs one, also with no admission.
    items = [{"key": config_map_key(path), "path": path} for path in delivery.paths]
    files = {"name": delivery.config_map, "items": items}
    token = {"audience": protocol.AUDIENCE, "path": "token"}
    sources = [{"serviceAccountToken": token}, PEERS_FILE]
    for path, volume in (
        (FOLDER, {"name": "oarlock-agent", "configMap": files}),
        (_POD_FOLDER, {"name": "oarlock-pod", "projected": {"sources": sources}}),
    ):
        mount(draft.spec, volume, [container], path)


def _lasting(spec: Json, container: Json) -> dict[str, bool]:
    """For each of the container's mounts, whether what is written there outlives the pod."""
    volumes = spec.get("volumes", ())
    lasting = {each["name"] for each in volumes if len(each) > 1 and not each.keys() & _PASSING}
    return {m["mountPath"]: m["name"] in lasting for m in container.get("volumeMounts", ())}


def config_map_key(path: str) -> str:
    return path.replace("/", ".")


def _has_own_shared_memory(spec: Json, container: Json) -> bool:
    """Whether all that is added to its /dev/shm is the container's own doing."""
    others = [*filter(is_sidecar, spec.get("initContainers", ())), *spec["containers"]]
    others.remove(container)
    mounts = container.get("volumeMounts", ())
    name = next((m["name"] for m in mounts if m["mountPath"].rstrip("/") == _SHARED_MEMORY), None)
    if name is None:
        return not (others or spec.get("hostIPC"))
    is_shared = any(m["name"] == name for other in others for m in other.get("volumeMounts", ()))
    return not is_shared and any(v["name"] == name and "emptyDir" in v for v in spec["volumes"])


def _leave_attempt_open(text: str) -> str:
    return _ATTEMPT.sub(lambda ref: "$$" if ref[0] == "$$" else protocol.ATTEMPT_PLACEHOLDER, text)
