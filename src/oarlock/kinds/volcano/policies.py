"""Volcano's `policies`, as the lifecycle's policy rules."""

from collections.abc import Collection, Iterator, Sequence

from oarlock.manifest.schema.advice import check_known
from oarlock.model.job import LOSSES, PolicyRule, Response, Trigger
from oarlock.model.problem import FieldPath, Problem
from oarlock.model.text import parse_duration
from .spec import LifecyclePolicy, Task

_FAILED = frozenset({Trigger.FAILED, Trigger.EVICTED})
_EVENTS: dict[str, frozenset[Trigger]] = {
    "PodFailed": _FAILED,
    # Volcano means a deletion. An eviction by the kubelet leaves a failed pod.
    "PodEvicted": frozenset({Trigger.DELETED}),
    "PodPending": frozenset({Trigger.PENDING}),
    "TaskCompleted": frozenset({Trigger.ROLE_COMPLETED}),
    "TaskFailed": frozenset({Trigger.CRASH_LOOP}),
    "*": LOSSES | {Trigger.ROLE_COMPLETED, Trigger.CRASH_LOOP},
    # Volcano accepts it, and never raises it.
    "JobUpdated": frozenset(),
}
_ACTIONS = {
    "RestartJob": Response.RESTART_GROUP,
    "RestartTask": Response.RESTART_ROLE,
    "RestartPod": Response.RESTART_REPLICA,
    "AbortJob": Response.ABORT,
    "TerminateJob": Response.TERMINATE,
    "CompleteJob": Response.COMPLETE,
}


def policy_rules(
    role: str, task: Task, job_policies: Sequence[LifecyclePolicy]
) -> Iterator[PolicyRule]:
    """The task's policies, then the job's, then what Volcano does when none matches."""
    answered: frozenset[Trigger] = frozenset()
    for policy in (*task.policies, *job_policies):
        events = _events(policy)
        triggers = frozenset[Trigger]().union(*(_EVENTS[event] for event in events))
        if task.max_retry < 0:
            triggers -= {Trigger.CRASH_LOOP}
        if not policy.timeout:
            triggers -= {Trigger.PENDING}
        code = policy.exit_code
        on = f"exit code {code}" if code else " or ".join(events)
        yield PolicyRule(
            role,
            frozenset({Trigger.FAILED}) if code else triggers - answered,
            _ACTIONS[policy.action],
            source=f"the policy for {on} is {policy.action}",
            exit_codes=(code,) if code else None,
            in_place=True,
            restarts=task.max_retry or 3,
            delay=parse_duration(policy.timeout or "0"),
        )
        answered |= triggers
    yield PolicyRule(role, frozenset({Trigger.DELETED}), Response.RESTART_REPLICA)
    yield PolicyRule(role, _FAILED, Response.TOLERATE)


def check_policies(policies: Sequence[LifecyclePolicy], path: FieldPath) -> Iterator[Problem]:
    seen: list[object] = []
    for index, policy in enumerate(policies):
        here = (*path, index)
        events = _events(policy)
        yield from _check_word(policy.action, _ACTIONS, (*here, "action"))
        for event in events:
            key = "event" if event == policy.event else "events"
            yield from _check_word(event, _EVENTS, (*here, key))
        if bool(events) == (policy.exit_code is not None):
            yield Problem(here, "needs either an event or an exitCode: write exactly one of them")
        if policy.exit_code == 0:
            yield Problem((*here, "exitCode"), "cannot be 0: use the event TaskCompleted")
        for match in (*events, *filter(None, [policy.exit_code])):
            if match in seen:
                yield Problem(here, f"is the second policy for {match}: keep one")
            seen.append(match)
        yield from _check_timeout(policy, (*here, "timeout"))
    if "*" in seen and any(isinstance(key, str) and key != "*" for key in seen):
        yield Problem(path, 'has "*" beside other events: keep one or the other')


def _check_timeout(policy: LifecyclePolicy, path: FieldPath) -> Iterator[Problem]:
    if policy.timeout is None:
        return
    try:
        parse_duration(policy.timeout)
    except ValueError as error:
        yield Problem(path, str(error))
    if {"PodEvicted", "*"}.intersection(_events(policy)):
        yield Problem(path, "is not supported for PodEvicted or *: remove it")


def _check_word(word: str, supported: Collection[str], path: FieldPath) -> Iterator[Problem]:
    if not word:
        yield Problem(path, f"is required: use one of {', '.join(supported)}")
    else:
        yield from check_known(word, supported, "supported", path)


def _events(policy: LifecyclePolicy) -> list[str]:
    return list(dict.fromkeys(filter(None, [policy.event, *policy.events])))
