"""From a pod's JSON to the few facts that the lifecycle reads. Both runtimes come through here."""

import re
from dataclasses import replace
from sys import intern

from oarlock.diagnosis.failures import read_failure
from oarlock.kinds.kind import Kind
from oarlock.model.cause import Cause, Obstacle
from oarlock.model.failure import Failure
from oarlock.model.job import Json
from oarlock.model.observation import Exit, Pod, Stage
from oarlock.model.podspec import every_container, is_sidecar, pod_requests
from oarlock.model.quantity import format_quantity
from oarlock.model.replica import Replica
from oarlock.model.results import split_message
from oarlock.model.text import last_lines, one_line, parse_time
from . import draft
from .gate import GATE_ANNOTATION, GATE_CONTAINERS, pinned_addresses

# Patched onto a live pod, this ends its containers and keeps their logs.
STOP = {"activeDeadlineSeconds": 1}

_PHASES = {"Running": Stage.RUNNING, "Succeeded": Stage.SUCCEEDED, "Failed": Stage.FAILED}
# The reasons for which a kubelet fails a pod, by the cause that each stands for.
_BY_THE_NODE = {
    Cause.EVICTED: re.compile(r"Evicted|Preempting"),
    Cause.NODE_RESTARTED: re.compile(r"Terminated|NodeLost|(Node)?Shutdown"),
    Cause.NODE_REJECTED: re.compile(
        r"OutOf\S+|\w*(Admission|Affinity|Alignment)(Error)?|NodePorts"
    ),
}
# Given to a container that the runtime has lost, as it loses all in a reboot.
_LOST_CONTAINER = ("Unknown", "ContainerStatusUnknown")
_ORDINARY_WAITS = {None, "ContainerCreating", "PodInitializing", "CrashLoopBackOff"}
# A kubelet writes a status for a new pod well within this, unless its node has just died.
_FIRST_STATUS_TIME = 60.0
_PULL_ERRORS = {"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"}
_PULL_ERRORS |= {"ImageInspectError", "RegistryUnavailable", "SignatureValidationFailed"}
_START_ERRORS = {"CreateContainerConfigError", "CreateContainerError", "RunContainerError"}


