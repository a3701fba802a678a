"""The least that the operator must be allowed: installed as RBAC, and checked at start."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from oarlock.kinds.kind import Kind
from oarlock.kube import resources
from oarlock.kube.resources import Resource
from oarlock.model.cluster import ClusterConfig
from oarlock.pods.gang import PLUGINS_API, VOLCANO_API

READ = ("get", "list", "watch")
MANAGE = (*READ, "create", "update", "delete")


@dataclass(frozen=True, slots=True)
class Permission:
    resource: Resource
    verbs: tuple[str, ...]
    subresource: str | None = None
    # Without it the operator works, and explains less.
    optional: bool = False

    @property
    def name(self) -> str:
        return "/".join(filter(None, [self.resource.plural, self.subresource]))


LEASE_PERMISSION = Permission(resources.LEASES, ("get", "create", "update"))


def job_resource(kind: Kind) -> Resource:
    return Resource(kind.group, kind.version, kind.plural, kind.name)


def owned_resources(kind: Kind, config: ClusterConfig) -> list[Resource]:
    """What a kind's jobs may own, besides pods."""
    owned = [each for each in resources.BUILT_IN.values() if each.kind in kind.owns]
    scheduler = kind.gang_scheduler(config)
    return [*owned, pod_groups(scheduler)] if scheduler else owned


def pod_groups(scheduler: str) -> Resource:
    group, _, version = (VOLCANO_API if scheduler.lower() == "volcano" else PLUGINS_API).partition(
        "/"
    )
    return Resource(group, version, "podgroups", "PodGroup")


def rights(kinds: Sequence[Kind], config: ClusterConfig) -> Iterator[Permission]:
    for resource in map(job_resource, kinds):
        yield Permission(resource, (*READ, "delete"))
        yield Permission(resource, ("update",), "status")
        # Some clusters ask for this before they accept blockOwnerDeletion.
        yield Permission(resource, ("update",), "finalizers", optional=True)
    yield Permission(resources.PODS, (*READ, "create", "patch", "delete"))
    yield Permission(resources.EVENTS, ("list", "watch", "create"))
    owned = dict.fromkeys(each for kind in kinds for each in owned_resources(kind, config))
    yield from (Permission(resource, MANAGE) for resource in owned)
    if resources.ROLES in owned:
        # Kubernetes lets nobody grant a right that they lack.
        yield Permission(resources.PODS, ("create", "get"), "exec")
    if any(resource.kind == "PodGroup" for resource in owned):
        yield Permission(resources.NODES, ("list",), optional=True)
        yield Permission(resources.PRIORITY_CLASSES, ("list", "watch"), optional=True)
    yield Permission(resources.CRDS, ("get",), optional=True)
