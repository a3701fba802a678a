"""Carries out a pass's effects on one job's pods."""

import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from itertools import groupby

from oarlock.kinds.kind import Workload
from oarlock.kube.api import Api
from oarlock.kube.cache import Cache
from oarlock.kube.errors import AlreadyExists, ApiError, Forbidden, Invalid, NotFound
from oarlock.kube.resources import PODS
from oarlock.model.cause import Cause, Obstacle
from oarlock.model.cluster import AgentDelivery
from oarlock.model.job import Json
from oarlock.model.member import Member
from oarlock.model.observation import Pod, Stage, Stray
from oarlock.model.plan import Create, Delete, Stop
from oarlock.model.problem import InvalidJob
from oarlock.model.replica import Replica
from oarlock.model.text import format_time
from oarlock.model.timing import TIMING
from oarlock.pods.build import Builder
from oarlock.pods.draft import ATTEMPT_LABEL
from oarlock.pods.gate import GATE_ANNOTATION
from oarlock.pods.observe import STOP
from oarlock.reconcile.step import Step
from .batches import Refused, compute, first_then_rest, for_each
from .owned import name_taken
from .watches import JobKey, OwnedPod, controller_of, family

NUDGE_ANNOTATION = "oarlock/nudge"
# Ends the tracking of who set which field. That is a third of the server's work on this write
# and on each of the kubelet's after it, and nobody applies to a training pod.
_UNTRACKED: Json = {"managedFields": [{}]}


