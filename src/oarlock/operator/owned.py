"""Keeps a job's Services, ConfigMaps, PodGroup and the like as its builder has them."""

import asyncio
import hashlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import groupby
from typing import NamedTuple

import orjson

from oarlock.kube.api import Api
from oarlock.kube.cache import Cache
from oarlock.kube.errors import AlreadyExists, ApiError, Conflict, NotFound
from oarlock.kube.resources import Resource
from oarlock.model.cause import Cause
from oarlock.model.job import CleanPodPolicy, Job, Json
from oarlock.model.observation import Pod
from oarlock.model.state import State
from oarlock.operator.batches import Refused, cautiously, for_each
from oarlock.operator.ssh_keys import with_ssh_keys
from oarlock.operator.watches import DIGEST_ANNOTATION, CachedObject, JobKey, controller_of, family
from oarlock.pods.build import Builder

# The user may have made these already, and then they are used as they are.
_BORROWABLE = ("ServiceAccount", "PersistentVolumeClaim")
# Their contents are set once.
_FIXED = ("Secret", *_BORROWABLE)


class Wanted(NamedTuple):
    resource: Resource
    name: str
    digest: str
    body: Json


class OwnedObjects:
    def __init__(
        self, api: Api, caches: Mapping[Resource, Cache[CachedObject | None]], key: JobKey, job: Job
    ) -> None:
        self._api, self._caches, self._key, self._job = api, caches, key, job
        self._family = family(job.namespace, job.uid)
        self._fixed: list[Wanted] | None = None
        self._borrowed: set[tuple[Resource, str]] = set()

    def owned(self) -> Iterator[CachedObject]:
        for cache in self._caches.values():
            yield from filter(None, cache.members(self._family))

    def pod_group(self) -> CachedObject | None:
        groups = (cache for resource, cache in self._caches.items() if resource.kind == "PodGroup")
        return next((each for cache in groups for each in cache.members(self._family)), None)

    async def provide(self, builder: Builder, pods: Collection[Pod]) -> None:
        """Raises Refused."""
        if self._fixed is None:
            self._fixed = self._describe(builder.fixed_objects())
        wanted = [*self._fixed, *self._describe(builder.changing_objects(pods))]
        owned = {(each.resource, each.name): each for each in self.owned()}
        outdated = []
        for each in wanted:
            found = owned.pop(each[:2], None)
            if (found is None or found.digest != each.digest) and each[:2] not in self._borrowed:
                outdated.append((each, found is not None))
        # The server refuses a binding to a Role that it does not have yet.
        for _, alike in groupby(outdated, lambda each: each[0].resource):
            await cautiously(list(alike), lambda each: self._put(*each))
        # One without a digest is upstream's, and its pods may still use it.
        surplus = [
            each for each in owned.values() if each.digest and each.resource.kind not in _FIXED
        ]
        await for_each(surplus, self._delete)

    def look_for_borrowed_again(self) -> None:
        """What was borrowed can go with the job that made it."""
        self._borrowed.clear()

    async def withdraw(self, state: State, pods: Collection[Pod]) -> None:
        """Delete what a suspended or ended job has no use for."""
        deletes_pods = self._job.cleanup in (CleanPodPolicy.ALL, CleanPodPolicy.RUNNING)
        staying = {pod.name for pod in pods if pod.deletion_deadline is None}

        def is_spent(each: CachedObject) -> bool:
            lost_its_pod = each.resource.kind == "Service" and each.name not in staying
            outlives = self._key.kind.outlives(each.resource.kind, state)
            return not outlives or (deletes_pods and lost_its_pod)

        await for_each(filter(is_spent, self.owned()), self._delete)

    def _describe(self, objects: Iterable[Json]) -> list[Wanted]:
        by_kind = {resource.kind: resource for resource in self._caches}
        described = []
        for body in objects:
            text = orjson.dumps(body, option=orjson.OPT_SORT_KEYS)
            digest = hashlib.blake2b(text, digest_size=8).hexdigest()
            body["metadata"].setdefault("annotations", {})[DIGEST_ANNOTATION] = digest
            described.append(Wanted(by_kind[body["kind"]], body["metadata"]["name"], digest, body))
        return described

    async def _put(self, wanted: Wanted, exists: bool) -> None:
        resource, name = wanted[:2]
        try:
            stored = await (self._update(wanted) if exists else self._create(wanted))
        except (Conflict, NotFound):
            raise Refused(Cause.STARTING, f"its {resource.kind} {name} is being changed") from None
        except ApiError as error:
            raise Refused.by_server(error, resource.kind, name) from None
        self._caches[resource].remember(stored)

    async def _create(self, wanted: Wanted) -> Json:
        body = wanted.body
        if wanted.resource.kind == "Secret":
            body = await asyncio.to_thread(with_ssh_keys, body)
        try:
            return await self._api.create(wanted.resource, self._job.namespace, body)
        except AlreadyExists:
            return await self._update(wanted)

    async def _update(self, wanted: Wanted) -> Json:
        resource, name, _, body = wanted
        live = await self._api.get(resource, self._job.namespace, name)
        if controller_of(live).get("uid") != self._job.uid:
            if resource.kind not in _BORROWABLE:
                raise name_taken(resource.kind, live, self._key)
            self._borrowed.add((resource, name))
            return live
        for field in ("labels", "annotations"):
            live["metadata"].setdefault(field, {}).update(body["metadata"].get(field, {}))
        if resource.kind not in _FIXED:
            live |= {key: each for key, each in body.items() if key not in ("metadata", "spec")}
            if "spec" in body:
                # A PodGroup stays in the queue that admitted it.
                kept = {key: each for key, each in live["spec"].items() if key == "queue" and each}
                base = {} if resource.kind == "PodGroup" else live["spec"]
                live["spec"] = base | body["spec"] | kept
        return await self._api.replace(resource, self._job.namespace, name, live)

    async def _delete(self, each: CachedObject) -> None:
        if not each.leaving:
            await self._api.delete(each.resource, self._job.namespace, each.name, uid=each.uid)
            self._caches[each.resource].forget(self._job.namespace, each.name, each.uid)


def name_taken(what: str, other: Json, key: JobKey) -> Refused:
    """Another's object is never adopted or deleted."""
    name, owner = other["metadata"]["name"], controller_of(other)
    if (owner.get("kind"), owner.get("name")) == (key.kind.name, key.name):
        return Refused(Cause.STARTING, f"the {what} {name} of an earlier job is still there")
    whose = f"{owner['kind']} {owner['name']}" if owner else "no job"
    return Refused(
        Cause.REFUSED, f"the name of its {what} {name} is taken by one that belongs to {whose}"
    )
