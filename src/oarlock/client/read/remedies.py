"""Chooses among the remedies that the table of causes has for a cause."""

from oarlock.client.read.status import job_model
from oarlock.client.source.job_secrets import INIT_CONTAINER
from oarlock.model.cause import Cause
from oarlock.model.job import FROM_FLAGS, Json

QUEUED = (
    "Kueue starts the job when its queue has room. `kubectl describe workloads{n}` says what it"
    " lacks. Do not resume the job yourself."
)


def remedy(
    cause: Cause, job: Json, job_arg: str, namespace: str | None = None, container: str = ""
) -> str:
    """With no namespace, the job is a local run. `container` is the one that the cause is about."""
    about = cause.about
    if about.setup and _is_about_setup(job, container):
        text = about.setup
    elif about.flags and FROM_FLAGS in (job["metadata"].get("labels") or {}):
        text = about.flags
    else:
        text = about.remedy if namespace else about.local or about.remedy
    return text.format(job=job_arg, n=f" -n {namespace}" if namespace else "")


def _is_about_setup(job: Json, container: str) -> bool:
    """Where the container is not known, the job must have no other init container."""
    if container or not (model := job_model(job)):
        return container == INIT_CONTAINER
    specs = (role.template["spec"] for role in model.roles.values())
    names = {init["name"] for spec in specs for init in spec.get("initContainers", ())}
    return names == {INIT_CONTAINER}
