"""Builds the pods and other objects of a job of any kind, for a cluster or for a local run."""

from collections.abc import Callable, Collection, Iterator, Mapping
from enum import Flag, auto

import orjson

from oarlock.kinds.kind import Kind, Workload
from oarlock.kinds.owned import Lifetime, OwnedObject, OwnedType
from oarlock.kube.resources import NETWORK_POLICIES
from oarlock.model.cluster import AgentDelivery, ClusterConfig
from oarlock.model.job import Json
from oarlock.model.member import Member
from oarlock.model.podspec import add_env, every_container, new_object
from oarlock.model.replica import Addresses, Replica
from . import gang, gate, remote_shell, results
from .agent import add_agent
from .draft import ATTEMPT_LABEL, MAIN_CONTAINERS_ANNOTATION, SHAPE_ANNOTATION, PodDraft

_MOST_TERMS = 8


class Runtime(Flag):
    CLUSTER = auto()
    LOCAL = auto()
    BOTH = CLUSTER | LOCAL


def _add_basics(draft: PodDraft) -> None:
    draft.labels[ATTEMPT_LABEL] = str(draft.attempt)
    draft.annotations[MAIN_CONTAINERS_ANNOTATION] = ",".join(draft.role.main_containers)
    draft.annotations[SHAPE_ANNOTATION] = draft.job.shape
    draft.spec["restartPolicy"] = draft.role.pod_restart
    env = {
        "OARLOCK_JOB_NAME": draft.job.name,
        "OARLOCK_REPLICA": str(draft.replica),
        "OARLOCK_RANK": str(draft.job.rank(draft.replica)),
        "OARLOCK_ATTEMPT": str(draft.attempt),
    }
    for container in every_container(draft.spec):
        # The kubelet then puts a failed container's last lines in the pod's status.
        container.setdefault("terminationMessagePolicy", "FallbackToLogsOnError")
        add_env(container, env)
    draft.workload.configure(draft.pod, draft.replica, draft.attempt, draft.addresses)


