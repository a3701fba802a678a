"""Which pods restart in place, and what becomes of those that cannot have an agent.

A restart in place has three steps. The new attempt is stored. Every agent is told to stop, and
confirms by reporting the new attempt. Once no pod of the old attempt is left, all are released.
"""

from collections.abc import Iterator, Sequence

from oarlock.agent import protocol
from oarlock.lifecycle import nodes, teardown
from oarlock.lifecycle.facts import Facts
from oarlock.model.agent import template_digest
from oarlock.model.cause import Cause, Trait
from oarlock.model.observation import Pod, Stage
from oarlock.model.plan import Action, Dismiss, Restart
from oarlock.model.replica import name_some

# After so many failures in a row with no progress, new pods may cure what new processes did not.
MAX_STREAK = 3
DEFAULT_GRACE = 30


def end_attempts(facts: Facts, pods: Sequence[Pod]) -> Iterator[Action]:
    """Restart in place those of `pods` that can, and delete the others."""
    state, job, roles = facts.state, facts.job, facts.job.roles
    last = state.last_end
    futile = state.streak >= MAX_STREAK and last and last.cause is not Cause.RESTART_REQUESTED
    if not any(pod.agent for pod in pods) or not last or last.cause.has(Trait.NEW_PODS) or futile:
        yield from teardown.remove(facts, pods)
        return
    digests = {name: template_digest(role.template) for name, role in roles.items()}
    # With every pod on one node, nothing shows that there is another to go to.
    spread = len({pod.node for pod in facts.seen.pods}) > 1
    avoided = nodes.nodes_to_avoid(state, facts.now) if spread else ()
    for pod in pods:
        unchanged = pod.agent and pod.agent.template == digests.get(pod.replica.role)
        wanted = unchanged and pod.shape == job.shape and job.has(pod.replica)
        moves = pod.replica == last.replica and pod.node in avoided
        if wanted and not moves and _is_sound(facts, pod):
            spec = roles[pod.replica.role].template["spec"]
            own = spec.get("terminationGracePeriodSeconds", DEFAULT_GRACE)
            yield Restart(pod, state.attempt_of(pod.replica), teardown.grace(facts, pod) or own)
        else:
            yield from teardown.remove(facts, [pod])


def is_kept(pod: Pod) -> bool:
    """It was made for an earlier attempt."""
    return pod.agent is not None and pod.agent.labelled < pod.attempt


def dismissals(facts: Facts) -> Iterator[Action]:
    """Agents that wait for a restart which will not come, and hung replicas that are tolerated."""
    state = facts.state
    hung = {end.replica for end in state.history if end.cause is Cause.STALLED} & state.failed
    for pod in facts.seen.pods if state.phase.final or state.failed else ():
        given_up = state.phase.final or pod.replica in state.failed
        hangs = pod.replica in hung and pod.agent and not (pod.agent.gone or state.phase.final)
        if hangs or (given_up and pod.awaits_order):
            yield Dismiss(pod)


def lacking_python(facts: Facts) -> Pod | None:
    """A pod in which the agent could not start."""
    for pod in facts.current.values():
        end = pod.exit
        if end and pod.agent and not (pod.agent.report or end.init_container or facts.seen.prompt):
            absent = end.reason in ("StartError", "ContainerCannotRun") and "python" in end.log
            if (absent or protocol.TOO_OLD in end.log) and not facts.state.without_agent:
                return pod
    return None


def explain_agents(facts: Facts) -> str:
    """What keeps the agents from doing all that was asked of them."""
    if facts.state.without_agent:
        return "It runs without the agent, which needs Python 3.8 or later in the image."
    running = (facts.current[replica] for replica in facts.running)
    agents = {pod.replica: pod.agent for pod in running if pod.agent and not pod.agent.gone}
    if silent := [replica for replica, agent in agents.items() if facts.due(agent.silent_at)]:
        return f"The agent of {name_some(silent)} is not heard, so a hang would go unseen."
    notes = (agent.report.note for agent in agents.values() if agent.report)
    note = min(filter(None, notes), default="")
    return f"Nothing is preloaded: {note}." if note else ""


def timers(facts: Facts) -> Iterator[float | None]:
    """When the first agent that is heard may no longer be."""
    agents = (pod.agent for pod in facts.seen.pods if pod.agent and not pod.agent.gone)
    yield min((agent.silent_at for agent in agents if agent.silent_at > facts.now), default=None)


def _is_sound(facts: Facts, pod: Pod) -> bool:
    agent = pod.agent
    if not agent or agent.gone or facts.due(agent.silent_at):
        return False
    # One that runs and has not reported yet may be looking for a new leader.
    has_started = agent.report is not None or pod.stage is Stage.RUNNING
    is_going = pod.deletion_deadline is not None or pod.stopped or pod.disruption
    is_sick = pod.failed_sidecar or pod.node_problem or pod in facts.unreachable
    return has_started and not is_going and not is_sick
