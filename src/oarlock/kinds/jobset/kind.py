"""From a JobSet to a job, and from its state to JobSet's status."""

from collections.abc import Iterator
from dataclasses import replace

from oarlock.kinds.crd import COUNT, TEXT, column
from oarlock.kinds.kind import Translation
from oarlock.kinds.metadata import check_name
from oarlock.kinds.owned import CLAIM, JOB_SERVICE
from oarlock.manifest.schema.fields import load
from oarlock.model.cluster import ClusterConfig
from oarlock.model.job import Job, Json
from oarlock.model.state import Phase, State
from . import status
from .checks import MAX_JOBS, check, longest_suffix
from .exclusive import check_annotations
from .layout import Layout
from .replicated import ReplicatedKind, why_suspended
from .spec import JobSetSpec
from .status import Condition
from .workload import JobSetWorkload


class JobSetKind(ReplicatedKind):
    unused_settings = {**ReplicatedKind.unused_settings, "secrets": "write envFrom"}
    group = "jobset.x-k8s.io"
    version = "v1alpha2"
    columns = (
        column("TerminalState", "string", ".status.terminalState"),
        column("Restarts", "integer", ".status.restarts"),
        column("Completed", "string", '.status.conditions[?(@.type=="Completed")].status'),
        column("Suspended", "string", ".spec.suspend"),
        column("Age", "date", ".metadata.creationTimestamp"),
    )
    enable_flag = "--add-scheme=jobset"
    controller = "jobset.sigs.k8s.io/jobset-controller"
    succeeded = "Completed"
    counts_field = "replicatedJobsStatus"
    status_fields = {
        "conditions": status.CONDITIONS,
        counts_field: status.JOB_COUNTS,
        "restarts": COUNT,
        "restartsCountTowardsMax": COUNT,
        "terminalState": TEXT,
    }

    def run_policy(self, source: Translation) -> Job:
        spec: JobSetSpec = source.spec or JobSetSpec()
        return source.job(ttl=spec.ttl_seconds_after_finished, suspended=why_suspended(source))

    def translate(self, source: Translation) -> JobSetWorkload:
        spec: JobSetSpec = source.spec or JobSetSpec()
        source.report(*check_annotations(source.metadata.annotations, ("metadata", "annotations")))
        # An invalid replicated job takes the whole list with it, and all that names one echoes.
        if spec.replicated_jobs or all(problem.warning for problem in source.problems):
            source.report_new(replace(p, path=("spec", *p.path)) for p in check(spec))
        source.report_new(check_name(source.metadata, longest_suffix(spec), in_dns=True))
        source.raise_if_invalid()
        layout = Layout(source.metadata.likely_name, spec)
        return JobSetWorkload(
            kind=self,
            job=layout.job(self.run_policy(source), self.main_containers, keeps_stages=False),
            metadata=source.metadata,
            problems=source.problems,
            layout=layout,
            annotations=source.metadata.annotations,
        )

    def conditions(self, manifest: Json, job: Job, state: State) -> Iterator[Condition]:
        had = {old["type"] for old in (manifest.get("status") or {}).get("conditions") or ()}
        startup = (manifest.get("spec") or {}).get("startupPolicy") or {}
        in_order = startup.get("startupPolicyOrder") == "InOrder"
        if in_order and job.roles and state.phase is not Phase.SUSPENDED:
            done = len(state.launched | state.succeeded) == len(job.replicas)
            message = f"The replicated jobs {'have started' if done else 'are starting'} in order."
            stages = {"StartupPolicyInProgress": not done, "StartupPolicyCompleted": done}
            for name, true in stages.items():
                if true or name in had:
                    yield Condition(name, true, f"InOrder{name}", message)
        if state.phase is Phase.SUSPENDED:
            yield Condition("Suspended", True, "SuspendedJobs", state.message)
        elif "Suspended" in had:
            yield Condition("Suspended", False, "ResumeJobs", "The job was resumed.")
        if state.phase is Phase.RESTARTING:
            yield Condition("RestartingJobSet", True, state.cause.value, state.message)
        elif "RestartingJobSet" in had:
            reason = "JobSetFailed" if state.phase is Phase.FAILED else "JobsReady"
            yield Condition("RestartingJobSet", False, reason, "The job is no longer restarting.")

    def own_fields(self, state: State) -> Json:
        endings = {Phase.SUCCEEDED: self.succeeded, Phase.FAILED: "Failed"}
        return {
            "restarts": state.restarts,
            "restartsCountTowardsMax": state.retries or None,
            "terminalState": endings.get(state.phase),
        }

    def written_sizes(self, spec: Json) -> dict[str, int]:
        jobs = (load(JobSetSpec, spec, ())[0] or JobSetSpec()).replicated_jobs[:MAX_JOBS]
        return {
            f"{job.name}-{index}": job.template.spec.size
            for job in jobs
            for index in range(min(job.replicas, MAX_JOBS // len(jobs) + 1) if job.pods else 0)
        }

    def gang_schedulers(self, config: ClusterConfig) -> tuple[str, ...]:
        return ()


JOBSET = JobSetKind(
    name="JobSet", title="JobSet", framework="jobset", spec=JobSetSpec, owns=(JOB_SERVICE, CLAIM)
)