def _avoid_nodes(draft: PodDraft) -> None:
    """A preference, since a job that waits for ever is worse than one on a doubtful node."""
    if not draft.avoid:
        return
    # A field selector takes one value.
    fields = [{"key": "metadata.name", "operator": "NotIn", "values": [n]} for n in draft.avoid]
    affinity = draft.spec.setdefault("affinity", {}).setdefault("nodeAffinity", {})
    preferred = affinity.setdefault("preferredDuringSchedulingIgnoredDuringExecution", [])
    # Karpenter heeds only the heaviest term, which must stay the user's. The scheduler adds terms
    # up, so several light ones still outweigh the user's wish for that node.
    weights = [term["weight"] for term in preferred]
    weight = max(min(weights, default=101) - 1, 1)
    terms = min(sum(weights) // weight + 1, _MOST_TERMS)
    preferred += ({"weight": weight, "preference": {"matchFields": fields}} for _ in range(terms))


# All that is done to a copy of the role's template, in order. To add something to every pod of
# every kind, add a line.
STEPS: tuple[tuple[Runtime, Callable[[PodDraft], None]], ...] = (
    (Runtime.BOTH, _add_basics),
    (Runtime.CLUSTER, remote_shell.deliver_kubectl),
    (Runtime.LOCAL, remote_shell.stand_in_for_workers),
    (Runtime.LOCAL, remote_shell.idle_without_sshd),
    (Runtime.CLUSTER, gang.choose_scheduler),
    (Runtime.CLUSTER, results.keep_results),
    (Runtime.CLUSTER, add_agent),
    (Runtime.CLUSTER, gate.add_gate),
    (Runtime.LOCAL, gate.close_gate),
    (Runtime.CLUSTER, gang.join_gang),
    (Runtime.CLUSTER, _avoid_nodes),
    (Runtime.CLUSTER, results.use_entrypoint),
)


class Builder:
    """For the cluster of `config`, or with `local` addresses for a run on this machine."""

    def __init__(
        self,
        workload: Workload,
        config: ClusterConfig | None = None,
        *,
        local: Addresses | None = None,
    ) -> None:
        self.workload, self.job = workload, workload.job
        self.config = config or ClusterConfig()
        self.addresses = local or workload.addresses(self.config)
        self.gang = None if local else workload.gang(self.config)
        runtime = Runtime.LOCAL if local else Runtime.CLUSTER
        self._steps = [step for where, step in STEPS if runtime in where]

    def pod(
        self,
        replica: Replica,
        attempt: int,
        peers: str | None = None,
        avoid: tuple[str, ...] = (),
        agent: AgentDelivery | None = None,
    ) -> Json:
        """With `peers`, its gate is open from the start."""
        template: Json = orjson.loads(orjson.dumps(self.job.roles[replica.role].template))
        written = template.get("metadata", {})
        spec, annotations = template["spec"], written.get("annotations", {})
        labels = {**written.get("labels", {}), **self.workload.labels(replica)}
        pod = new_object("v1", "Pod", self.workload.pod_name(replica), spec=spec)
        metadata = pod["metadata"]
        metadata.update(namespace=self.job.namespace, labels=labels, annotations=annotations)
        if written.get("finalizers"):
            metadata["finalizers"] = written["finalizers"]
        context = self.workload, self.config, self.addresses, self.gang
        draft = PodDraft(
            spec, labels, annotations, pod, replica, attempt, peers, avoid, agent, *context
        )
        for step in self._steps:
            step(draft)
        self.adopt(pod)
        return pod

    def peers(self, role: str, members: Mapping[Replica, Member]) -> str:
        """Lines for /etc/hosts. Replicas that share one machine need none."""
        if self.addresses.loopback:
            return ""
        return gate.peer_list(self.job, role, members, self.addresses)

    def objects(
        self, present: Collection[Replica] = (), running: Collection[Replica] = ()
    ) -> list[OwnedObject]:
        """All that the job owns besides pods, while the `present` replicas have one."""
        group = [gang.pod_group(self.gang, self.job, self.config.priorities)] if self.gang else []
        objects = [*group, *self.workload.objects(self.addresses, present, running)]
        if self.job.settings.network_policy and not self.addresses.loopback:
            objects.insert(0, network_policy(self.workload))
        for owned in objects:
            self.adopt(owned.body)
            if owned.retained:
                owned.body["metadata"].pop("ownerReferences", None)
        return objects

    def everything(self) -> Iterator[Json]:
        """A first attempt, in the order of its creation. `oarlock render` prints it."""
        yield from (owned.body for owned in self.objects(present=self.job.replicas))
        yield from (self.pod(replica, attempt=0) for replica in self.job.replicas)

    def adopt(self, child: Json) -> None:
        """Give an object the job's namespace, label and owner reference."""
        kind, job, metadata = self.workload.kind, self.job, child["metadata"]
        metadata["namespace"] = job.namespace
        metadata.setdefault("labels", {})[kind.job_label] = job.name
        if job.uid:
            owner = {"apiVersion": kind.api_version, "kind": kind.name, "name": job.name}
            flags = {"controller": True, "blockOwnerDeletion": True}
            metadata["ownerReferences"] = [{**owner, "uid": job.uid, **flags}]


def policy_type(kind: Kind) -> OwnedType:
    """The kind's own, if it has one. Otherwise it lasts, since pods can run on after the end."""
    own = (owned for owned in kind.owns if owned.resource == NETWORK_POLICIES)
    return next(own, OwnedType(NETWORK_POLICIES, Lifetime.JOB))


def network_policy(workload: Workload) -> OwnedObject:
    """Only the job's own pods may connect to its pods."""
    job, kind = workload.job, workload.kind
    # Jobs of two kinds can share a name and its label, and then the controller's name differs.
    labels = {kind.job_label: job.name}
    for replica in job.replicas[:1]:
        written = workload.labels(replica).items()
        labels |= {key: value for key, value in written if key.endswith("/operator-name")}
    own = {"podSelector": {"matchLabels": labels}}
    spec = {**own, "policyTypes": ["Ingress"], "ingress": [{"from": [own]}]}
    return policy_type(kind).new(f"{job.name}-{kind.title.lower()}", spec=spec)
