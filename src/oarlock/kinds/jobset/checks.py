"""What is wrong with replicated jobs, or not supported. Paths start inside a JobSet's spec."""

from collections.abc import Iterator

from oarlock.kinds.metadata import check_label, check_size
from oarlock.manifest.schema.advice import check_known
from oarlock.manifest.schema.template import check_template
from oarlock.model.problem import FieldPath, Problem
from .exclusive import check_annotations
from .policies import action_for
from .spec import JobSetSpec, JobSpec, ReplicatedJob

# Each is a role, and every pod carries the sizes of all roles.
MAX_JOBS = 2000

_UNSUPPORTED = {
    "backoffLimitPerIndex": "use backoffLimit",
    "maxFailedIndexes": "use backoffLimit",
    "successPolicy": "put the pods that decide in a replicated job, and target that",
    "selector": "remove it",
    "manualSelector": "remove it",
    "managedBy": "remove it",
}


def check(spec: JobSetSpec) -> Iterator[Problem]:
    jobs = spec.replicated_jobs
    if not any(job.pods for job in jobs):
        yield Problem(("replicatedJobs",), "has no pods: add a replicated job")
    if (count := sum(job.replicas for job in jobs)) > MAX_JOBS:
        message = f"makes {count} Jobs, and at most {MAX_JOBS} are supported: use parallelism"
        yield Problem(("replicatedJobs",), message)
        return
    yield from check_size(sum(job.pods for job in jobs), ("replicatedJobs",))
    names = [job.name for job in jobs]
    for index, job in enumerate(jobs):
        yield from _check_job(spec, job, names[:index], ("replicatedJobs", index))
    yield from _check_policies(spec, names)
    yield from _check_coordinator(spec)
    if spec.network.subdomain:
        yield from check_label(spec.network.subdomain, ("network", "subdomain"))
    for index, policy in enumerate(spec.volume_claim_policies):
        for position, claim in enumerate(policy.templates):
            path = ("volumeClaimPolicies", index, "templates", position, "metadata", "name")
            yield from check_label(claim.metadata.name, path)


def longest_suffix(spec: JobSetSpec) -> str:
    """What the longest host name adds to the name of the job."""
    jobs = (job for job in spec.replicated_jobs if job.pods)
    suffixes = (f"-{job.name}-{job.replicas - 1}-{job.template.spec.size - 1}" for job in jobs)
    return max(suffixes, key=len, default="")


def _check_job(
    spec: JobSetSpec, job: ReplicatedJob, earlier: list[str], path: FieldPath
) -> Iterator[Problem]:
    yield from check_label(job.name, (*path, "name"))
    if job.name in earlier:
        yield Problem((*path, "name"), f'is the second "{job.name}": rename one of them')
    for index, other in enumerate(job.depends_on):
        here = (*path, "dependsOn", index, "name")
        yield from check_known(other.name, earlier, "an earlier replicated job", here)
    if job.depends_on and spec.in_order:
        yield Problem((*path, "dependsOn"), "cannot go with startupPolicy InOrder: keep one")
    metadata = (*path, "template", "metadata", "annotations")
    yield from check_annotations(job.template.metadata.annotations, metadata)

    batch = job.template.spec
    path = (*path, "template", "spec")
    yield from _check_indexed(batch, path)
    written = batch.model_dump(by_alias=True, exclude={"template"})
    for field, remedy in _UNSUPPORTED.items():
        if written[field] is not None and written[field] is not False:
            yield Problem((*path, field), f"a Job's {field} is not supported: {remedy}")
    if deadline := batch.active_deadline_seconds:
        shared = all(
            other.template.spec.active_deadline_seconds == deadline and not other.depends_on
            for other in spec.replicated_jobs
        )
        if not shared or action_for(spec, job, "DeadlineExceeded").restarts != 0:
            message = "is supported only as the deadline of the whole set, with no restart after it"
            remedy = "give every Job the same, or put it in the pod's spec"
            yield Problem((*path, "activeDeadlineSeconds"), f"{message}: {remedy}")
    problems = check_template(batch.template, (*path, "template"), spec.claim_names)
    yield from problems
    if all(problem.warning or problem.advisory for problem in problems):
        yield from _check_restarts(batch, path)