def observe(kind: Kind, pod: Json) -> Pod:
    metadata, spec, status = pod["metadata"], pod["spec"], pod.get("status") or {}
    annotations = metadata.get("annotations") or {}
    named = annotations.get(draft.MAIN_CONTAINERS_ANNOTATION)
    main_containers = named.split(",") if named else kind.main_containers(spec)
    ignored = {init["name"] for init in spec.get("initContainers", ()) if is_sidecar(init)}
    if spec.get("restartPolicy") != "Never":
        ignored.update(GATE_CONTAINERS)  # One that times out is run again, and so waits on.
    every_init = status.get("initContainerStatuses", ())
    inits = [init for init in every_init if init["name"] not in ignored]
    regular = status.get("containerStatuses", ())
    mains = [main for main in regular if main["name"] in main_containers]
    if not named:
        # Another controller made it, and would let it run for as long as any of these does.
        mains = [main for main in mains if _runs(main)] or mains
    stage, end = _progress(spec, status, inits, mains)
    held = annotations.get(GATE_ANNOTATION) == ""
    template = annotations.get(draft.AGENT_ANNOTATION)
    if held and template is not None and stage is Stage.RUNNING:
        stage = Stage.PENDING  # Only its agent runs.
    if not named and stage is Stage.SUCCEEDED and any(map(_runs, regular)):
        stage, end = Stage.RUNNING, None

    deletion_deadline = parse_time(metadata.get("deletionTimestamp"))
    grace = metadata.get("deletionGracePeriodSeconds", 0)
    # A deleted pod ended because it was told to, unless it is known to have ended before. The
    # kubelet's own deletion, with no grace period, overwrites the time of the request.
    done_before = grace and end and deletion_deadline and (end.at or 0) < deletion_deadline - grace
    if stage is Stage.SUCCEEDED and deletion_deadline and not done_before:
        stage = Stage.FAILED
    is_over = status.get("phase") in ("Succeeded", "Failed")
    alive = not is_over and not _has_run_out(spec, status)
    is_going = deletion_deadline or not alive or stage is Stage.FAILED
    cause, disruption = _disruption(status, end) if is_going else (Cause.EVICTED, None)
    # Another controller's pod has no sidecars: it runs for as long as any container does.
    sidecars = [other for other in regular if named and other["name"] not in main_containers]
    at_gate = any(_runs(init) for init in every_init if init["name"] in GATE_CONTAINERS)
    label = (metadata.get("labels") or {}).get(draft.ATTEMPT_LABEL, "")
    attempt = int(label) if label.isdecimal() else 0
    restarts = sum(map(_restarts, (*inits, *mains, *sidecars)))
    # A restart that the kubelet has yet to make is as good as made.
    restarts += stage is Stage.PENDING and end is not None and end.reason not in _LOST_CONTAINER
    return Pod(
        name=metadata["name"],
        uid=metadata["uid"],
        replica=kind.replica_of(pod) or Replica("unknown", 0),
        attempt=attempt,
        stage=stage,
        created_at=parse_time(metadata.get("creationTimestamp")) or 0.0,
        node=intern(spec["nodeName"]) if spec.get("nodeName") else None,
        address=status.get("podIP"),
        priority=spec.get("priority", 0),
        alive=alive,
        finalizers=tuple(metadata.get("finalizers", ())) if deletion_deadline else (),
        ready=all(main.get("ready", True) for main in mains),
        shape=intern(annotations.get(draft.SHAPE_ANNOTATION, "")),
        foreign=not (label or named),
        held=held,
        ignores_release=bool(annotations.get(GATE_ANNOTATION)) and at_gate,
        stopped=STOP.items() <= spec.items(),
        deletion_deadline=deletion_deadline,
        force_deleted=deletion_deadline is not None and grace == 0,
        disruption=disruption,
        disruption_cause=cause,
        exit=end,
        container_restarts=restarts,
        obstacle=_obstacle(spec, status, inits, end) if stage is Stage.PENDING else None,
        last_crash=_last_crash(spec, mains) if restarts else None,
        settled=is_over,
        sidecars=tuple(other["name"] for other in sidecars if _runs(other)),
        # Once all has ended, the phase is awaited: it may say that an eviction stopped the sidecar.
        failed_sidecar=_failed_sidecar(spec, sidecars, is_over) if alive or is_over else None,
        # A restart in place gives new addresses, and leaves the annotation as it was.
        pinned=pinned_addresses("" if template else annotations.get(GATE_ANNOTATION, "")),
        has_agent=template is not None,
        masked=draft.MASKED_ANNOTATION in annotations,
        template=intern(template) if template else None,
        unreachable_at=_unreachable_at(spec, status) if alive else None,
        toleration=_toleration(spec),
    )


def _has_run_out(spec: Json, status: Json) -> bool:
    """Every container has ended for good. The kubelet takes a second longer to change the phase."""
    statuses, containers = _every_status(status), every_container(spec)
    return (
        spec.get("restartPolicy") == "Never"
        and len(statuses) == len(containers)
        and all("terminated" in container.get("state", ()) for container in statuses)
        and not any("restartPolicy" in container for container in containers)
    )


