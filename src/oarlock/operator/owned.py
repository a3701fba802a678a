"""Keeps a job's Services, ConfigMaps, PodGroup and the like as its builder describes them."""

import asyncio
import hashlib
from collections.abc import Collection, Mapping
from itertools import groupby

import orjson

from oarlock.kinds.owned import Lifetime, OwnedObject, OwnedType
from oarlock.kube.api import Api
from oarlock.kube.cache import Cache
from oarlock.kube.errors import AlreadyExists, ApiError, Conflict, Forbidden, Invalid, NotFound
from oarlock.kube.resources import NETWORK_POLICIES
from oarlock.model.cause import Cause
from oarlock.model.job import CleanPodPolicy, Job, Json
from oarlock.model.observation import Pod, Stage
from oarlock.model.replica import Replica
from oarlock.model.state import State
from oarlock.model.text import one_line
from oarlock.pods.build import Builder
from .batches import Refused, compute, first_then_rest, for_each
from .watches import DIGEST_ANNOTATION, CachedObject, JobKey, controller_of, family

_Caches = Mapping[OwnedType, Cache[CachedObject | None]]
_Key = tuple[OwnedType, str]
_Found = tuple[OwnedType, CachedObject]


class OwnedObjects:
    def __init__(self, api: Api, caches: _Caches, key: JobKey, job: Job) -> None:
        self._api, self._caches, self._key, self._job = api, caches, key, job
        self._family = family(job.namespace, job.uid)
        self._wanted: dict[_Key, OwnedObject] | None = None
        # The objects that the user made, and that are used as they are.
        self._reused: set[_Key] = set()
        # Why the job runs without the NetworkPolicy that it would like.
        self.note = ""

    def of_type(self, owned_type: OwnedType) -> list[CachedObject]:
        return list(filter(None, self._caches[owned_type].members(self._family)))

    async def ensure(self, builder: Builder, pods: Collection[Pod]) -> list[Json]:
        """Make the job own what it should, and return what was created. Raises Refused."""
        if self._wanted is None or builder.workload.follows_pods:
            staying = (pod for pod in pods if pod.deletion_deadline is None)
            running = {pod.replica for pod in staying if pod.stage is Stage.RUNNING}
            self._wanted = await compute(_wanted, builder, {pod.replica for pod in pods}, running)
        existing = {(owned_type, cached.name): cached for owned_type, cached in self._existing()}
        outdated = []
        for key, wanted in self._wanted.items():
            found = existing.pop(key, None)
            digest = wanted.body["metadata"]["annotations"][DIGEST_ANNOTATION]
            if self.note and self._can_do_without(wanted):
                continue
            if (found is None or found.digest != digest) and key not in self._reused:
                outdated.append((wanted, found is not None))
        # Type by type, since the server refuses a binding to a Role that it does not have yet.
        for _, alike in groupby(outdated, lambda change: change[0].type):
            await first_then_rest([list(alike)], lambda change: self._put(*change))
        # One without a digest is upstream's, and its pods may still use it.
        surplus = (
            (owned_type, cached)
            for (owned_type, _), cached in existing.items()
            if cached.digest and not owned_type.immutable
        )
        await for_each(surplus, self._delete)
        return [wanted.body for wanted, existed in outdated if not existed]

    def forget_reused(self) -> None:
        """What was reused may have been deleted with the job that made it."""
        self._reused.clear()

    async def clean_up(self, state: State, pods: Collection[Pod]) -> None:
        """Delete what a suspended or finished job has no use for."""
        deletes_pods = self._job.cleanup in (CleanPodPolicy.ALL, CleanPodPolicy.RUNNING)
        staying = {pod.name for pod in pods if pod.deletion_deadline is None}

        def has_expired(found: _Found) -> bool:
            match found[0].lifetime:
                case Lifetime.JOB:
                    return False
                case Lifetime.UNSUSPENDED if state.phase.final:
                    return False
                case Lifetime.POD if state.phase.final:
                    return deletes_pods and found[1].name not in staying
            return True

        await for_each(filter(has_expired, self._existing()), self._delete)

    def _existing(self) -> list[_Found]:
        return [(type_, cached) for type_ in self._caches for cached in self.of_type(type_)]

    async def _put(self, wanted: OwnedObject, exists: bool) -> None:
        kind, name = wanted.body["kind"], wanted.body["metadata"]["name"]
        try:
            stored = await (self._update(wanted) if exists else self._create(wanted))
        except (Conflict, NotFound):
            raise Refused(Cause.STARTING, f"its {kind} {name} is being changed") from None
        except ApiError as error:
            if not (isinstance(error, (Forbidden, Invalid)) and self._can_do_without(wanted)):
                raise Refused.by_server(error, kind, name) from None
            why = one_line(error.message, 200).rstrip(".")
            self.note = (
                f"Its ports are open to other pods, as its NetworkPolicy was refused: {why}."
            )
        else:
            self._caches[wanted.type].remember(stored)

    def _can_do_without(self, wanted: OwnedObject) -> bool:
        # A kind's own policy, such as Volcano's, has the job's bare name.
        is_ours = wanted.body["metadata"]["name"] != self._job.name
        is_policy = wanted.type.resource == NETWORK_POLICIES
        return is_policy and is_ours and self._job.settings.network_policy == "auto"

    async def _create(self, wanted: OwnedObject) -> Json:
        body = wanted.body
        if wanted.ssh_keys:
            keys = await asyncio.to_thread(_new_ssh_keys, *wanted.ssh_keys)
            body = body | {"stringData": body["stringData"] | keys}
        try:
            return await self._api.create(wanted.type.resource, self._job.namespace, body)
        except AlreadyExists:
            return await self._update(wanted)

    async def _update(self, wanted: OwnedObject) -> Json:
        owned_type, body, name = wanted.type, wanted.body, wanted.body["metadata"]["name"]
        live = await self._api.get(owned_type.resource, self._job.namespace, name)
        if controller_of(live).get("uid") != self._job.uid:
            if not owned_type.reusable:
                raise name_taken(body["kind"], live, self._key)
            self._reused.add((owned_type, name))
            return live
        for field in ("labels", "annotations"):
            live["metadata"].setdefault(field, {}).update(body["metadata"].get(field, {}))
        if not owned_type.immutable:
            live |= {key: value for key, value in body.items() if key not in ("metadata", "spec")}
            if "spec" in body:
                old, kept = live["spec"], owned_type.kept_fields
                if kept is None:
                    live["spec"] = old | body["spec"]
                else:
                    live["spec"] = body["spec"] | {key: old[key] for key in kept if old.get(key)}
        return await self._api.replace(owned_type.resource, self._job.namespace, name, live)

    async def _delete(self, found: _Found) -> None:
        (owned_type, cached), namespace = found, self._job.namespace
        if not cached.terminating:
            await self._api.delete(owned_type.resource, namespace, cached.name, uid=cached.uid)
            self._caches[owned_type].forget(namespace, cached.name, cached.uid)