def _check_indexed(batch: JobSpec, path: FieldPath) -> Iterator[Problem]:
    if batch.completion_mode != "Indexed":
        message = "Jobs that are not indexed are not supported: write Indexed"
        yield Problem((*path, "completionMode"), message)
    elif (1 if batch.completions is None else batch.completions) != batch.size:
        message = "work queues are not supported, where it differs from parallelism"
        yield Problem((*path, "completions"), f"{message}: make both {batch.size}")


def _check_restarts(batch: JobSpec, path: FieldPath) -> Iterator[Problem]:
    pod = batch.template["spec"]
    if pod.get("restartPolicy") == "Always":
        message = "cannot be Always in a Job: write OnFailure or Never"
        yield Problem((*path, "template", "spec", "restartPolicy"), message)
    for index, rule in enumerate(batch.pod_failure_policy.rules):
        here = (*path, "podFailurePolicy", "rules", index)
        if rule.action == "FailIndex":
            yield Problem((*here, "action"), "FailIndex is not supported: use FailJob")
        if bool(rule.on_exit_codes) == bool(rule.on_pod_conditions):
            yield Problem(here, "needs either onExitCodes or onPodConditions: write one of them")
        for position, condition in enumerate(rule.on_pod_conditions):
            if (condition.type, condition.status) != ("DisruptionTarget", "True"):
                message = "only the condition DisruptionTarget is supported: remove this one"
                yield Problem((*here, "onPodConditions", position), message)
        if rule.on_exit_codes and (name := rule.on_exit_codes.container_name):
            names = [container["name"] for container in pod["containers"]]
            here = (*here, "onExitCodes", "containerName")
            yield from check_known(name, names, "one of the pod's containers", here)
            if name in names and len(names) > 1:
                message = "is ignored: the rule covers the exit code of any container"
                yield Problem(here, message, warning=True)


def _check_policies(spec: JobSetSpec, names: list[str]) -> Iterator[Problem]:
    def targets(written: list[str], *path: str | int) -> Iterator[Problem]:
        for index, name in enumerate(written):
            here = (*path, "targetReplicatedJobs", index)
            yield from check_known(name, names, "a replicated job", here)

    decisive = spec.success_policy.target_replicated_jobs
    yield from targets(decisive, "successPolicy")
    sizes = [job.pods for job in spec.replicated_jobs if job.name in decisive]
    if sizes and not any(sizes):
        yield Problem(("successPolicy",), "targets only jobs with no pods: name one that has some")
    if not (policy := spec.failure_policy):
        return
    if policy.restart_strategy == "InPlaceRestart":
        message = "the alpha feature InPlaceRestart is not supported: remove it"
        remedy = 'the annotation oarlock/agent: "true" restarts in place'
        yield Problem(("failurePolicy", "restartStrategy"), f"{message}; {remedy}")
    for index, rule in enumerate(policy.rules):
        here = ("failurePolicy", "rules", index)
        yield from targets(rule.target_replicated_jobs, *here)
        if "JobSet" not in rule.action:
            instead = rule.action.replace("Job", "JobSet")
            message = f"the alpha feature {rule.action} is not supported: use {instead}"
            yield Problem((*here, "action"), message)
        if rule.on_job_failure_message_patterns:
            message = "is not supported, as no Job writes a message: use onJobFailureReasons"
            yield Problem((*here, "onJobFailureMessagePatterns"), message)


def _check_coordinator(spec: JobSetSpec) -> Iterator[Problem]:
    if not (wanted := spec.coordinator):
        return
    jobs = {job.name: job for job in spec.replicated_jobs}
    path = ("coordinator", "replicatedJob")
    yield from check_known(wanted.replicated_job, jobs, "a replicated job", path)
    if job := jobs.get(wanted.replicated_job):
        for field, index, count in (
            ("jobIndex", wanted.job_index, job.replicas),
            ("podIndex", wanted.pod_index, job.template.spec.size),
        ):
            if index >= count:
                yield Problem(("coordinator", field), f"must be below {count}, not {index}")
