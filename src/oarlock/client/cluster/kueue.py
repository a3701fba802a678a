"""A job under Kueue, whose Workload says why it waits and decides whether it may run."""

from oarlock.client.errors import Error
from oarlock.client.read.status import job_kind
from oarlock.kube.api import Api
from oarlock.kube.errors import Forbidden
from oarlock.kube.resources import Resource
from oarlock.model.job import Json
from oarlock.model.text import one_line

WORKLOADS = tuple(
    Resource("kueue.x-k8s.io", version, "workloads", "Workload")
    for version in ("v1beta2", "v1beta1")
)


async def set_active(api: Api, job: Json, active: bool) -> bool:
    """Suspend or resume through the job's Workload. Returns whether it has one.

    Kueue owns the job's own `suspend` and would undo a change to it at once. It evicts a Workload
    that is not active, and queues it again when it is.
    """
    try:
        if not (found := await _workload(api, job)):
            return False
        resource, workload = found
        metadata = workload["metadata"]
        patch = {"spec": {"active": active}}
        await api.patch(resource, metadata["namespace"], metadata["name"], patch)
    except Forbidden as denial:
        raise Error(
            "Kueue decides when this job runs, so its Workload must be changed. Ask for the RBAC"
            f" permissions to list and patch workloads.kueue.x-k8s.io ({denial})"
        ) from None
    return True


async def explain_wait(api: Api, job: Json) -> tuple[str, bool] | None:
    """Why Kueue holds a suspended job, and whether it will start it again by itself."""
    try:
        found = await _workload(api, job)
    except Forbidden:
        return None
    if not found:
        return None
    workload = found[1]
    conditions = {c["type"]: c for c in (workload.get("status") or {}).get("conditions") or ()}
    evicted, reserved = conditions.get("Evicted", {}), conditions.get("QuotaReserved", {})
    # Deactivated is the user's own `oarlock suspend`.
    by_kueue = evicted.get("status") == "True" and evicted["reason"] != "Deactivated"
    if workload["spec"].get("active") is False:
        why = f" {_sentence(evicted)}" if by_kueue else ""
        return f"The job is suspended, and Kueue holds it until it is resumed.{why}", False
    said = [f"The job is queued in {workload['spec'].get('queueName')}."]
    if by_kueue:
        verb = "preempted" if evicted["reason"] == "Preempted" else "evicted"
        said.append(f"Kueue {verb} it, which cost no retry: {_sentence(evicted)}")
    if reserved.get("status") == "False":
        said.append(f"It has no quota yet: {_sentence(reserved)}")
    checks = (workload.get("status") or {}).get("admissionChecks") or ()
    if waiting := [check["name"] for check in checks if check["state"] != "Ready"]:
        said.append(f"It waits for the admission check {', '.join(waiting)}.")
    return " ".join(said), True


async def _workload(api: Api, job: Json) -> tuple[Resource, Json] | None:
    if job_kind(job).queue(job) is None:
        return None
    metadata = job["metadata"]
    for resource in WORKLOADS:
        if await api.serves(resource):
            labels = f"{resource.group}/job-uid={metadata['uid']}"
            found = await api.list(resource, metadata["namespace"], labels=labels)
            newest = max(found, key=lambda one: one["metadata"]["creationTimestamp"], default=None)
            return (resource, newest) if newest else None
    return None


def _sentence(condition: Json) -> str:
    return one_line(condition["message"], 400).rstrip(".") + "."
