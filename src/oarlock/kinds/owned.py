"""The objects that a job owns besides its pods: how long each lives, and how it is updated."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from oarlock.kube.resources import CONFIG_MAPS, PVCS, ROLES, SERVICES, Resource
from oarlock.model.job import Json
from oarlock.model.podspec import new_object

VOLCANO_QUEUE = "scheduling.volcano.sh/queue-name"


class Lifetime(Enum):
    # Deleted when the job is suspended, and when it ends.
    ACTIVE = auto()
    # Deleted when the job is suspended.
    UNSUSPENDED = auto()
    # The same, and also when `cleanPodPolicy` deletes the pod of its name.
    POD = auto()
    # Deleted only with the job, by the garbage collector.
    JOB = auto()


@dataclass(frozen=True, slots=True)
class OwnedType:
    """How a job treats its objects of one resource, those that another controller made too."""

    resource: Resource
    lifetime: Lifetime
    # The object is never updated, nor deleted when the manifest stops asking for it.
    immutable: bool = False
    # If the user has made one of that name already, that one is used as it is.
    reusable: bool = False
    # The fields of its spec that an update must not change. The rest of the spec is replaced.
    # With None, the update is merged into the spec, which keeps what the server filled in.
    kept_fields: tuple[str, ...] | None = None

    def new(
        self, name: str, labels: Mapping[str, str] | None = None, **body: object
    ) -> "OwnedObject":
        created = new_object(self.resource.api_version, self.resource.kind, name, **body)
        if labels is not None:
            created["metadata"]["labels"] = dict(labels)
        return OwnedObject(self, created)


class OwnedObject(NamedTuple):
    type: OwnedType
    body: Json
    # Of a Secret: the key that gets a new private ssh key, then those that get its public one.
    ssh_keys: tuple[str, ...] = ()
    # The object gets no owner, and so outlives the job. Its type must be reusable.
    retained: bool = False


CONFIG_MAP = OwnedType(CONFIG_MAPS, Lifetime.JOB)
CLAIM = OwnedType(PVCS, Lifetime.JOB, immutable=True, reusable=True)
# One headless Service that names all of a job's pods.
JOB_SERVICE = OwnedType(SERVICES, Lifetime.JOB)


def headless(selector: Mapping[str, str], *, before_ready: bool) -> Json:
    """The spec of a Service that only gives names, which may resolve `before_ready`."""
    return {"clusterIP": "None", "selector": selector, "publishNotReadyAddresses": before_ready}


def binding(role: str, subject: Json, kind: str = "Role") -> Json:
    """The fields of a RoleBinding, or of a ClusterRoleBinding."""
    return {"roleRef": {"apiGroup": ROLES.group, "kind": kind, "name": role}, "subjects": [subject]}


def pod_groups(scheduler: str) -> OwnedType:
    """Volcano's PodGroups, or for any other scheduler those of scheduler-plugins."""
    volcano = scheduler.lower() == "volcano"
    api = ("scheduling.volcano.sh", "v1beta1") if volcano else ("scheduling.x-k8s.io", "v1alpha1")
    resource = Resource(*api, "podgroups", "PodGroup")
    # A PodGroup stays in the queue that admitted it.
    return OwnedType(resource, Lifetime.ACTIVE, kept_fields=("queue",))


@dataclass(frozen=True, slots=True)
class Gang:
    """Pods that a scheduler places together or not at all."""

    name: str
    scheduler: str
    # Volcano's PodGroup, else that of scheduler-plugins.
    volcano: bool
    size: int
    # The roles that count towards `size`, and the minimum of each that has one.
    roles: tuple[str, ...]
    minimums: Mapping[str, int] = field(default_factory=dict)
    # The roles whose pods do not join it, since they run before or after it.
    outside: frozenset[str] = frozenset()
    network_topology: Json | None = None
    resources: Json | None = None
    # minResources are also given under the names that a ResourceQuota uses.
    quota_keys: bool = False
    queue: str | None = None
    priority_class: str | None = None
    timeout: int | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)

    @property
    def type(self) -> OwnedType:
        return pod_groups("volcano" if self.volcano else "scheduler-plugins")
