"""Which scheduler places a job's pods, and its PodGroup for Volcano or for scheduler-plugins."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from decimal import Decimal

from oarlock.kinds.kind import Workload
from oarlock.kinds.metadata import LAST_APPLIED
from oarlock.kinds.owned import Gang, OwnedObject
from oarlock.model.cluster import ClusterConfig
from oarlock.model.job import Job, Json
from oarlock.model.podspec import pod_requests
from oarlock.model.quantity import format_quantity, parse_quantity
from .draft import PodDraft

# The resources whose limits a quota can count.
_LIMITED = ("cpu", "memory", "ephemeral-storage")


def choose_scheduler(draft: PodDraft) -> None:
    if default := draft.workload.scheduler:
        scheduler = draft.spec.pop("schedulerName", None) or default
        if draft.config.has_volcano or scheduler != "volcano":
            draft.spec["schedulerName"] = scheduler


def fallback_note(workload: Workload, config: ClusterConfig) -> str | None:
    if not workload.gang(config) and workload.gang(replace(config, has_coscheduling=True)):
        return "The PodGroups of scheduler-plugins are not installed, so pods are placed singly."
    if config.has_volcano or workload.scheduler != "volcano":
        return None
    return "Volcano's scheduler is not installed, so the default scheduler places the pods singly."


def join_gang(draft: PodDraft) -> None:
    if not (gang := draft.gang) or draft.replica.role in gang.outside:
        return
    draft.spec["schedulerName"] = draft.spec.get("schedulerName") or gang.scheduler
    if gang.volcano:
        draft.annotations["scheduling.k8s.io/group-name"] = gang.name
        draft.annotations["volcano.sh/task-spec"] = draft.replica.role
    else:
        draft.labels["scheduling.x-k8s.io/pod-group"] = gang.name


def pod_group(gang: Gang, job: Job, priorities: Mapping[str, int]) -> OwnedObject:
    resources = needs(gang, job, priorities)
    if gang.quota_keys:
        resources |= _total(_quota_usage, gang, job, priorities)
    optional: Json = {"minResources": {name: format_quantity(n) for name, n in resources.items()}}
    if gang.volcano:
        optional |= {
            "minTaskMember": dict(gang.minimums),
            "queue": gang.queue or "default",
            "priorityClassName": gang.priority_class,
            "networkTopology": gang.network_topology,
        }
    else:
        optional["scheduleTimeoutSeconds"] = gang.timeout
    spec = {"minMember": gang.size} | {key: value for key, value in optional.items() if value}
    group = gang.type.new(gang.name, gang.labels, spec=spec)
    annotations = {key: value for key, value in gang.annotations.items() if key != LAST_APPLIED}
    group.body["metadata"]["annotations"] = annotations
    return group


def needs(gang: Gang, job: Job, priorities: Mapping[str, int]) -> dict[str, Decimal]:
    """The least resources with which the gang can start."""
    if gang.resources:
        return {name: parse_quantity(amount) for name, amount in gang.resources.items()}
    return _total(pod_requests, gang, job, priorities)


def _quota_usage(spec: Json) -> dict[str, Decimal]:
    """A pod's needs as a ResourceQuota names them, for Volcano's resourcequota plugin."""
    usage = {f"requests.{name}": amount for name, amount in pod_requests(spec).items()}
    limits = pod_requests(_only_limits(spec))
    usage |= {f"limits.{name}": limits[name] for name in _LIMITED if name in limits}
    return usage | dict.fromkeys(("pods", "count/pods"), Decimal(1))


def _only_limits(holder: Json) -> Json:
    """A copy of a pod's spec, or of a container, that has no requests."""
    copy = holder | {"resources": {"limits": holder.get("resources", {}).get("limits", {})}}
    lists = (field for field in ("containers", "initContainers") if field in holder)
    return copy | {field: [*map(_only_limits, holder[field])] for field in lists}


def _total(
    usage: Callable[[Json], dict[str, Decimal]], gang: Gang, job: Job, priorities: Mapping[str, int]
) -> dict[str, Decimal]:
    """Sums the first pods: each role's minimum if the gang covers all, then others by priority."""

    def priority(role: str) -> int:
        return priorities.get(job.roles[role].template["spec"].get("priorityClassName"), 0)

    minimums = gang.minimums if sum(gang.minimums.values()) <= gang.size else {}
    room = gang.size - sum(minimums.values())
    total: dict[str, Decimal] = defaultdict(Decimal)
    for role in sorted(gang.roles, key=priority, reverse=True):
        least = minimums.get(role, 0)
        extra = min(room, job.sizes[role] - least)
        room -= extra
        if least + extra:
            for name, amount in usage(job.roles[role].template["spec"]).items():
                total[name] += amount * (least + extra)
    return dict(sorted(total.items()))