def _progress(
    spec: Json, status: Json, inits: list[Json], mains: list[Json]
) -> tuple[Stage, Exit | None]:
    """Where the replica is, and how it last ended.

    A pod's phase is too coarse and too late for this. It stays Running while a sidecar outlives
    the trainer, and Pending until the last sidecar has started. So the containers are read first:

    1. A pod that passed its storage limit has failed, whatever its exit codes. So has one with a
       failed init or main container, unless the kubelet will restart that.
    2. If every main container has exited 0 it has succeeded, unless the kubelet will restart it
       or the pod's deadline is what ended it.
    3. A pod that failed with no exit code was rejected or lost by its node.
    4. Otherwise it runs if its main containers do.
    """
    by_phase = _PHASES.get(status.get("phase", ""), Stage.PENDING)
    over = by_phase in (Stage.SUCCEEDED, Stage.FAILED)
    policy = spec.get("restartPolicy", "Always")
    ends = [end for main in mains if (end := _exit(spec, main, over))]
    init_ends = {init["name"]: _exit(spec, init, over) for init in inits}
    named = [replace(end, init_container=name) for name, end in init_ends.items() if end]
    crash = next((end for end in (*named, *ends) if end.code != 0), None)
    last = max(ends, key=lambda end: end.at or 0, default=None)

    if over and _passed_storage_limit(status):
        end = crash or last or Exit(None)
        return Stage.FAILED, replace(end, pod_message=one_line(status["message"]))
    if crash and by_phase is not Stage.SUCCEEDED:
        if status.get("reason") == "DeadlineExceeded":
            crash = replace(crash, reason="DeadlineExceeded")
        return Stage.FAILED if over or policy == "Never" else Stage.PENDING, crash
    if by_phase is Stage.SUCCEEDED or (mains and len(ends) == len(mains)):
        if status.get("reason") == "DeadlineExceeded" and len(spec["containers"]) == len(mains):
            return Stage.FAILED, last and replace(last, reason="DeadlineExceeded")
        return Stage.SUCCEEDED if over or policy != "Always" else Stage.PENDING, last
    if by_phase is Stage.FAILED:
        said = one_line(status.get("message", ""))
        reason = one_line(status.get("reason", ""))
        return Stage.FAILED, Exit(None, reason=reason, log=said, failure=Failure(error=said))
    if any("waiting" in main.get("state", ()) for main in mains):
        return Stage.PENDING, None
    return Stage.RUNNING if mains else by_phase, None


def _exit(spec: Json, container_status: Json, pod_is_over: bool) -> Exit | None:
    """How a container that is not running last ended."""
    state = container_status.get("state", {})
    last_state = container_status.get("lastState", {}) if "waiting" in state else state
    ended = last_state.get("terminated")
    if not ended:
        return None
    container = _container(spec, container_status["name"])
    if container.get("restartPolicyRules") and not pod_is_over:
        return None
    if ended["exitCode"] == 0:
        return Exit(0, parse_time(ended.get("finishedAt")))
    log = last_lines(split_message(ended.get("message", ""))[0])
    limit = container.get("resources", {}).get("limits", {}).get("memory")
    return Exit(
        code=ended["exitCode"],
        at=parse_time(ended.get("finishedAt")),
        reason=one_line(ended.get("reason", "")),
        log=log,
        failure=read_failure(log, ended["exitCode"]),
        memory_limit=limit and str(limit),
    )


def _restarts(container_status: Json) -> int:
    """The restart after a reboot is not the program's doing."""
    last = container_status.get("lastState", {}).get("terminated", {})
    rebooted = last.get("reason") in _LOST_CONTAINER and "waiting" not in container_status["state"]
    return max(int(container_status.get("restartCount", 0)) - rebooted, 0)


def _last_crash(spec: Json, mains: list[Json]) -> Exit | None:
    for main in mains:
        end = _exit(spec, main, False) or _exit(spec, main | {"state": {"waiting": {}}}, False)
        if end and end.code != 0 and end.reason not in _LOST_CONTAINER:
            return end
    return None


def _failed_sidecar(spec: Json, sidecars: list[Json], pod_is_over: bool) -> Exit | None:
    if not sidecars or spec.get("restartPolicy") != "Never" or STOP.items() <= spec.items():
        return None
    for sidecar in sidecars:
        end = _exit(spec, sidecar, pod_is_over)
        if end and end.code != 0 and "restartPolicy" not in _container(spec, sidecar["name"]):
            return replace(end, sidecar=sidecar["name"])
    return None


def _container(spec: Json, name: str) -> Json:
    return next((found for found in every_container(spec) if found["name"] == name), {})


def _passed_storage_limit(status: Json) -> bool:
    """Such an eviction is the pod's own doing, and would happen again."""
    return status.get("reason") == "Evicted" and is_about_storage(status.get("message", ""))


def is_about_storage(eviction: str) -> bool:
    return "exceed" in eviction


def _disruption(status: Json, end: Exit | None) -> tuple[Cause, str | None]:
    """How the cluster, and not the program, ended the pod, if it did."""
    reason = status.get("reason", "")
    target = _condition(status, "DisruptionTarget")
    cause = next((cause for cause, known in _BY_THE_NODE.items() if known.fullmatch(reason)), None)
    if target.get("status") == "True":
        said = target.get("message") or target.get("reason") or "no reason given"
        return cause or Cause.EVICTED, one_line(said)
    if cause and not _passed_storage_limit(status):
        return cause, one_line(status.get("message") or reason)
    if end and end.reason in _LOST_CONTAINER and not end.pod_message:
        return Cause.NODE_RESTARTED, "the container runtime no longer had its container"
    return Cause.EVICTED, None


