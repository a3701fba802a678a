"""An MPIJob of v2beta1 is a Kubeflow job, but for its transport, its labels and its defaults."""

from dataclasses import dataclass, replace

from oarlock.kinds.kind import Translation
from oarlock.kinds.kubeflow.kind import KubeflowKind
from oarlock.kinds.kubeflow.spec import JOB_ROLE
from oarlock.kinds.mpi.spec import MpiV2Spec
from oarlock.kinds.mpi.workload import OWNED, MpiWorkload
from oarlock.model.cause import Cause
from oarlock.model.job import Job, Json, RetryLimit
from oarlock.model.plan import Plan
from oarlock.model.replica import Replica
from oarlock.model.state import Phase

_DEFAULT_LIMIT = RetryLimit(6, "backoffLimit is 6 by default")
# Upstream takes these from its launcher's batch Job.
_REASONS = {Cause.RETRIES_USED: "BackoffLimitExceeded", Cause.DEADLINE: "DeadlineExceeded"}


@dataclass(frozen=True, kw_only=True, eq=False)
class MpiKind(KubeflowKind):
    version = "v2beta1"
    enable_flag = "--add-scheme=mpijob.v2beta1"
    our_manager = "kubeflow.org/mpi-operator"
    workload = MpiWorkload

    def run_policy(self, source: Translation) -> Job:
        job = super().run_policy(source)
        return replace(job, retry_limit=job.retry_limit or _DEFAULT_LIMIT)

    def status(self, manifest: Json, job: Job, plan: Plan, now: float) -> Json:
        status = super().status(manifest, job, plan, now)
        if status is not manifest.get("status") and plan.state.phase is Phase.FAILED:
            failed = status["conditions"][-1]
            failed["reason"] = _REASONS.get(plan.state.cause, failed["reason"])
        return status

    def replica_of(self, pod: Json) -> Replica | None:
        """By the name, since the index label is one ahead when the launcher trains too."""
        role = (pod["metadata"].get("labels") or {}).get(JOB_ROLE)
        index = pod["metadata"]["name"].rpartition("-")[2]
        if role == "worker" and index.isdecimal():
            return Replica(role, int(index))
        return Replica(role, 0) if role == "launcher" else None

    def delegates_to(self, owner: Json, job: str) -> bool:
        found = owner.get("apiVersion"), owner.get("kind"), owner.get("name")
        return found == ("batch/v1", "Job", f"{job}-launcher")


MPIJOB_V2 = MpiKind(
    name="MPIJob", title="MPIJob.v2beta1", framework="mpi", spec=MpiV2Spec, owns=OWNED
)
