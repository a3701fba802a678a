"""What this cluster lets the operator serve, or why it cannot start."""

import asyncio
import re
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import structlog

from oarlock.install.flags import Flags
from oarlock.install.permissions import LEASE_PERMISSION, lacking, permissions
from oarlock.kinds.crd import keeps_our_status
from oarlock.kinds.kind import Kind
from oarlock.kinds.owned import pod_groups
from oarlock.kube.api import Api
from oarlock.kube.errors import Forbidden, NotFound
from oarlock.kube.resources import CRDS, NODES, Resource
from oarlock.model.cluster import ClusterConfig

_OPENSHIFT_CONSTRAINTS = Resource(
    "security.openshift.io", "v1", "securitycontextconstraints", "SecurityContextConstraints"
)
_NOBODY = 65534

log = structlog.get_logger()


class CannotOperate(Exception):
    """The message says what to fix."""


class Scope(NamedTuple):
    kinds: tuple[Kind, ...]
    namespace: str | None
    config: ClusterConfig
    # The resources of the optional permissions that it lacks.
    denied: frozenset[Resource]
    # What marks a node as unhealthy. None if nodes may not be watched.
    health_signals: re.Pattern[str] | None = None


class StatusPruned(CannotOperate):
    def __init__(self, kind: Kind) -> None:
        super().__init__(
            f"the installed CRD {kind.plural}.{kind.group} would prune status.oarlock, where"
            f" attempts and retries are kept: {_remedy(kind)}"
        )


async def survey(api: Api, options: Flags) -> Scope:
    kinds = await _served_kinds(api, options)
    namespace = options.namespace
    config = replace(
        options.config,
        has_volcano=await api.serves(pod_groups("volcano").resource),
        has_coscheduling=await api.serves(pod_groups("scheduler-plugins").resource),
    )
    if not await api.serves(_OPENSHIFT_CONSTRAINTS):
        config = replace(config, unprivileged_user=_NOBODY)
    groups = pod_groups(config.gang_scheduler).resource
    if config.gang_scheduler and not await api.serves(groups):
        raise CannotOperate(
            f"the CRD podgroups.{groups.group} is missing: install the scheduler"
            f" {config.gang_scheduler}, or drop --gang-scheduler-name"
        )
    wanted = permissions(kinds, config)
    missing = await lacking(api, wanted, namespace)
    if options.leader_elect:
        missing += await lacking(api, [LEASE_PERMISSION], lease_namespace(api, options))
    if needed := [permission for permission in missing if not permission.optional]:
        where = f"in the namespace {namespace}" if namespace else "in all namespaces"
        listed = "; ".join(map(str, needed))
        raise CannotOperate(
            f"missing RBAC permissions {where}: {listed}. Apply what `oarlock manifests` prints"
            " for these flags, or narrow --enable-scheme or --namespace"
        )
    await asyncio.gather(*(check_crd(api, kind) for kind in kinds))
    denied = frozenset(lack.resource for lack in missing)
    return Scope(
        kinds, namespace, config, denied, None if NODES in denied else options.health_signals
    )


def lease_namespace(api: Api, options: Flags) -> str:
    return options.lease_namespace or api.credentials.namespace


async def _served_kinds(api: Api, options: Flags) -> tuple[Kind, ...]:
    asked = (*options.required_kinds, *options.optional_kinds)
    answers = await asyncio.gather(*(api.serves(kind.resource) for kind in asked))
    served = tuple(kind for kind, answer in zip(asked, answers, strict=True) if answer)
    for kind in asked:
        if kind in served:
            continue
        message = f"the CRD {kind.plural}.{kind.group} is missing: {_remedy(kind)}"
        with suppress(Forbidden, NotFound):
            other = (await api.get(CRDS, None, f"{kind.plural}.{kind.group}"))["spec"]["versions"]
            message = (
                f"the CRD {kind.plural}.{kind.group} serves {other[0]['name']}, for another"
                " controller: leave it so, and name the other kinds with --enable-scheme"
            )
        if kind in options.required_kinds or not served:
            raise CannotOperate(message)
        log.warning(f"not serving {kind.title}, since {message}")
    return served


async def check_crd(api: Api, kind: Kind) -> None:
    try:
        installed = await api.get(CRDS, None, f"{kind.plural}.{kind.group}")
    except Forbidden:
        return  # The first status write will show it.
    if not keeps_our_status(installed, kind):
        raise StatusPruned(kind)


def _remedy(kind: Kind) -> str:
    flags = " ".join(filter(None, ["--crds", kind.enable_flag]))
    return f"run `oarlock manifests {flags} | kubectl apply -f -`"