class Pods:
    def __init__(self, api: Api, cache: Cache[OwnedPod | None], key: JobKey, uid: str) -> None:
        self._api, self._cache, self._key, self._uid = api, cache, key, uid
        self._family = family(key.namespace, key.name)
        # For each pod that ignores its release: since when, and when to nudge it next.
        self._ignoring: dict[str, tuple[float, float]] = {}

    def cached(self) -> list[Pod]:
        members = self._cache.members(self._family)
        return [owned.pod for owned in members if owned and owned.is_of(self._key, self._uid)]

    def strays(self) -> list[Stray]:
        return [
            Stray(owned.pod.name, leaving=bool(owned.owner or owned.pod.deletion_deadline))
            for owned in self._cache.members(self._family)
            if owned and not owned.is_of(self._key, self._uid) and owned.pod.alive
            if owned.key.kind is self._key.kind or not owned.owner
        ]

    async def find_unlabelled(self, workload: Workload) -> list[Stray]:
        """No watch shows a pod without the job label. One that is still ours gets it back."""
        key = self._key
        names = set(map(workload.pod_name, workload.job.replicas))
        strays = []
        live = "status.phase!=Succeeded,status.phase!=Failed"
        pages = self._api.pages(PODS, key.namespace, labels=f"!{key.kind.job_label}", fields=live)
        async for page in pages:
            for pod in page["items"]:
                name = pod["metadata"]["name"]
                if controller_of(pod).get("uid") == self._uid:
                    await self._relabel(pod)
                elif name in names:
                    strays.append(Stray(name, "deletionTimestamp" in pod["metadata"]))
        return strays

    async def read_live(self, expected: set[str]) -> None:
        """Bring the cache up to the present. `expected` names the pods that should exist."""
        key = self._key
        unseen = expected | {pod.name for pod in self.cached()}
        selector = f"{key.kind.job_label}={key.name}"
        async for page in self._api.pages(PODS, key.namespace, labels=selector):
            for pod in page["items"]:
                unseen.discard(pod["metadata"]["name"])
                self._cache.remember(pod)
        await for_each(unseen, self._look_for)

    async def create(
        self,
        builder: Builder,
        step: Step,
        delivery: AgentDelivery | None,
        attach_claim: Callable[[Json, Replica], Awaitable[None]] | None,
    ) -> tuple[list[Replica], dict[str, Obstacle]]:
        """Returns the replicas that got a new pod, and why each role that was refused was."""
        made: list[Replica] = []
        errors: dict[str, Obstacle] = {}

        async def create(action: Create) -> None:
            replica, role = action.replica, action.replica.role
            if role in errors:
                return
            peers = step.peers[role] if action.released else None
            agent = delivery if action.agent else None
            try:
                pod = await compute(
                    builder.pod, replica, action.attempt, peers, action.avoid, agent
                )
                if action.joins:
                    builder.workload.match_upstream(pod, replica)
                if attach_claim:
                    await attach_claim(pod, replica)
                if await self._create(pod):
                    made.append(replica)
            except Refused as refused:
                errors.setdefault(role, refused.obstacle)
            except InvalidJob as error:
                errors[role] = Obstacle(Cause.INVALID, f"the init container template {error}")

        # Each role has its own template, so each gets its own first batch.
        by_role = groupby(step.creates, lambda action: action.replica.role)
        await first_then_rest([list(group) for _, group in by_role], create)
        return made, errors

    async def dry_run(self, builder: Builder, doubts: str) -> None:
        """Raises if the server finds a role's pod invalid. `doubts` is what we made of it."""
        for role in builder.workload.job.roles.values():
            if not role.members:
                continue
            try:
                pod = builder.pod(role.members[0], attempt=0)
                await self._api.create(PODS, self._key.namespace, pod, dry_run=True)
            except InvalidJob:
                return  # `create` reports it.
            except ApiError as error:
                if error.status == 422:
                    detail = f"{doubts:.300} The API server refused the pod: {error.message}"
                    raise Refused(Cause.INVALID, detail) from None

    async def open_gate(self, peers: Mapping[str, str], pod: Pod) -> None:
        latest = self._cache.get(self._key.namespace, pod.name)
        if latest and latest.pod.stage is Stage.PENDING:
            annotations = {GATE_ANNOTATION: peers[pod.replica.role]}
            await self._patch(pod, {"annotations": annotations, **_UNTRACKED})

    async def label_attempt(self, member: Member) -> None:
        await self._patch(member.pod, {"labels": {ATTEMPT_LABEL: str(member.attempt)}})

    async def nudge(self) -> float | None:
        """Make the kubelet look again at pods that ignore their release. Returns when to repeat.

        A kubelet that is refreshing a pod's volumes can miss an annotation written meanwhile,
        and would then not notice it for a minute or more.
        """
        now = time.time()
        pods = [pod for pod in self.cached() if pod.ignores_release and not pod.deletion_deadline]
        first = now, now + TIMING.first_nudge
        self._ignoring = {pod.uid: self._ignoring.get(pod.uid, first) for pod in pods}

        async def nudge(pod: Pod) -> None:
            since = self._ignoring[pod.uid][0]
            self._ignoring[pod.uid] = since, now + (now - since)
            await self._patch(pod, {"annotations": {NUDGE_ANNOTATION: format_time(now)}})

        await for_each((pod for pod in pods if self._ignoring[pod.uid][1] <= now), nudge)
        return min((due for _, due in self._ignoring.values()), default=None)

    async def end(self, action: Stop | Delete) -> None:
        pod, namespace = action.pod, self._key.namespace
        if isinstance(action, Stop):
            try:
                await self._patch(pod, {}, spec=STOP)
            except (Forbidden, Invalid):
                # A deadline moves the pod into the quota scope Terminating, which may be full.
                await self.end(Delete(pod))
        elif reply := await self._api.delete(
            PODS, namespace, pod.name, uid=pod.uid, grace=action.grace
        ):
            self._cache.remember(reply)
        else:
            self._cache.forget(namespace, pod.name, pod.uid)

    async def _look_for(self, name: str) -> None:
        """A pod that lost its job label looks deleted, and runs on. It gets the label back."""
        namespace = self._key.namespace
        cached = self._cache.get(namespace, name)
        with suppress(NotFound):
            pod = await self._api.get(PODS, namespace, name)
            if controller_of(pod).get("uid") == self._uid:
                await self._relabel(pod)
                return
        if cached:
            self._cache.forget(namespace, name, cached.pod.uid)

    async def _create(self, pod: Json) -> bool:
        """Returns whether the pod is new. Raises Refused."""
        name, namespace = pod["metadata"]["name"], self._key.namespace
        try:
            self._cache.remember(await self._api.create(PODS, namespace, pod))
        except AlreadyExists:
            try:
                other = await self._api.get(PODS, namespace, name)
            except NotFound:
                raise Refused(Cause.STARTING, "its last pod is going") from None
            if controller_of(other).get("uid") != self._uid:
                raise name_taken("pod", other, self._key) from None
            await self._relabel(other)
            return False
        except ApiError as error:
            raise Refused.by_server(error, "pod", name) from None
        return True

    async def _relabel(self, pod: Json) -> None:
        metadata, label = pod["metadata"], {self._key.kind.job_label: self._key.name}
        if not label.items() <= metadata.get("labels", {}).items():
            patch = {"metadata": {"uid": metadata["uid"], "labels": label}}
            pod = await self._api.patch(PODS, self._key.namespace, metadata["name"], patch)
            if _is_removed(pod):
                return  # It never had the label in storage, so no watch would say that it is gone.
        self._cache.remember(pod)

    async def _patch(self, pod: Pod, metadata: Json, **rest: object) -> None:
        """The UID keeps the patch off a successor of the same name."""
        patch = {"metadata": {"uid": pod.uid, **metadata}, **rest}
        try:
            self._cache.remember(await self._api.patch(PODS, self._key.namespace, pod.name, patch))
        except NotFound:
            self._cache.forget(self._key.namespace, pod.name, pod.uid)


def _is_removed(pod: Json) -> bool:
    """The server answers a write to such a pod as usual, and deletes it instead."""
    metadata = pod["metadata"]
    return metadata.get("deletionGracePeriodSeconds") == 0 and not metadata.get("finalizers")
