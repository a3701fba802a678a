"""The RBAC permissions that the operator needs: installed by `manifests`, checked at start."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from oarlock.kinds.kind import Kind
from oarlock.kinds.owned import OwnedType, pod_groups
from oarlock.kube import resources
from oarlock.kube.resources import Resource
from oarlock.model.cluster import ClusterConfig
from oarlock.model.job import Json

if TYPE_CHECKING:  # `oarlock manifests` needs no HTTP client.
    from oarlock.kube.api import Api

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

    def __str__(self) -> str:
        return f"{', '.join(self.verbs)} {self.name}"


LEASE_PERMISSION = Permission(resources.LEASES, ("get", "create", "update"))


def owned_types(kind: Kind, config: ClusterConfig) -> tuple[OwnedType, ...]:
    """What a kind's jobs may own on this cluster, besides pods."""
    return (*kind.owns, *map(pod_groups, kind.gang_schedulers(config)))


def permissions(kinds: Sequence[Kind], config: ClusterConfig) -> Iterator[Permission]:
    for resource in (kind.resource for kind in kinds):
        yield Permission(resource, (*READ, "delete"))
        yield Permission(resource, ("update",), "status")
        # Some clusters ask for this before they accept blockOwnerDeletion.
        yield Permission(resource, ("update",), "finalizers", optional=True)
    yield Permission(resources.PODS, (*READ, "create", "patch", "delete"))
    yield Permission(resources.PODS, ("get",), "log", optional=True)
    yield Permission(resources.EVENTS, ("list", "watch", "create"))
    referenced = dict.fromkeys(resource for kind in kinds for resource in kind.reads)
    owned = dict.fromkeys(owned.resource for kind in kinds for owned in owned_types(kind, config))
    for resource in referenced:
        # An operator that is confined to one namespace does without the cluster's own.
        yield Permission(resource, ("get",), optional=not resource.namespaced)
    yield from (Permission(resource, MANAGE) for resource in owned)
    if resources.CONFIG_MAPS not in owned:
        # For the evidence that outlives a job's pods.
        yield Permission(resources.CONFIG_MAPS, ("get", "create", "update"), optional=True)
    if resources.PVCS not in owned:
        # For the results of a job whose replicas each get a claim.
        yield Permission(resources.PVCS, ("list", "create", "update", "delete"), optional=True)
    if resources.NETWORK_POLICIES not in owned:
        yield Permission(resources.NETWORK_POLICIES, MANAGE, optional=True)
    if resources.ROLES in owned:
        # Kubernetes lets nobody grant a permission that they lack.
        yield Permission(resources.PODS, ("create", "get"), "exec")
    yield Permission(resources.NODES, ("list", "watch"), optional=True)
    if any(resource.kind == "PodGroup" for resource in owned):
        yield Permission(resources.PRIORITY_CLASSES, ("list", "watch"), optional=True)
    yield Permission(resources.CRDS, ("get",), optional=True)


async def lacking(
    api: "Api", wanted: Iterable[Permission], namespace: str | None, subject: Json | None = None
) -> list[Permission]:
    """Those of `wanted` that RBAC denies to us or to `subject`, each with its denied verbs."""

    async def denied(asked: Permission) -> Permission:
        may = partial(api.may, subresource=asked.subresource, subject=subject)
        answers = await asyncio.gather(*(may(v, asked.resource, namespace) for v in asked.verbs))
        verbs = (verb for verb, allowed in zip(asked.verbs, answers, strict=True) if not allowed)
        return replace(asked, verbs=tuple(verbs))

    return [lack for lack in await asyncio.gather(*map(denied, wanted)) if lack.verbs]
