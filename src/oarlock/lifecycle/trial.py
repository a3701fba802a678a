"""A restart in place is a bet that the container is as good as new, and so is on trial.

Lock files, a cloned repository and a Secret's old value outlive a process. So until the attempt
has made a step, or has run for as long as the last one took to start and a margin, a failure or a
stall is blamed on the container. That costs no retry, and the job gets new pods from then on. A
failure of the program's own comes again there, and is counted once.
"""

from collections.abc import Iterator

from oarlock.model.agent import Trial
from oarlock.model.failure import Symptom
from oarlock.model.job import Response, Role, Trigger
from oarlock.model.member import Member
from oarlock.model.podspec import has_more_than_processes
from .blame import Incident
from .facts import Facts
from .stalls import RECHECK, heard_members, watched_members


def failed_on_trial(facts: Facts, incident: Incident) -> list[Member]:
    """The members whose containers may be why it happened."""
    is_programs = (
        incident.trigger is Trigger.FAILED and incident.failure.symptom is not Symptom.GPU_FAULT
    )
    if not is_programs or incident.policy.response is Response.COMPLETE:
        return []
    attempt = facts.state.attempt_of(incident.replica)
    reused = {m: trial for m, trial in _trials(facts).items() if m.attempt == attempt}
    if reused and _repeats(facts, incident):
        return list(reused)
    return [m for m, trial in reused.items() if _is_open(facts, m, trial, trial.ran)]


def stalled_on_trial(facts: Facts) -> list[Member]:
    """The members that should have got under way by now, if nothing that starts is at work."""
    reports = heard_members(facts) if facts.in_stages else watched_members(facts)
    # Ranks that make steps by themselves are not what the others wait for.
    still = min((each.still for each in reports.values() if not each.has_stepped), default=0.0)
    return [
        member
        for member, trial in _trials(facts).items()
        if member in reports and still >= _margin(facts)
        if trial.ran >= trial.took + _margin(facts)
        and _is_open(facts, member, trial, trial.ran - still)
    ]


def timers(facts: Facts) -> Iterator[float]:
    for member, trial in _trials(facts).items():
        report = member.report
        if report and not member.exit and _is_open(facts, member, trial, trial.ran - report.still):
            left = _margin(facts) - min(trial.ran - trial.took, report.still)
            yield max(report.at + left, facts.now + 2 * RECHECK)


def _trials(facts: Facts) -> dict[Member, Trial]:
    if facts.goal_reached_at is not None or facts.job.blocked:
        return {}
    members = (m for m in facts.current.values() if m.replica not in facts.ended)
    trials = {m: m.report.trial for m in members if m.report and m.report.trial}
    if facts.seen.local and not facts.job.settings.preload:
        # Processes on one machine share its files, whichever pod they are of.
        specs = {m: facts.job.roles[m.replica.role].template["spec"] for m in trials}
        return {m: trial for m, trial in trials.items() if has_more_than_processes(specs[m])}
    return trials


def _is_open(facts: Facts, member: Member, trial: Trial, age: float) -> bool:
    """Whether the trial was still on when the command had run for `age`."""
    if trial.stepped:
        return not (member.report and member.report.has_stepped)
    return member.attempt not in facts.stepping and age <= trial.took + _margin(facts)


def _margin(facts: Facts) -> float:
    return max(facts.job.settings.stall_after / 3, 3.0)


def _repeats(facts: Facts, incident: Incident) -> bool:
    """The same line has failed again, and a new container might have a corrected value."""
    last, line = facts.state.last_end, incident.failure.where
    role = facts.job.roles[incident.replica.role]
    return bool(last and line and last.line == line) and _reads_objects(role)


def _reads_objects(role: Role) -> bool:
    container = role.main_container(role.template["spec"])
    sources = (entry.get("valueFrom") or {} for entry in container.get("env", ()))
    named = any(source.keys() & {"secretKeyRef", "configMapKeyRef"} for source in sources)
    return named or bool(container.get("envFrom"))
