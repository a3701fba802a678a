"""The operator's caches. Each keeps only what is read, and wakes the job that a change concerns."""

from collections.abc import Callable
from functools import partial
from sys import intern
from typing import Any, NamedTuple, TypeVar

from oarlock.install.permissions import owned_types
from oarlock.kinds.kind import Kind
from oarlock.kinds.metadata import LAST_APPLIED
from oarlock.kinds.owned import OwnedType
from oarlock.kinds.registry import kind_of
from oarlock.kube import nesting
from oarlock.kube.api import Api
from oarlock.kube.cache import Cache
from oarlock.kube.resources import EVENTS, NETWORK_POLICIES, NODES, PODS, PRIORITY_CLASSES, Resource
from oarlock.model.job import Json
from oarlock.model.observation import Pod
from oarlock.model.text import one_line
from oarlock.pods.build import policy_type
from oarlock.pods.observe import observe
from . import metrics
from .placement.claims import Claims
from .placement.node_health import NodeHealth, read_node
from .preflight import Scope
from .stopped import Killing, read_killing

# On the objects that we make: a digest of what they should hold.
DIGEST_ANNOTATION = "oarlock/digest"

# Stands for a job's UID as the owner of a pod that upstream made for it through another object.
DELEGATED = "delegated"

T = TypeVar("T")
E = TypeVar("E", "PodEvent", Killing)


class JobKey(NamedTuple):
    kind: Kind
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind.title.lower()}/{self.namespace}/{self.name}"


class StoredJob(NamedTuple):
    """As JSON text, which is a fraction of the size of its dictionaries."""

    key: JobKey
    text: bytes


class OwnedPod(NamedTuple):
    """`key` is the job that it was made for. `owner` is that job's UID, unless it has lost it."""

    key: JobKey
    owner: str | None
    pod: Pod

    def is_of(self, key: JobKey, uid: str) -> bool:
        return self.owner == uid or (self.owner == DELEGATED and self.key.kind is key.kind)


class CachedObject(NamedTuple):
    """An object other than a pod that a job owns."""

    key: JobKey
    name: str
    uid: str
    digest: str | None
    terminating: bool
    # Of a PodGroup: its phase, and why its scheduler cannot place it.
    phase: str = ""
    unschedulable: str = ""


class PodEvent(NamedTuple):
    namespace: str
    pod_name: str
    message: str


def controller_of(obj: Json) -> Json:
    owners = obj["metadata"].get("ownerReferences") or ()
    return next((owner for owner in owners if owner.get("controller")), {})


def family(namespace: str, owner: str | None) -> str:
    """What a job's children are indexed by. An owner in another namespace is no owner."""
    return intern(f"{namespace}/{owner}")


