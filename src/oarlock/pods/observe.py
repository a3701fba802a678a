"""From a pod's JSON to the few facts that the lifecycle reads. Both runtimes come through here."""

import re
from dataclasses import replace
from sys import intern

from oarlock.kinds.kind import Kind
from oarlock.model.cause import Cause, Obstacle
from oarlock.model.job import Json
from oarlock.model.observation import Exit, Pod, Stage
from oarlock.model.podspec import every_container, is_sidecar, pod_requests
from oarlock.model.quantity import format_quantity
from oarlock.model.replica import Replica
from oarlock.model.text import one_line, parse_time, printable
from oarlock.pods.draft import ATTEMPT_LABEL, MAIN_CONTAINERS_ANNOTATION, SHAPE_ANNOTATION
from oarlock.pods.gate import GATE_ANNOTATION, GATE_CONTAINERS

# Patched onto a live pod, this ends its containers and keeps their logs.
STOP = {"activeDeadlineSeconds": 1}
KEPT_LOG_LINES = 20

_PHASES = {"Running": Stage.RUNNING, "Succeeded": Stage.SUCCEEDED, "Failed": Stage.FAILED}
_BY_THE_NODE = re.compile(r"Evicted|Preempting|Terminated|NodeLost|(Node)?Shutdown|OutOf\S+")
_PULL_ERRORS = {"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"}
_START_ERRORS = {"CreateContainerConfigError", "CreateContainerError", "RunContainerError"}


def observe(kind: Kind, pod: Json) -> Pod:
    metadata, spec, status = pod["metadata"], pod["spec"], pod.get("status") or {}
    annotations = metadata.get("annotations") or {}
    named = annotations.get(MAIN_CONTAINERS_ANNOTATION)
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
        mains = [main for main in mains if "running" in main.get("state", ())] or mains
    stage, end = _progress(spec, status, inits, mains)

    deletion_deadline = parse_time(metadata.get("deletionTimestamp"))
    grace = metadata.get("deletionGracePeriodSeconds", 0)
    ended_on_deletion = deletion_deadline and end and (end.at or 0) >= deletion_deadline - grace
    if stage is Stage.SUCCEEDED and ended_on_deletion:
        stage = Stage.FAILED  # It left because it was told to, not because it was done.
    alive = status.get("phase") not in ("Succeeded", "Failed") and not _has_run_out(spec, status)
    is_going = deletion_deadline or not alive or stage is Stage.FAILED
    attempt = (metadata.get("labels") or {}).get(ATTEMPT_LABEL, "")
    restarts = sum(container.get("restartCount", 0) for container in (*inits, *mains))
    return Pod(
        name=metadata["name"],
        uid=metadata["uid"],
        replica=kind.replica_of(pod) or Replica("unknown", 0),
        attempt=int(attempt) if attempt.isdecimal() else 0,
        stage=stage,
        created_at=parse_time(metadata.get("creationTimestamp")) or 0.0,
        node=intern(spec["nodeName"]) if spec.get("nodeName") else None,
        address=status.get("podIP"),
        alive=alive,
        ready=all(main.get("ready", True) for main in mains),
        shape=intern(annotations.get(SHAPE_ANNOTATION, "")),
        held=annotations.get(GATE_ANNOTATION) == "",
        ignores_release=bool(annotations.get(GATE_ANNOTATION))
        and any(map(_is_running_gate, every_init)),
        stopped=STOP.items() <= spec.items(),
        deletion_deadline=deletion_deadline,
        force_deleted=deletion_deadline is not None and grace == 0,
        disruption=_disruption(status) if is_going else None,
        exit=end,
        # A restart that the kubelet has yet to make is as good as made.
        container_restarts=restarts + (stage is Stage.PENDING and end is not None),
        obstacle=_obstacle(spec, status, inits) if stage is Stage.PENDING else None,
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

    1. A failed init or main container fails the replica, unless the kubelet will restart it.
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
        return Stage.FAILED, Exit(None, reason=one_line(status.get("reason", "")), log=said)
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
    containers = every_container(spec)
    container: Json = next((c for c in containers if c["name"] == container_status["name"]), {})
    if container.get("restartPolicyRules") and not pod_is_over:
        return None
    if ended["exitCode"] == 0:
        return Exit(0, parse_time(ended.get("finishedAt")))
    # A progress bar rewrites its line; only the last state of each counts.
    lines = [line.rstrip().rpartition("\r")[2] for line in ended.get("message", "").split("\n")]
    limit = container.get("resources", {}).get("limits", {}).get("memory")
    return Exit(
        code=ended["exitCode"],
        at=parse_time(ended.get("finishedAt")),
        reason=one_line(ended.get("reason", "")),
        log=printable("\n".join([line for line in lines if line][-KEPT_LOG_LINES:])),
        memory_limit=limit and str(limit),
    )


def _disruption(status: Json) -> str | None:
    target = _condition(status, "DisruptionTarget")
    if target.get("status") == "True":
        return one_line(target.get("message") or target.get("reason") or "no reason given")
    message = status.get("message", "")
    # A pod that is evicted for passing its own storage limit would do so again.
    if _BY_THE_NODE.fullmatch(status.get("reason", "")) and "exceed" not in message:
        return one_line(message or status["reason"])
    return None


def _obstacle(spec: Json, status: Json, inits: list[Json]) -> Obstacle | None:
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
        if waiting.get("reason") in _START_ERRORS:
            missing = "not found" in message or "couldn't find" in message
            return Obstacle(Cause.MISSING_OBJECT if missing else Cause.REFUSED, one_line(message))
    for init in inits:
        if "running" in init.get("state", {}) and init["name"] not in GATE_CONTAINERS:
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
    return Obstacle(Cause.UNSCHEDULABLE, f"unschedulable, {lack} ({message})")


def _every_status(status: Json) -> list[Json]:
    return [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]


def _is_running_gate(init_status: Json) -> bool:
    return init_status["name"] in GATE_CONTAINERS and "running" in init_status.get("state", {})


def _condition(status: Json, name: str) -> Json:
    return next((found for found in status.get("conditions", ()) if found["type"] == name), {})