def _unreachable_at(spec: Json, status: Json) -> float | None:
    """A kubelet changes Ready and ContainersReady together. The node controller changes Ready."""
    ready, scheduled = _condition(status, "Ready"), _condition(status, "PodScheduled")
    if ready.get("status") == "False" and not spec.get("readinessGates"):
        containers_ready = _condition(status, "ContainersReady").get("status") == "True"
        return parse_time(ready.get("lastTransitionTime")) if containers_ready else None
    if not ready and not _every_status(status) and scheduled.get("status") == "True":
        at = parse_time(scheduled.get("lastTransitionTime"))
        return at and at + _FIRST_STATUS_TIME
    return None


def _toleration(spec: Json) -> float | None:
    for toleration in spec.get("tolerations", ()):
        if toleration.get("key") in (None, "node.kubernetes.io/unreachable"):
            seconds: float | None = toleration.get("tolerationSeconds")
            return seconds
    return 0.0


def _obstacle(spec: Json, status: Json, inits: list[Json], end: Exit | None) -> Obstacle | None:
    scheduled = _condition(status, "PodScheduled")
    if scheduled.get("status") == "False":
        return _unscheduled(spec, scheduled)
    if not spec.get("nodeName"):
        scheduler = spec.get("schedulerName", "a scheduler")
        return Obstacle(Cause.STARTING, f"not placed yet by {scheduler}")
    for container in _every_status(status):
        waiting = container.get("state", {}).get("waiting", {})
        message = waiting.get("message", "")
        if waiting.get("reason") in _PULL_ERRORS:
            # The kubelet alternates between the error and its back-off; both end the same way.
            error = one_line(": ".join(message.split(": ")[-2:]), 160)
            detail = f"image {container['image']} cannot be pulled ({error})"
            return Obstacle(Cause.IMAGE_PULL, detail)
        if (reason := waiting.get("reason")) not in _ORDINARY_WAITS:
            missing = "not found" in message or "couldn't find" in message
            said = message if reason in _START_ERRORS else f"{reason}: {message}"
            return Obstacle(Cause.MISSING_OBJECT if missing else Cause.REFUSED, one_line(said))
    if end and end.reason in _LOST_CONTAINER:
        detail = "its container was lost in a reboot, and is restarting"
        return Obstacle(Cause.NODE_RESTARTED, detail)
    if not _every_status(status) and "startTime" not in status:
        return Obstacle(Cause.STARTING, "its node's kubelet has not reported on it yet")
    for init in inits:
        if _runs(init) and init["name"] not in GATE_CONTAINERS:
            return Obstacle(Cause.INIT_RUNNING, f"init container {init['name']} is still running")
    return None


def _unscheduled(spec: Json, condition: Json) -> Obstacle:
    if gates := spec.get("schedulingGates"):
        names = ", ".join(gate["name"] for gate in gates)
        return Obstacle(Cause.UNSCHEDULABLE, f"held by the scheduling gate {names}")
    message = re.split(r" (?:no new claims|preemption:)", condition.get("message", ""))[0]
    message = one_line(message).rstrip(".,")
    if "persistentvolumeclaim" in message.lower():
        return Obstacle(Cause.MISSING_OBJECT, message.partition("available: ")[2] or message)
    requests = pod_requests(spec)
    short = sorted({name.rstrip(".") for name in re.findall(r"Insufficient ([^\s,]+)", message)})
    amounts = [f"{format_quantity(requests[name])} {name}" for name in short if name in requests]
    lack = f"no node has room for {' and '.join(amounts)}" if amounts else "no node fits"
    return Obstacle(Cause.UNSCHEDULABLE, f"unschedulable, {lack} ({message})", frozenset(short))


def _every_status(status: Json) -> list[Json]:
    return [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]


def _runs(container_status: Json) -> bool:
    return "running" in container_status.get("state", ())


def _condition(status: Json, name: str) -> Json:
    return next((found for found in status.get("conditions", ()) if found["type"] == name), {})
