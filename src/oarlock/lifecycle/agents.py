"""Whether a job has agents, why not, and which of them should leave."""

from collections.abc import Iterator

from oarlock.agent import TOO_OLD, protocol
from oarlock.model.cause import Cause
from oarlock.model.job import Role
from oarlock.model.plan import Tell
from oarlock.model.replica import name_some
from .facts import Facts


def why_no_agent(facts: Facts, role: Role) -> str | None:
    """None if the role's new pods get the agent. Nothing else decides that."""
    settings = facts.job.settings
    if not (settings.asks_for_agent or (facts.seen.local and settings.agent is None)):
        return 'the annotation oarlock/agent is not "true"'
    if facts.seen.no_agents:
        return facts.seen.no_agents
    if facts.state.without_agent:
        return "that needs Python 3.8 or later in the image"
    if len(role.main_containers) > 1:
        return f"{role.name} has several training containers"
    if not role.main_container(role.template["spec"]).get("command"):
        return f"the container of {role.name} has no `command`"
    return None


def explain_absence(facts: Facts) -> str:
    reasons = (why_no_agent(facts, role) for role in facts.job.roles.values())
    why = next(filter(None, reasons), None)
    return f"It runs without the agent, since {why}." if why else ""


def explain_trouble(facts: Facts) -> str:
    """What keeps the agents that run from doing all that was asked of them."""
    running = [facts.current[replica] for replica in facts.running]
    if silent := [member for member in running if facts.due(member.silent_at)]:
        names = name_some(member.replica for member in silent)
        message = f"The agent of {names} is not heard, so a hang would go unseen."
        if any(member.pod.created_at < facts.seen.certified_since for member in silent):
            message += (
                " The operator's Secret oarlock-agents was replaced after the pods were made, so"
                " they do not trust it: `oarlock restart` makes new ones."
            )
        return message
    notes = (member.report.note for member in running if member.report)
    note = min(filter(None, notes), default="")
    return f"Nothing is preloaded: {note}." if note else ""


def lack_python(facts: Facts) -> bool:
    """Whether an agent could not start in its image."""
    if facts.seen.local or facts.state.without_agent:
        return False
    for member in facts.current.values():
        end = member.exit
        if member.pod.has_agent and end and not (member.report or end.init_container):
            absent = end.reason in ("StartError", "ContainerCannotRun") and "python" in end.log
            if absent or TOO_OLD in end.log:
                return True
    return False


def send_away(facts: Facts) -> Iterator[Tell]:
    """Agents that wait for a restart which will not come, and hung replicas that are tolerated."""
    state = facts.state
    if not (state.phase.final or state.failed):
        return
    hung = {end.replica for end in state.history if end.cause is Cause.STALLED} & state.failed
    for member in facts.members:
        given_up = state.phase.final or member.replica in state.failed
        hangs = member.replica in hung and member.silent_at and not state.phase.final
        if hangs or (given_up and member.phase == protocol.FAILED):
            yield Tell(member.pod, {"do": "leave", "attempt": member.attempt})


def next_silence(facts: Facts) -> float | None:
    """When the first agent that is heard may no longer be."""
    moments = (member.silent_at for member in facts.members)
    return min((at for at in moments if at and at > facts.now), default=None)
