"""A pod that is being built, and the labels and annotations that Oarlock puts on pods."""

from typing import NamedTuple

from oarlock.kinds.kind import Workload
from oarlock.kinds.owned import Gang
from oarlock.model.cluster import OWN_IMAGE, AgentDelivery, ClusterConfig
from oarlock.model.job import Job, Json, Role
from oarlock.model.podspec import accelerators
from oarlock.model.quantity import parse_quantity
from oarlock.model.replica import Addresses, Replica

ATTEMPT_LABEL = "oarlock/attempt"
# Names the containers whose exit counts, since webhooks add others.
MAIN_CONTAINERS_ANNOTATION = "oarlock/decided-by"
# The replica counts that its variables were made for.
SHAPE_ANNOTATION = "oarlock/shape"
# On a pod with an agent: the digest of its template if it can restart in place, or else empty.
AGENT_ANNOTATION = "oarlock/agent-template"
# On a pod with an agent and secrets. What it prints is read only through its agent.
MASKED_ANNOTATION = "oarlock/masked"

_INHERITED = ("runAsNonRoot", "runAsUser", "runAsGroup", "seccompProfile", "readOnlyRootFilesystem")


class PodDraft(NamedTuple):
    """Each step of `build.STEPS` changes the first three in place, and may read the rest."""

    spec: Json
    labels: dict[str, str]
    annotations: dict[str, str]
    # The whole pod, which holds those three.
    pod: Json
    replica: Replica
    attempt: int
    # What opens its gate, if the gate is open from the start.
    peers: str | None
    # The nodes that it should prefer not to run on.
    avoid: tuple[str, ...]
    agent: AgentDelivery | None
    workload: Workload
    config: ClusterConfig
    addresses: Addresses
    gang: Gang | None

    @property
    def job(self) -> Job:
        return self.workload.job

    @property
    def role(self) -> Role:
        return self.job.roles[self.replica.role]

    @property
    def main_container(self) -> Json:
        return self.role.main_container(self.spec)

    def add_init_container(self, name: str, image: str, script: str) -> Json:
        """Add a container that is admitted wherever the main one is, at no cost to any quota.

        Init containers run alone, so one with the main container's own CPU and memory adds
        nothing to the pod's requests, and keeps its quality-of-service class.
        """
        main = self.main_container
        resources = {
            bound: {key: amount for key, amount in amounts.items() if key in ("cpu", "memory")}
            for bound, amounts in main.get("resources", {}).items()
            if bound in ("requests", "limits")
        }
        _leave_cores_unpinned(resources, main)
        security: Json = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
        inherited = {**self.spec.get("securityContext", {}), **main.get("securityContext", {})}
        security |= {key: inherited[key] for key in _INHERITED if key in inherited}
        user = self.config.unprivileged_user
        if security.get("runAsNonRoot") and user is not None and image != OWN_IMAGE:
            security.setdefault("runAsUser", user)
        container = {
            "name": name,
            "image": main["image"] if image == OWN_IMAGE else image,
            "imagePullPolicy": "IfNotPresent",
            "command": ["sh", "-c", script],
            "resources": resources,
            "securityContext": security,
            "terminationMessagePolicy": "FallbackToLogsOnError",
        }
        self.spec.setdefault("volumes", [])  # The caller mounts one.
        self.spec.setdefault("initContainers", []).append(container)
        return container


def _leave_cores_unpinned(resources: Json, main: Json) -> None:
    """Ask for a little less than whole cores, if the main container has devices.

    The kubelet pins whole cores for an init container, and hands them on to the main one. Chosen
    with no device in view, they may be on another NUMA node, and the topology manager then rejects
    the pod.
    """
    limit = resources.get("limits", {}).get("cpu")
    if limit is None or accelerators(main) == 0:
        return
    cores = parse_quantity(limit)
    requested = parse_quantity(resources.get("requests", {}).get("cpu", limit))
    if cores >= 1 and cores == requested == int(cores):
        for amounts in resources.values():
            amounts["cpu"] = f"{int(cores) * 1000 - 1}m"
