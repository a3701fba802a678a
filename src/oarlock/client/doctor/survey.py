"""Everything that the doctor reads from a cluster, and the form of what the checks say of it."""

import io
import re
from collections import defaultdict
from contextlib import redirect_stderr, suppress
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from itertools import dropwhile

from oarlock.client.cluster.connection import run_together
from oarlock.client.cluster.kueue import WORKLOADS
from oarlock.install.flags import Flags, parse_flags
from oarlock.install.manifests import NAME, USUAL_KINDS
from oarlock.install.permissions import Permission, lacking, permissions
from oarlock.kinds.kind import Kind
from oarlock.kinds.registry import KINDS, kind_of
from oarlock.kube.api import Api
from oarlock.kube.errors import Forbidden, NotFound
from oarlock.kube.resources import (
    ACCESS_REVIEWS,
    CONFIG_MAPS,
    CRDS,
    NETWORK_POLICIES,
    NODES,
    PODS,
    ROLES,
    Resource,
)
from oarlock.model.job import Json

DEPLOYMENTS = Resource("apps", "v1", "deployments", "Deployment")
WEBHOOKS = tuple(
    Resource("admissionregistration.k8s.io", "v1", f"{kind.lower()}s", kind, namespaced=False)
    for kind in ("ValidatingWebhookConfiguration", "MutatingWebhookConfiguration")
)
_TO_INSTALL = (
    CRDS,
    Resource(ROLES.group, "v1", "clusterroles", "ClusterRole", namespaced=False),
    Resource(ROLES.group, "v1", "clusterrolebindings", "ClusterRoleBinding", namespaced=False),
    DEPLOYMENTS,
    CONFIG_MAPS,
    NETWORK_POLICIES,
)


class Level(StrEnum):
    OK = "ok"
    # A step that is still to come, or something to know.
    NOTE = "note"
    # Something will behave differently, or could not be checked.
    WARNING = "warning"
    # Something is broken, or would break.
    PROBLEM = "problem"


@dataclass(frozen=True, slots=True)
class Verdict:
    level: Level
    topic: str
    message: str
    advice: str = ""
    # Each as NAMESPACE/KIND/NAME.
    jobs: tuple[str, ...] = ()


class Deployment:
    def __init__(self, body: Json) -> None:
        self.name: str = body["metadata"]["name"]
        self.namespace: str = body["metadata"]["namespace"]
        self.labels: Json = body["metadata"].get("labels", {})
        self.pod: Json = body["spec"]["template"]["spec"]
        self.container: Json = self.pod["containers"][0]
        self.is_on = bool(body["spec"].get("replicas", 1) or body["status"].get("replicas"))
        self.is_ready = bool(body["status"].get("readyReplicas"))
        command = self.container.get("command", ["/manager"])
        named = NAME in self.container["image"].rpartition("/")[2]
        self.is_ours = command[:2] == [NAME, "operator"] or (named and command[:1] == ["/manager"])
        # From the first flag on, whether they are written in `command` or in `args`.
        line = [*command, *self.container.get("args", ())]
        self.arguments = list(dropwhile(lambda word: not word.startswith("-"), line))

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


@dataclass
class Survey:
    version: tuple[int, int] = (0, 0)
    # What we were not allowed to read.
    unread: list[str] = field(default_factory=list)
    crds: dict[Kind, Json] = field(default_factory=dict)
    has_kueue: bool = False
    deployments: list[Deployment] = field(default_factory=list)
    webhooks: list[Json] = field(default_factory=list)
    jobs: list[tuple[Kind, Json]] = field(default_factory=list)
    # By the UID of their owner.
    pods: dict[str, list[Json]] = field(default_factory=lambda: defaultdict(list))
    # What jobs name, such as runtimes.
    referenced: list[Json] = field(default_factory=list)
    images_on_nodes: set[str] = field(default_factory=set)
    # What the operator's account lacks; before it is installed, what the user lacks to install it.
    lacking: list[Permission] = field(default_factory=list)

    @cached_property
    def ours(self) -> Deployment | None:
        found = [deployment for deployment in self.deployments if deployment.is_ours]
        return max(found, key=lambda deployment: deployment.is_on, default=None)

    @cached_property
    def flags(self) -> Flags | None:
        """Our operator's flags, or the defaults. None if it has one that we do not know."""
        with suppress(SystemExit), redirect_stderr(io.StringIO()):
            return parse_flags(self.ours.arguments if self.ours else [])
        return None

    @property
    def served(self) -> tuple[Kind, ...]:
        flags = self.flags
        return (*flags.required_kinds, *flags.optional_kinds) if flags else USUAL_KINDS


async def survey(api: Api, namespace: str | None) -> Survey:
    found = Survey()

    async def read(resource: Resource, where: str | None, labels: str | None = None) -> list[Json]:
        try:
            return await api.list(resource, where, labels=labels)
        except Forbidden:
            found.unread.append(resource.plural)
        except NotFound:
            pass
        return []

    async def read_kind(kind: Kind) -> list[tuple[Kind, Json]]:
        try:
            found.crds[kind] = await api.get(CRDS, None, f"{kind.plural}.{kind.group}")
        except Forbidden:
            found.unread.append(CRDS.plural)
        except NotFound:
            return []
        jobs = await read(kind.resource, namespace) if await api.serves(kind.resource) else []
        return [(kind, job) for job in jobs if kind_of(job) is kind]

    major, minor, *_ = map(int, re.findall(r"\d+", await api.version()))
    found.version = major, minor
    found.jobs = [job for jobs in await run_together(map(read_kind, KINDS)) for job in jobs]
    found.has_kueue = any(await run_together(map(api.serves, WORKLOADS)))
    found.deployments = [Deployment(body) for body in await read(DEPLOYMENTS, None)]
    found.webhooks = [body for resource in WEBHOOKS for body in await read(resource, None)]
    for label in {kind.job_label for kind, _ in found.jobs}:
        for pod in await read(PODS, namespace, label):
            for owner in pod["metadata"].get("ownerReferences", ()):
                found.pods[owner["uid"]].append(pod)
    for resource in {resource for kind, _ in found.jobs for resource in kind.reads}:
        found.referenced += await read(resource, namespace)
    if found.jobs:
        for node in await read(NODES, None):
            for image in node["status"].get("images") or ():
                found.images_on_nodes.update(image.get("names") or ())
    try:
        found.lacking = await _lacking(api, found)
    except Forbidden:
        found.unread.append(ACCESS_REVIEWS.plural)
    return found


async def _lacking(api: Api, found: Survey) -> list[Permission]:
    """The missing permissions, by access reviews, of which the server stores nothing."""
    ours = found.ours
    flags = found.flags
    if not ours:
        return await lacking(api, [Permission(what, ("create",)) for what in _TO_INSTALL], None)
    if not flags:
        return []
    name = ours.pod.get("serviceAccountName", "default")
    account = f"system:serviceaccount:{ours.namespace}:{name}"
    groups = ["system:serviceaccounts", f"system:serviceaccounts:{ours.namespace}"]
    kinds = [kind for kind in found.served if kind in found.crds]
    # The operator reads CRDs only by name, and with --namespace needs no cluster-wide permission.
    wanted = (
        permission
        for permission in permissions(kinds, flags.config)
        if permission.resource != CRDS and (permission.resource.namespaced or not flags.namespace)
    )
    return await lacking(api, wanted, flags.namespace, {"user": account, "groups": groups})
