"""PodGroups, for Volcano and for scheduler-plugins."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from decimal import Decimal

from oarlock.kinds.metadata import LAST_APPLIED
from oarlock.model.cluster import Gang
from oarlock.model.job import Job, Json
from oarlock.model.podspec import new_object, pod_requests
from oarlock.model.quantity import format_quantity, parse_quantity

VOLCANO_API = "scheduling.volcano.sh/v1beta1"
PLUGINS_API = "scheduling.x-k8s.io/v1alpha1"


def pod_group(gang: Gang, job: Job, priorities: Mapping[str, int]) -> Json:
    resources = {name: format_quantity(n) for name, n in needs(gang, job, priorities).items()}
    optional: Json = {"minResources": resources}
    if gang.volcano:
        optional |= {
            "minTaskMember": dict(gang.minimums),
            "queue": gang.queue or "default",
            "priorityClassName": gang.priority_class,
        }
    else:
        optional["scheduleTimeoutSeconds"] = gang.timeout
    spec = {"minMember": gang.size} | {key: value for key, value in optional.items() if value}
    group = new_object(
        VOLCANO_API if gang.volcano else PLUGINS_API, "PodGroup", gang.name, spec=spec
    )
    group["metadata"]["labels"] = dict(gang.labels)
    group["metadata"]["annotations"] = {
        key: value for key, value in gang.annotations.items() if key != LAST_APPLIED
    }
    return group


def enlist(pod: Json, role: str, gang: Gang) -> None:
    metadata, spec = pod["metadata"], pod["spec"]
    spec["schedulerName"] = spec.get("schedulerName") or gang.scheduler
    if gang.volcano:
        metadata["annotations"]["scheduling.k8s.io/group-name"] = gang.name
        metadata["annotations"]["volcano.sh/task-spec"] = role
    else:
        metadata["labels"]["scheduling.x-k8s.io/pod-group"] = gang.name


def needs(gang: Gang, job: Job, priorities: Mapping[str, int]) -> dict[str, Decimal]:
    """The least resources with which the gang can start."""
    if gang.resources:
        return {name: parse_quantity(amount) for name, amount in gang.resources.items()}
    total: dict[str, Decimal] = defaultdict(Decimal)
    for role, count in _first_members(gang, job, priorities):
        for name, amount in pod_requests(job.roles[role].template["spec"]).items():
            total[name] += amount * count
    return dict(sorted(total.items()))


def _first_members(
    gang: Gang, job: Job, priorities: Mapping[str, int]
) -> Iterator[tuple[str, int]]:
    """Each role's minimum if the gang covers them all, then the rest by priority."""

    def priority(role: str) -> int:
        return priorities.get(job.roles[role].template["spec"].get("priorityClassName"), 0)

    minimums = gang.minimums if sum(gang.minimums.values()) <= gang.size else {}
    room = gang.size - sum(minimums.values())
    for role in sorted(gang.roles, key=priority, reverse=True):
        least = minimums.get(role, 0)
        extra = min(room, job.sizes[role] - least)
        room -= extra
        if least + extra:
            yield role, least + extra
