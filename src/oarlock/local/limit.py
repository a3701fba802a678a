"""A cluster may retry a job for ever. Somebody is waiting for a local run."""

from dataclasses import replace

from oarlock.model.job import Job, RetryLimit, Trigger

DEFAULT = RetryLimit(
    3, "a local run stops after 3 restarts, unless backoffLimit or --max-restarts allows more"
)


def limited(job: Job, max_restarts: int | None) -> Job:
    if max_restarts is not None:
        limit = RetryLimit(max_restarts, f"--max-restarts is {max_restarts}")
        return replace(job, retry_limit=limit)
    # Pods that restart in place never fail, so a limit on their failures is no limit.
    in_place = all(role.pod_restart != "Never" for role in job.roles.values())
    if job.retry_limit is None or (in_place and not ends_crash_loops(job)):
        return replace(job, retry_limit=DEFAULT)
    return job


def ends_crash_loops(job: Job) -> bool:
    counts = job.retry_limit is not None and job.retry_limit.counts_container_restarts
    return counts or any(Trigger.CRASH_LOOP in each.triggers for each in job.policy_rules)
