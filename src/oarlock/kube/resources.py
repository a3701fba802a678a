"""Resource types and their URL paths."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from urllib.parse import quote

from .errors import Invalid

Json = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Resource:
    group: str
    version: str
    plural: str
    kind: str
    namespaced: bool = True

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    def path(
        self, namespace: str | None = None, name: str | None = None, subresource: str | None = None
    ) -> str:
        """The path of an object, or without `name` of a collection, by default cluster-wide."""
        path = discovery_path(self.api_version)
        if namespace and self.namespaced:
            path += f"/namespaces/{_segment(namespace)}"
        path += f"/{_segment(self.plural)}"
        if name is not None:
            path += f"/{_segment(name)}"
        if subresource is not None:
            path += f"/{_segment(subresource)}"
        return path


def discovery_path(api_version: str) -> str:
    group, _, version = api_version.rpartition("/")
    return f"/apis/{_segment(group)}/{_segment(version)}" if group else f"/api/{_segment(version)}"


@lru_cache(maxsize=256)
def _segment(text: str) -> str:
    # These survive escaping, and would turn a request for one object into one for its collection.
    if text in ("", ".", ".."):
        raise Invalid(400, "BadRequest", f"{text!r} is not a valid Kubernetes name")
    return quote(text, safe="")


def _built_in(api_version: str, kind: str, *, namespaced: bool = True) -> Resource:
    group, _, version = api_version.rpartition("/")
    plural = re.sub("y$", "ie", kind.lower()) + ("es" if kind.endswith("s") else "s")
    BUILT_IN[api_version, kind] = Resource(group, version, plural, kind, namespaced)
    return BUILT_IN[api_version, kind]


# Every resource below, by apiVersion and kind.
BUILT_IN: dict[tuple[str, str], Resource] = {}

PODS = _built_in("v1", "Pod")
SERVICES = _built_in("v1", "Service")
CONFIG_MAPS = _built_in("v1", "ConfigMap")
SECRETS = _built_in("v1", "Secret")
SERVICE_ACCOUNTS = _built_in("v1", "ServiceAccount")
PVCS = _built_in("v1", "PersistentVolumeClaim")
EVENTS = _built_in("v1", "Event")
NODES = _built_in("v1", "Node", namespaced=False)
NAMESPACES = _built_in("v1", "Namespace", namespaced=False)
BATCH_JOBS = Resource("batch", "v1", "jobs", "Job")
STORAGE_CLASSES = _built_in("storage.k8s.io/v1", "StorageClass", namespaced=False)
ROLES = _built_in("rbac.authorization.k8s.io/v1", "Role")
ROLE_BINDINGS = _built_in("rbac.authorization.k8s.io/v1", "RoleBinding")
NETWORK_POLICIES = _built_in("networking.k8s.io/v1", "NetworkPolicy")
AUTOSCALERS = _built_in("autoscaling/v2", "HorizontalPodAutoscaler")
PRIORITY_CLASSES = _built_in("scheduling.k8s.io/v1", "PriorityClass", namespaced=False)
LEASES = _built_in("coordination.k8s.io/v1", "Lease")
CRDS = _built_in("apiextensions.k8s.io/v1", "CustomResourceDefinition", namespaced=False)
ACCESS_REVIEWS = _built_in("authorization.k8s.io/v1", "SubjectAccessReview", namespaced=False)
SELF_REVIEWS = _built_in("authorization.k8s.io/v1", "SelfSubjectAccessReview", namespaced=False)