def _wanted(
    builder: Builder, present: set[Replica], running: set[Replica]
) -> dict[_Key, OwnedObject]:
    objects = map(_with_digest, builder.objects(present, running))
    return {(obj.type, obj.body["metadata"]["name"]): obj for obj in objects}


def _with_digest(wanted: OwnedObject) -> OwnedObject:
    text = orjson.dumps(wanted.body, option=orjson.OPT_SORT_KEYS)
    digest = hashlib.blake2b(text, digest_size=8).hexdigest()
    wanted.body["metadata"].setdefault("annotations", {})[DIGEST_ANNOTATION] = digest
    return wanted


def _new_ssh_keys(private_name: str, *public_names: str) -> dict[str, str]:
    # Imported late: few jobs need it, and it is several MiB.
    from cryptography.hazmat.primitives import serialization as formats
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    private = key.private_bytes(
        formats.Encoding.PEM, formats.PrivateFormat.TraditionalOpenSSL, formats.NoEncryption()
    )
    public = key.public_key().public_bytes(formats.Encoding.OpenSSH, formats.PublicFormat.OpenSSH)
    return {private_name: private.decode(), **dict.fromkeys(public_names, f"{public.decode()}\n")}


def name_taken(what: str, other: Json, key: JobKey) -> Refused:
    """Another's object is never adopted or deleted."""
    name, owner = other["metadata"]["name"], controller_of(other)
    if (owner.get("kind"), owner.get("name")) == (key.kind.name, key.name):
        return Refused(Cause.STARTING, f"the {what} {name} of an earlier job is still there")
    whose = f"{owner['kind']} {owner['name']}" if owner else "no job"
    return Refused(
        Cause.REFUSED, f"the name of its {what} {name} is taken by one that belongs to {whose}"
    )
