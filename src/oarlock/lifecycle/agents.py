"""Whether a job has agents, why not, and what they are told whichever rule decides."""

import re
from collections.abc import Iterator

from oarlock.agent import UNFIT, protocol
from oarlock.model.cause import Cause
from oarlock.model.job import Role
from oarlock.model.member import Member
from oarlock.model.plan import Tell
from oarlock.model.replica import name_some
from .blame import ends_attempt
from .facts import Facts
from .kept import explain_keeping, free_memory
from .stalls import LAST_LOOK, find_stall

# How a shell, a shim and the interpreter itself say that there is no Python to run.
_NO_PYTHON = re.compile(
    rf"{UNFIT}|python[\d.]*:? (is )?(command )?not found|python[\d.]*: error while loading"
    r"|Fatal Python error: (init_|Py_Init|Failed to import encodings)"
)


def why_no_agent(facts: Facts, role: Role) -> str | None:
    """None if the role's new pods get the agent. Nothing else decides that."""
    settings = facts.job.settings
    if not (settings.asks_for_agent or (facts.seen.local and settings.agent is None)):
        return 'the annotation oarlock/agent is not "true"'
    if facts.seen.no_agents:
        return facts.seen.no_agents
    if facts.state.without_agent:
        return "that needs a whole Python 3.8 or later in the image"
    if len(role.main_containers) > 1:
        return f"{role.name} has several training containers"
    if not role.has_command:
        return f"the container of {role.name} has no `command`"
    return None


def explain_absence(facts: Facts) -> str:
    reasons = (why_no_agent(facts, role) for role in facts.job.roles.values())
    why = next(filter(None, reasons), None)
    if not why and any(not pod.has_agent for pod in facts.pods.values()):
        why = "its pods were made before it asked for one: `oarlock restart` makes new ones"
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
    reports = [member.report for member in running if member.report]
    sentences = []
    if note := min(filter(None, (report.note for report in reports)), default=""):
        sentences.append(f"Nothing is preloaded: {note}.")
    if any(report.uncounted for report in reports):
        sentences.append("Its steps run in a compiled graph, where they cannot be counted.")
    return " ".join(filter(None, [*sentences, explain_keeping(facts)]))


def lack_python(facts: Facts) -> bool:
    """Whether an agent could not start in its image."""
    if facts.seen.local or facts.state.without_agent:
        return False
    unheard = (m for m in facts.current.values() if m.pod.has_agent and not m.report)
    return any(map(_lacks_python, unheard))


def _lacks_python(member: Member) -> bool:
    if member.obstacle and member.obstacle.cause in (Cause.MISSING_OBJECT, Cause.REFUSED):
        # CRI-O does not create the container, so it has no exit.
        return bool(
            re.search(
                r"executable file.{0,200}python|python.{0,9}: executable", member.obstacle.detail
            )
        )
    end = member.exit or member.pod.last_crash
    if not end or end.init_container:
        return False
    if end.reason in ("StartError", "ContainerCannotRun"):
        return "python" in end.log
    return bool(_NO_PYTHON.search(end.log or (member.log.exited.excerpt if member.log else "")))


def orders(facts: Facts) -> Iterator[Tell]:
    yield from _send_away(facts)
    if facts.state.phase.live and facts.seen.agents:
        yield from _pass_notice_on(facts)
        yield from _end_hung_keepers(facts)
        yield from free_memory(facts)
        stall = facts.job.settings.hang_timeout and find_stall(facts)
        for member in stall.unseen if stall else ():
            yield Tell(member.pod, {"do": "look", "look": LAST_LOOK})


def _pass_notice_on(facts: Facts) -> Iterator[Tell]:
    """A save takes every rank. But a kubelet says why it stops a pod only once that has ended."""
    if any(ends_attempt(facts, member.replica) for member in facts.told_to_stop):
        for member in facts.current.values():
            if member.phase == protocol.RUNNING and not member.stopped_by:
                yield from ask_to_stop(facts, member)


def _end_hung_keepers(facts: Facts) -> Iterator[Tell]:
    """They hold SIGTERM back for a snapshot, which a hang would keep them from until SIGKILL."""
    state = facts.state
    if state.last_end and state.last_end.cause is Cause.STALLED:
        for member in facts.members:
            report = member.report
            if report and report.kept and member.attempt < state.attempt_of(member.replica):
                for tell in ask_to_stop(facts, member):
                    yield Tell(tell.pod, {**tell.order, "hung": True})


def ask_to_stop(facts: Facts, member: Member, patience: float | None = None) -> Iterator[Tell]:
    """A preStop hook must run before the signal comes, so such a pod is left to its kubelet."""
    role = facts.job.roles.get(member.replica.role)
    if role and not role.main_container(role.template["spec"]).get("lifecycle"):
        order: protocol.Order = {"do": "stop", "attempt": member.attempt}
        yield Tell(member.pod, {**order, "patience": patience} if patience else order)


def _send_away(facts: Facts) -> Iterator[Tell]:
    """Agents that wait for a restart which will not come, and hung replicas that are tolerated."""
    state = facts.state
    if not (state.phase.final or state.failed):
        return
    stalled = {end.replica for end in state.history if end.cause is Cause.STALLED}
    hung = state.failed if None in stalled else stalled & state.failed
    for member in facts.members:
        given_up = state.phase.final or member.replica in state.failed
        hangs = member.replica in hung and member.silent_at and not state.phase.final
        if hangs or (given_up and member.phase == protocol.FAILED):
            yield Tell(member.pod, {"do": "leave", "attempt": member.attempt})


def next_silence(facts: Facts) -> float | None:
    """When the first agent that is heard may no longer be."""
    moments = (member.silent_at for member in facts.members)
    return min((at for at in moments if at and at > facts.now), default=None)
