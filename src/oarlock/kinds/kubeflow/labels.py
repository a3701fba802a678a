"""Upstream's labels. Clients select by them, and a takeover finds pods by them."""

JOB_NAME = "training.kubeflow.org/job-name"
JOB_ROLE = "training.kubeflow.org/job-role"
OPERATOR_NAME = "training.kubeflow.org/operator-name"
REPLICA_INDEX = "training.kubeflow.org/replica-index"
REPLICA_TYPE = "training.kubeflow.org/replica-type"


def role_labels(kind: str, job: str, role: str) -> dict[str, str]:
    return {JOB_NAME: job, OPERATOR_NAME: f"{kind.lower()}-controller", REPLICA_TYPE: role}
