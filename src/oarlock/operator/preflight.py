"""What this cluster lets the operator serve, or why it cannot start."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, replace

import structlog

from oarlock.kinds.crd import keeps_our_status
from oarlock.kinds.kind import Kind
from oarlock.kube.api import Api
from oarlock.kube.errors import Forbidden
from oarlock.kube.resources import CRDS, Resource
from oarlock.model.cluster import ClusterConfig
from oarlock.operator.flags import Options
from oarlock.operator.permissions import (
    LEASE_PERMISSION,
    Permission,
    job_resource,
    pod_groups,
    rights,
)

_INSTALL_CRDS = "run `oarlock manifests --crds{} | kubectl apply -f -`"

log = structlog.get_logger()


class CannotOperate(Exception):
    """The message says what to mend."""


@dataclass(frozen=True, slots=True)
class Scope:
    kinds: tuple[Kind, ...]
    namespace: str | None
    config: ClusterConfig
    # The resources of the optional rights that it lacks.
    denied: frozenset[Resource]


def pruning_error(kind: Kind) -> CannotOperate:
    return CannotOperate(
        f"the installed CRD {kind.plural}.{kind.group} would prune status.oarlock, where attempts"
        f" and retries are kept: {_remedy(kind)}"
    )


async def survey(api: Api, options: Options) -> Scope:
    kinds = await _served_kinds(api, options)
    config = replace(options.config, has_volcano=await api.serves(pod_groups("volcano")))
    if config.gang_scheduler and not await api.serves(groups := pod_groups(config.gang_scheduler)):
        raise CannotOperate(
            f"the CRD podgroups.{groups.group} is missing: install the scheduler"
            f" {config.gang_scheduler}, or drop --gang-scheduler-name"
        )
    wanted = rights(kinds, config)
    lacking = await _lacking(api, wanted, options.namespace)
    if options.leader_elect:
        lacking += await _lacking(api, [LEASE_PERMISSION], lease_namespace(api, options))
    if needed := [each for each in lacking if not each.optional]:
        where = (
            f"in the namespace {options.namespace}" if options.namespace else "in all namespaces"
        )
        listed = "; ".join(f"{', '.join(each.verbs)} {each.name}" for each in needed)
        raise CannotOperate(
            f"missing rights {where}: {listed}. Apply the RBAC that `oarlock manifests` prints for"
            " these flags, or narrow --enable-scheme or --namespace"
        )
    await asyncio.gather(*(_check_crd(api, kind) for kind in kinds))
    return Scope(kinds, options.namespace, config, frozenset(each.resource for each in lacking))


def lease_namespace(api: Api, options: Options) -> str:
    return options.lease_namespace or api.credentials.namespace


async def _served_kinds(api: Api, options: Options) -> tuple[Kind, ...]:
    asked = (*options.required_kinds, *options.optional_kinds)
    answers = await asyncio.gather(*(api.serves(job_resource(kind)) for kind in asked))
    served = tuple(kind for kind, answer in zip(asked, answers, strict=True) if answer)
    for kind in asked:
        if kind in served:
            continue
        words = f"the CRD {kind.plural}.{kind.group} is missing: {_remedy(kind)}"
        if kind in options.required_kinds or not served:
            raise CannotOperate(words)
        log.warning(f"not serving {kind.title}, since {words}")
    return served


async def _lacking(
    api: Api, wanted: Iterable[Permission], namespace: str | None
) -> list[Permission]:
    async def rest(right: Permission) -> Permission:
        answers = await asyncio.gather(
            *(
                api.may(verb, right.resource, namespace, subresource=right.subresource)
                for verb in right.verbs
            )
        )
        verbs = (verb for verb, allowed in zip(right.verbs, answers, strict=True) if not allowed)
        return replace(right, verbs=tuple(verbs))

    return [each for each in await asyncio.gather(*map(rest, wanted)) if each.verbs]


async def _check_crd(api: Api, kind: Kind) -> None:
    try:
        installed = await api.get(CRDS, None, f"{kind.plural}.{kind.group}")
    except Forbidden:
        return  # The first status write will show it.
    if not keeps_our_status(installed, kind):
        raise pruning_error(kind)


def _remedy(kind: Kind) -> str:
    return _INSTALL_CRDS.format(" --volcano-jobs" if kind.opt_in else "")
