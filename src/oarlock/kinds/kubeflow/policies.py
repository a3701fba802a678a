"""A role's `restartPolicy`, as the lifecycle's policy rules."""

from collections.abc import Iterator, Mapping

from oarlock.frameworks.framework import Framework
from oarlock.model.job import DISRUPTIONS, LOSSES, PolicyRule, Response, Trigger
from .spec import RestartPolicy

# Higher codes stand for signals.
_OWN_EXIT_CODES = range(1, 128)


def policy_rules(
    role: str,
    restarts: Mapping[str, RestartPolicy],
    framework: Framework,
    scope: str,
    requeue: bool,
) -> Iterator[PolicyRule]:
    """What a role's restartPolicy means, given what the role is to its framework."""
    traits = framework.traits
    shell = traits.remote_shell
    apart = role in traits.independent or role not in framework.sizes
    independent = apart and scope != "group"
    alone = independent or {"auto": traits.rejoins, "replica": True, "group": False}[scope]
    restart = Response.RESTART_REPLICA if alone else Response.RESTART_GROUP
    give_up = Response.TOLERATE if role in traits.expendable else Response.FAIL
    if restarts[role] == "Never":
        # Upstream makes a deleted pod again under any policy. An idle MPI worker rarely has one,
        # so its loss is answered by whether the launcher can start again.
        if shell and role == shell.target and restarts[shell.caller] != "Never" and not alone:
            yield PolicyRule(role, DISRUPTIONS, Response.RESTART_GROUP)
        elif independent or (shell and role == shell.target):
            yield PolicyRule(role, DISRUPTIONS, Response.RESTART_REPLICA)
        elif requeue:
            yield PolicyRule(role, DISRUPTIONS, restart)
        yield PolicyRule(role, LOSSES, give_up, "its restartPolicy is Never")
        return
    failed = frozenset({Trigger.FAILED})
    if restarts[role] == "ExitCode":
        source = "its restartPolicy is ExitCode, and codes below 128 are permanent"
        yield PolicyRule(role, failed, give_up, source, _OWN_EXIT_CODES)
    if traits.failure_closes_group and scope == "auto":
        yield PolicyRule(
            role, failed, Response.RESTART_GROUP, "", _OWN_EXIT_CODES, launcher_codes=True
        )
    yield PolicyRule(role, LOSSES, restart)