class Watches:
    def __init__(self, api: Api, scope: Scope, wake: Callable[[JobKey], None]) -> None:
        self._api, self._scope, self._wake = api, scope, wake
        self.all: list[Cache[Any]] = []
        self.jobs = {kind: self._watch_jobs(kind) for kind in scope.kinds}
        # Kinds that share a job label share their caches.
        labels = {kind.job_label for kind in scope.kinds}
        self._pods = {label: self._watch_pods(label) for label in labels}
        self._types = {
            kind: (*owned_types(kind, scope.config), policy_type(kind)) for kind in scope.kinds
        }
        pairs = {(kind.job_label, t.resource) for kind in scope.kinds for t in self._types[kind]}
        self._owned = {pair: self._watch_owned(*pair) for pair in pairs}
        # A volume that cannot be mounted shows nowhere in a pod's status.
        self.mount_failures = self._watch_events("FailedMount", _mount_failure)
        self.killings = self._watch_events("Killing", read_killing)
        self.evictions = self._watch_events("Evicted", _pod_event)
        self._nodes: Cache[NodeHealth | None] | None = None
        if signals := scope.health_signals:
            self._nodes = self._watch(NODES, partial(read_node, signals), self._wake_for_node)
        self.claims = Claims(wake)
        self.priorities: dict[str, int] = {}
        has_gangs = any(resource.kind == "PodGroup" for _, resource in self._owned)
        if has_gangs and PRIORITY_CLASSES not in scope.denied:
            self._watch(
                PRIORITY_CLASSES,
                lambda priority: {priority["metadata"]["name"]: priority["value"]},
                self.priorities.update,
            )

    @property
    def trouble(self) -> str:
        """Why the caches cannot be trusted. Empty if they can."""
        for cache in self.all:
            if why := cache.stuck:
                return f"the watch of {cache.resource.plural} is stuck: {why}"
        return "" if all(cache.synced.is_set() for cache in self.all) else "starting"

    def pods(self, kind: Kind) -> Cache[OwnedPod | None]:
        return self._pods[kind.job_label]

    def node(self, name: str | None) -> NodeHealth | None:
        return self._nodes.get(None, name) if self._nodes and name else None

    @property
    def sees_nodes(self) -> bool:
        return self._nodes is not None

    def takes_no_pods(self, name: str) -> bool:
        """Whether the node is known to be gone or cordoned."""
        node = self.node(name)
        return node.cordoned if node else self._nodes is not None

    def pod_named(self, namespace: str, name: str) -> OwnedPod | None:
        return next(filter(None, (pods.get(namespace, name) for pods in self._pods.values())), None)

    def owned(self, kind: Kind) -> dict[OwnedType, Cache[CachedObject | None]]:
        return {owned: self._owned[kind.job_label, owned.resource] for owned in self._types[kind]}

    def _watch(
        self,
        resource: Resource,
        project: Callable[[Json], T | None],
        changed: Callable[[T], None],
        group: Callable[[Json], str | None] = lambda _: None,
        **selectors: str,
    ) -> Cache[T | None]:
        """An object that `project` gives None for is none of ours, and wakes nobody."""

        def on_change(*versions: T | None) -> None:
            for version in versions:
                if version is not None:
                    changed(version)

        cache = Cache(
            self._api,
            resource,
            namespace=self._scope.namespace,
            project=project,
            group=group,
            on_change=on_change,
            **selectors,
        )
        if resource == NETWORK_POLICIES and resource in self._scope.denied:
            return cache  # It stays empty, and a job that asks for one is told of the refusal.
        self.all.append(cache)
        alike = [other for other in self.all if other.resource == resource]
        metrics.WATCH_STUCK.labels(resource.plural).set_function(
            lambda: any(other.stuck for other in alike)
        )
        return cache

    def _watch_events(self, reason: str, project: Callable[[Json], E]) -> Cache[E | None]:
        """By the pod's UID."""
        return self._watch(
            EVENTS,
            project,
            self._wake_for_pod,
            group=lambda event: event["involvedObject"].get("uid"),
            fields=f"reason={reason}",
        )

    def _watch_jobs(self, kind: Kind) -> Cache[StoredJob | None]:
        def project(job: Json) -> StoredJob | None:
            if kind_of(job) is not kind:
                return None  # It was written in another version.
            metadata = job["metadata"]
            metadata.pop("managedFields", None)
            metadata.get("annotations", {}).pop(LAST_APPLIED, None)
            key = JobKey(kind, intern(metadata["namespace"]), metadata["name"])
            return StoredJob(key, nesting.dumps(job))

        return self._watch(kind.resource, project, lambda stored: self._wake(stored.key))

    def _watch_pods(self, label: str) -> Cache[OwnedPod | None]:
        """By the job's name, so that a job also sees what an earlier one of that name has left."""
        kinds = [kind for kind in self.jobs if kind.job_label == label]

        def job_of(pod: Json) -> tuple[str, Json, Kind | None]:
            """The job's name, the pod's owner, and the kind if that owner stands in for the job."""
            owner, name = controller_of(pod), pod["metadata"].get("labels", {}).get(label, "")
            for kind in kinds:
                if kind.delegates_to(owner, name):
                    return intern(name), {"uid": DELEGATED}, kind
            return intern(owner.get("name") or name), owner, None

        def project(pod: Json) -> OwnedPod | None:
            name, owner, kind = job_of(pod)
            kind = kind or (kind_of(owner) if owner else kinds[0])
            if kind is None or kind not in kinds:
                return None
            seen = observe(kind, pod)
            if not owner and not _is_named_for(name, seen.name):
                return None
            key = JobKey(kind, intern(pod["metadata"]["namespace"]), name)
            return OwnedPod(key, intern(owner["uid"]) if owner else None, seen)

        def wake(owned: OwnedPod) -> None:
            for key in [owned.key] if owned.owner else (owned.key._replace(kind=k) for k in kinds):
                self._wake(key)

        def group(pod: Json) -> str:
            return family(pod["metadata"]["namespace"], job_of(pod)[0])

        return self._watch(PODS, project, wake, group, labels=label)

    def _watch_owned(self, label: str, resource: Resource) -> Cache[CachedObject | None]:
        def project(obj: Json) -> CachedObject | None:
            owner = controller_of(obj)
            kind = kind_of(owner)
            if kind is None or kind not in self.jobs:
                return None
            namespace = intern(obj["metadata"]["namespace"])
            return _cached(JobKey(kind, namespace, intern(owner["name"])), obj)

        def group(obj: Json) -> str:
            return family(obj["metadata"]["namespace"], controller_of(obj).get("uid"))

        return self._watch(resource, project, lambda o: self._wake(o.key), group, labels=label)

    def _wake_for_node(self, node: NodeHealth) -> None:
        """Trouble on a node is rare, so its pods are searched for and not indexed."""
        if not (node.unreachable_at or node.problem):
            return
        for cache in self._pods.values():
            for owned in cache.values():
                if owned and owned.pod.node == node.name:
                    self._wake(owned.key)

    def _wake_for_pod(self, event: PodEvent | Killing) -> None:
        for cache in self._pods.values():
            if owned := cache.get(event.namespace, event.pod_name):
                self._wake(owned.key)


def _is_named_for(job: str, pod: str) -> bool:
    """The name of every pod ends in its index, except that of an MPIJob's launcher."""
    has_index = pod.startswith(f"{job}-") and pod.rpartition("-")[2].isdecimal()
    return has_index or pod == f"{job}-launcher"


def _cached(key: JobKey, obj: Json) -> CachedObject:
    metadata = obj["metadata"]
    status = obj.get("status") or {}
    messages = (
        condition.get("message", "")
        for condition in status.get("conditions") or ()
        if condition.get("type") == "Unschedulable" and condition.get("status") == "True"
    )
    return CachedObject(
        key,
        metadata["name"],
        metadata["uid"],
        digest=metadata.get("annotations", {}).get(DIGEST_ANNOTATION),
        terminating="deletionTimestamp" in metadata,
        phase=status.get("phase", ""),
        unschedulable=one_line(next(messages, ""), 200),
    )


def _pod_event(event: Json) -> PodEvent:
    pod = event["involvedObject"]
    message = one_line(event.get("message", ""))
    return PodEvent(pod.get("namespace", ""), pod.get("name", ""), message)


def _mount_failure(event: Json) -> PodEvent:
    read = _pod_event(event)
    message = read.message.replace("MountVolume.SetUp failed for", "cannot mount")
    return read._replace(message=message.replace(" : ", ": "))
