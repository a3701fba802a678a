"""A pod that is being built, and the labels and annotations that Oarlock puts on pods."""

from dataclasses import dataclass

from oarlock.kinds.kind import Workload
from oarlock.kinds.owned import Gang
from oarlock.model.cluster import ClusterConfig
from oarlock.model.job import Job, Json, Role
from oarlock.model.replica import Addresses, Replica

ATTEMPT_LABEL = "oarlock/attempt"
# Names the containers whose exit counts, since webhooks add others.
MAIN_CONTAINERS_ANNOTATION = "oarlock/decided-by"
# The replica counts that its variables were made for.
SHAPE_ANNOTATION = "oarlock/shape"
# On a pod with an agent: the digest of its template if it can restart in place, or else empty.
AGENT_ANNOTATION = "oarlock/agent-template"


@dataclass(frozen=True, slots=True)
class PodDraft:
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
        security: Json = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
        inherited = {**self.spec.get("securityContext", {}), **main.get("securityContext", {})}
        for key in ("runAsNonRoot", "runAsUser", "seccompProfile", "readOnlyRootFilesystem"):
            if key in inherited:
                security[key] = inherited[key]
        if security.get("runAsNonRoot"):
            security.setdefault("runAsUser", 65534)
        container = {
            "name": name,
            "image": image,
            "imagePullPolicy": "IfNotPresent",
            "command": ["sh", "-c", script],
            "resources": resources,
            "securityContext": security,
            "terminationMessagePolicy": "FallbackToLogsOnError",
        }
        self.spec.setdefault("volumes", [])  # It is about to mount one.
        self.spec.setdefault("initContainers", []).append(container)
        return container
