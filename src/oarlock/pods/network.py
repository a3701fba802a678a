"""`oarlock/network-policy`: only a job's own pods may connect to its pods."""

from oarlock.kinds.kind import Kind, Workload
from oarlock.kinds.owned import Lifetime, OwnedObject, OwnedType
from oarlock.kube.resources import NETWORK_POLICIES


def policy_type(kind: Kind) -> OwnedType:
    """The kind's own, if it has one. Otherwise it lasts, since pods can run on after the end."""
    own = (owned for owned in kind.owns if owned.resource == NETWORK_POLICIES)
    return next(own, OwnedType(NETWORK_POLICIES, Lifetime.JOB))


def network_policy(workload: Workload) -> OwnedObject:
    job, kind = workload.job, workload.kind
    # Jobs of two kinds can share a name and its label, and then the controller's name differs.
    labels = {kind.job_label: job.name}
    for replica in job.replicas[:1]:
        written = workload.labels(replica).items()
        labels |= {key: value for key, value in written if key.endswith("/operator-name")}
    own = {"podSelector": {"matchLabels": labels}}
    spec = {**own, "policyTypes": ["Ingress"], "ingress": [{"from": [own]}]}
    return policy_type(kind).new(f"{job.name}-{kind.title.lower()}", spec=spec)
