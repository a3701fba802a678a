"""Exclusive placement: each Job gets a topology domain of its own, such as a node pool or a rack.

Upstream's webhook places a Job's first pod by affinity, and pins the others to its domain. With no
webhook, every pod gets the affinities, and whichever the scheduler takes first chooses the domain.
"""

import hashlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from oarlock.manifest.schema.pod_rules import check_key
from oarlock.model.job import Json
from oarlock.model.problem import FieldPath, Problem
from .spec import PREFIX

_TOPOLOGY = f"alpha.{PREFIX}exclusive-topology"
_BY_NODE_SELECTOR = f"alpha.{PREFIX}node-selector"
_JOB_KEY = f"{PREFIX}job-key"
# A digest of the pod's priority class, whose name can be too long for a label.
_PRIORITY = "oarlock/priority-class"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


class Exclusive(NamedTuple):
    topology_key: str
    # An administrator has labelled and tainted each Job's nodes beforehand.
    by_node_selector: bool

    def place(self, pod: Json) -> None:
        """The pod has its labels already."""
        metadata, spec = pod["metadata"], pod["spec"]
        labels = metadata["labels"]
        if self.by_node_selector:
            job = f"{metadata['namespace']}_{labels['job-name']}"
            spec.setdefault("nodeSelector", {})[f"alpha.{PREFIX}namespaced-job"] = job
            taint = {"key": f"alpha.{PREFIX}no-schedule", "effect": "NoSchedule"}
            spec.setdefault("tolerations", []).append(taint | {"operator": "Exists"})
            return
        own = labels[_JOB_KEY]
        # As upstream, only equals keep each other out: preemption cannot clear a whole domain.
        priority = labels.get(_PRIORITY)
        equal = _match(_PRIORITY, "In", priority) if priority else _match(_PRIORITY, "DoesNotExist")
        for relation, expressions in (
            ("podAffinity", [_match(_JOB_KEY, "In", own)]),
            (
                "podAntiAffinity",
                [_match(_JOB_KEY, "Exists"), _match(_JOB_KEY, "NotIn", own), equal],
            ),
        ):
            term = {
                "labelSelector": {"matchExpressions": expressions},
                "namespaceSelector": {},
                "topologyKey": self.topology_key,
            }
            terms = spec.setdefault("affinity", {}).setdefault(relation, {})
            terms.setdefault(_REQUIRED, []).append(term)


def exclusive_placement(*annotations: Mapping[str, str]) -> Exclusive | None:
    """What the first of these that names a topology asks for."""
    asked = (Exclusive(a[_TOPOLOGY], _BY_NODE_SELECTOR in a) for a in annotations if _TOPOLOGY in a)
    return next(asked, None)


def priority_label(pod_spec: Json) -> dict[str, str]:
    """For every pod, since an exclusive Job keeps out the Jobs that are not exclusive too."""
    name = pod_spec.get("priorityClassName")
    return {_PRIORITY: hashlib.blake2b(name.encode(), digest_size=8).hexdigest()} if name else {}


def check_annotations(annotations: Mapping[str, str], path: FieldPath) -> Iterator[Problem]:
    if _TOPOLOGY in annotations and any(check_key(annotations[_TOPOLOGY], path)):
        message = "must be the key of a node label, such as cloud.google.com/gke-nodepool"
        yield Problem((*path, _TOPOLOGY), message)


def _match(key: str, operator: str, *values: str) -> Json:
    return {"key": key, "operator": operator} | ({"values": list(values)} if values else {})
