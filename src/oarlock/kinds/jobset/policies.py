"""A Job's back-off and pod failure policy, and its set's failure policy, as policy rules.

Upstream has two levels. A Job replaces failed pods up to `backoffLimit`, and then fails. The set
makes all of its Jobs again up to `maxRestarts`, each with a fresh back-off. Here there is one
count of retries, and it allows as many failures as those two levels would.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from oarlock.model.job import DISRUPTIONS, LOSSES, PolicyRule, Response, RetryLimit, Trigger
from .spec import FailureReason, JobSetSpec, PodFailureRule, ReplicatedJob

ANY_SUCCEEDS = PolicyRule(
    "", frozenset({Trigger.ROLE_COMPLETED}), Response.COMPLETE, "its successPolicy is Any"
)
_FAILED = frozenset({Trigger.FAILED})
_EXIT_CODES = frozenset(range(1, 256))


class SetAction(NamedTuple):
    """What the set does when one of its Jobs has failed."""

    # How often it starts again. None is without end.
    restarts: int | None
    # The manifest's words for that, and the reason of the Failed condition that follows.
    source: str = ""
    reason: str = ""


def action_for(spec: JobSetSpec, job: ReplicatedJob, reason: FailureReason) -> SetAction:
    if not (policy := spec.failure_policy):
        return SetAction(0)
    matching = (
        rule.action
        for rule in policy.rules
        if reason in (rule.on_job_failure_reasons or [reason])
        and job.name in (rule.target_replicated_jobs or [job.name])
    )
    match next(matching, "RestartJobSet"):
        case "FailJobSet":
            source = "its failurePolicy says FailJobSet"
            return SetAction(0, source, "FailJobSetFailurePolicyAction")
        case "RestartJobSet":
            source = f"maxRestarts is {policy.max_restarts}"
            return SetAction(policy.max_restarts, source, "ReachedMaxRestarts")
    return SetAction(None)


def retry_limit(spec: JobSetSpec) -> RetryLimit | None:
    """The most that any failure allows. A rule that allows less has a limit of its own."""
    limits = [_after_back_off(spec, job) for job in spec.replicated_jobs if job.pods]
    for job in spec.replicated_jobs:
        if any(rule.action == "FailJob" for rule in job.template.spec.pod_failure_policy.rules):
            limits.append(action_for(spec, job, "PodFailurePolicy"))
    finite = [RetryLimit(n, source, reason=reason) for n, source, reason in limits if n is not None]
    return max(finite, key=lambda limit: limit.allowed, default=None)


def policy_rules(
    spec: JobSetSpec, job: ReplicatedJob, limit: RetryLimit | None, *, alone: bool
) -> Iterator[PolicyRule]:
    """The rules for each Job of `job`, with no role yet. If `alone`, a retry spares the peers."""
    retry = Response.RESTART_REPLICA if alone else Response.RESTART_GROUP
    rule = partial(PolicyRule, "", launcher_codes=True)

    def by_the_set(when: PolicyRule, action: SetAction) -> Iterator[PolicyRule]:
        restart = replace(when, response=Response.RESTART_GROUP)
        give_up = replace(when, response=Response.FAIL, source=action.source, reason=action.reason)
        if action.restarts is None:
            yield replace(restart, free=True)
        elif action.restarts == 0:
            yield give_up
        elif when.triggers == DISRUPTIONS or (limit and action.restarts == limit.allowed):
            yield restart
        else:
            yield from (replace(restart, until_retries=action.restarts), give_up)

    def counted(when: PolicyRule) -> Iterator[PolicyRule]:
        action = _after_back_off(spec, job)
        back_off = job.template.spec.backoff_limit
        if back_off and (when.triggers == DISRUPTIONS or action.restarts is None) and alone:
            yield replace(when, free=action.restarts is None)
        elif back_off and alone:
            yield replace(when, until_retries=back_off)
        yield from by_the_set(when, action)

    for written in job.template.spec.pod_failure_policy.rules:
        triggers = _FAILED if written.on_exit_codes else DISRUPTIONS
        when = rule(triggers, retry, exit_codes=_exit_codes(written))
        if written.action == "Ignore":
            yield replace(when, free=True)
        elif written.action == "FailJob":
            action = action_for(spec, job, "PodFailurePolicy")
            source = _both("its podFailurePolicy says FailJob", action.source)
            yield from by_the_set(when, action._replace(source=source))
        else:
            yield from counted(when)
    for triggers in (DISRUPTIONS, LOSSES - DISRUPTIONS):
        yield from counted(rule(triggers, retry))


def _after_back_off(spec: JobSetSpec, job: ReplicatedJob) -> SetAction:
    """The retries of both levels together."""
    back_off = job.template.spec.backoff_limit
    restarts, source, reason = action_for(spec, job, "BackoffLimitExceeded")
    allowed = None if restarts is None else (back_off + 1) * (restarts + 1) - 1
    return SetAction(allowed, _both(f"backoffLimit is {back_off}", source), reason)


def _both(first: str, second: str) -> str:
    return f"{first}, and {second}" if second else first


def _exit_codes(rule: PodFailureRule) -> frozenset[int] | None:
    if not (codes := rule.on_exit_codes):
        return None
    listed = frozenset(codes.values)
    return listed if codes.operator == "In" else _EXIT_CODES - listed
