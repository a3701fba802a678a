"""Whether a gang may have its pods, and if it does not fit, what is short.

Gang schedulers say that a group does not fit, and rarely which resource it lacks. So while one
waits, the operator works that out from the nodes.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Mapping
from decimal import Decimal

from oarlock.kinds.cluster.blueprint import Blueprint
from oarlock.kinds.cluster.gang import needs
from oarlock.kinds.pods import pod_requests
from oarlock.kube.api import Api
from oarlock.kube.errors import Forbidden
from oarlock.kube.resources import NODES, PODS
from oarlock.model.cause import Cause
from oarlock.model.observation import Obstacle
from oarlock.model.quantity import format_quantity, parse_quantity
from oarlock.operator.watches import Support

# Reading every pod of the cluster is dear, so all waiting gangs share one reading for this long.
SURVEY_SECONDS = 20.0

Amounts = Mapping[str, Decimal]


class Capacity:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._lock = asyncio.Lock()
        self._free: list[Amounts] | None = None
        self._read_at = -SURVEY_SECONDS

    async def free_by_node(self) -> list[Amounts] | None:
        """None when the operator may not see the whole cluster."""
        async with self._lock:
            if time.monotonic() - self._read_at >= SURVEY_SECONDS:
                try:
                    self._free = await self._read()
                except Forbidden:
                    self._free = None
                self._read_at = time.monotonic()
        return self._free

    async def _read(self) -> list[Amounts]:
        free: dict[str, dict[str, Decimal]] = {}
        async for page in self._api.pages(NODES, fields="spec.unschedulable=false"):
            for node in page["items"]:
                amounts = node.get("status", {}).get("allocatable", {}).items()
                free[node["metadata"]["name"]] = {name: parse_quantity(n) for name, n in amounts}
        placed = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"
        async for page in self._api.pages(PODS, fields=placed):
            for pod in page["items"]:
                room = free.get(pod["spec"]["nodeName"], {})
                for name, amount in pod_requests(pod["spec"]).items():
                    room[name] = max(room.get(name, Decimal(0)) - amount, Decimal(0))
        return list(free.values())


def is_admitted(blueprint: Blueprint, group: Support | None) -> bool:
    """Volcano refuses the pods of a group that is still in its queue."""
    if blueprint.gang is None:
        return True
    return group is not None and not (blueprint.gang.volcano and group.phase in ("", "Pending"))


def diagnose(blueprint: Blueprint, group: Support | None, free: list[Amounts] | None) -> Obstacle:
    gang, job = blueprint.gang, blueprint.job
    assert gang is not None
    asked = {name: pod_requests(job.roles[name].template["spec"]) for name in gang.roles}
    total = needs(gang, job, blueprint.site.priorities)
    lead = f"the gang of {gang.size} is not admitted by {gang.scheduler}"
    if gang.size > len(job.replicas):
        reasons = [f"minAvailable is above its {len(job.replicas)} replicas"]
    elif not (reasons := _shortfalls(total, asked, free) if free is not None else []):
        amounts = " and ".join(f"{format_quantity(n)} {name}" for name, n in total.items())
        reasons = [f"it needs {amounts or 'no resources'}"]
        if gang.volcano:
            reasons[0] += f" from the queue {gang.queue or 'default'}"
        if group and group.complaint:
            reasons.append(f"the scheduler says: {group.complaint}")
    return Obstacle(Cause.GANG, f"{lead}: {'; '.join(reasons)}")


def _shortfalls(total: Amounts, asked: Mapping[str, Amounts], nodes: list[Amounts]) -> list[str]:
    free: dict[str, list[Decimal]] = defaultdict(lambda: [Decimal(0)])
    for node in nodes:
        for name, amount in node.items():
            free[name].append(amount)
    found = []
    for name, amount in total.items():
        shares = {role: each[name] for role, each in asked.items() if name in each}
        who = ", ".join(f"{format_quantity(n)} for each {role}" for role, n in shares.items())
        need = f"it needs {format_quantity(amount)} {name}" + (f" ({who})" if who else "")
        if amount > (everywhere := sum(free[name], Decimal(0))):
            found.append(f"{need} and the cluster has {format_quantity(everywhere)} free")
        elif max(shares.values(), default=0) > (most := max(free[name])):
            found.append(f"{need} and no node has more than {format_quantity(most)} free")
    return found
