"""Whether a gang may have its pods, and if it does not fit, what is short.

Gang schedulers say that a group does not fit, and rarely which resource it lacks. So while one
waits, the operator works that out from the nodes.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from sys import intern
from typing import NamedTuple, NoReturn

import structlog

from oarlock.kinds.owned import Gang
from oarlock.kube.api import Api
from oarlock.kube.cache import Cache
from oarlock.kube.errors import KubeError
from oarlock.kube.resources import NODES, PODS
from oarlock.model.cause import Cause, Obstacle
from oarlock.model.job import Json
from oarlock.model.observation import Pod, Stage
from oarlock.model.podspec import pod_requests
from oarlock.model.quantity import format_quantity, parse_quantity
from oarlock.operator.watches import CachedObject
from oarlock.pods.build import Builder
from oarlock.pods.gang import needs

# A gang that is placed within this time is not worth a survey of the cluster.
PATIENCE = 2.0
# Waiting gangs share one survey for this long.
SURVEY_SECONDS = 15.0
# Listing every pod of the cluster is expensive, so the watch outlasts the last gang by this much.
KEEP_WATCHING = 300.0
_ON_A_NODE = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"

Amounts = Mapping[str, Decimal]

log = structlog.get_logger()


class Room(NamedTuple):
    """How much the cluster's nodes have of one resource."""

    total: Decimal = Decimal(0)
    free: Decimal = Decimal(0)
    most_free_on_a_node: Decimal = Decimal(0)


class Placed(NamedTuple):
    node: str
    requests: Amounts


class Capacity:
    """Surveys the cluster in the background, for as long as somebody keeps asking."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._asked = asyncio.Event()
        self._latest: Mapping[str, Room] | None = None

    def latest(self) -> Mapping[str, Room] | None:
        self._asked.set()
        return self._latest

    async def run(self) -> NoReturn:
        """The cluster's pods are listed once, and then watched until no gang waits any more."""
        while True:
            await self._asked.wait()
            pods = Cache(self._api, PODS, fields=_ON_A_NODE, project=_placed)
            async with asyncio.TaskGroup() as tasks:
                watching = tasks.create_task(pods.run())
                await self._survey_while_asked(pods)
                watching.cancel()

    async def _survey_while_asked(self, pods: Cache[Placed]) -> None:
        with suppress(TimeoutError):
            while True:
                await asyncio.wait_for(self._asked.wait(), KEEP_WATCHING)
                self._asked.clear()
                await asyncio.wait_for(pods.synced.wait(), KEEP_WATCHING)
                try:
                    self._latest = await self._survey(pods.values())
                except KubeError as error:
                    log.warning("cannot see what room the cluster has", error=str(error))
                await asyncio.sleep(SURVEY_SECONDS)
                if not self._asked.is_set():
                    self._latest = None

    async def _survey(self, pods: Sequence[Placed]) -> Mapping[str, Room]:
        offered: dict[str, Amounts] = {}
        async for page in self._api.pages(NODES, fields="spec.unschedulable=false"):
            for node in page["items"]:
                amounts = node.get("status", {}).get("allocatable", {}).items()
                offered[node["metadata"]["name"]] = {name: parse_quantity(n) for name, n in amounts}
        used: dict[tuple[str, str], Decimal] = defaultdict(Decimal)
        for pod in pods:
            for name, amount in pod.requests.items():
                used[pod.node, name] += amount
        rooms: dict[str, Room] = {}
        for node_name, on_node in offered.items():
            for name, amount in on_node.items():
                free = max(amount - used[node_name, name], Decimal(0))
                room = rooms.get(name, Room())
                rooms[name] = Room(
                    room.total + amount, room.free + free, max(room.most_free_on_a_node, free)
                )
        return rooms


def _placed(pod: Json) -> Placed:
    return Placed(intern(pod["spec"]["nodeName"]), pod_requests(pod["spec"]))


class GangStatus:
    """How one job's gang stands with its scheduler."""

    def __init__(self) -> None:
        self.admitted = True
        self.obstacle: Obstacle | None = None
        self.check_at: float | None = None
        self._waits_since: float | None = None

    def update(
        self, builder: Builder, group: CachedObject | None, pods: Sequence[Pod], capacity: Capacity
    ) -> None:
        if not (gang := builder.gang):
            return
        # Volcano refuses the pods of a group that is still in its queue.
        self.admitted = group is not None and not (gang.volcano and group.phase in ("", "Pending"))
        unplaced = pods and all(pod.node is None and pod.stage is Stage.PENDING for pod in pods)
        if self.admitted and not unplaced:
            self.obstacle = self.check_at = self._waits_since = None
            return
        now = time.time()
        self._waits_since = self._waits_since or now
        waited = now - self._waits_since
        self.check_at = now + min(max(waited / 2, PATIENCE), SURVEY_SECONDS / 2)
        if waited >= PATIENCE:
            reasons = "; ".join(_reasons(builder, gang, group, capacity.latest()))
            message = f"the gang of {gang.size} is not admitted by {gang.scheduler}: {reasons}"
            self.obstacle = Obstacle(Cause.GANG, message)


def _reasons(
    builder: Builder, gang: Gang, group: CachedObject | None, rooms: Mapping[str, Room] | None
) -> list[str]:
    job = builder.job
    if gang.size > len(job.replicas):
        return [f"minAvailable is above its {len(job.replicas)} replicas"]
    total = needs(gang, job, builder.config.priorities)
    asked = {name: pod_requests(job.roles[name].template["spec"]) for name in gang.roles}
    if rooms is not None and (short := list(_shortfalls(total, asked, rooms))):
        return short
    amounts = " and ".join(f"{format_quantity(n)} {name}" for name, n in total.items())
    queue = f" from the queue {gang.queue or 'default'}" if gang.volcano else ""
    said = [f"the scheduler says: {group.unschedulable}"] if group and group.unschedulable else []
    return [f"it needs {amounts or 'a turn'}{queue}", *said]


def _shortfalls(
    total: Amounts, asked: Mapping[str, Amounts], rooms: Mapping[str, Room]
) -> Iterator[str]:
    """What is free is left unsaid: it moves all the time, and every move would be a write."""
    for name, amount in total.items():
        room = rooms.get(name, Room())
        shares = {role: requests[name] for role, requests in asked.items() if name in requests}
        who = ", ".join(f"{format_quantity(n)} for each {role}" for role, n in shares.items())
        need = f"it needs {format_quantity(amount)} {name}" + (f" ({who})" if who else "")
        if amount > room.total:
            yield f"{need}, and the cluster has only {format_quantity(room.total)}"
        elif amount > room.free:
            yield f"{need}, and too little of the cluster's {format_quantity(room.total)} is free"
        elif max(shares.values(), default=0) > room.most_free_on_a_node:
            yield f"{need}, and no one node has that much free"
