"""Which pods restart in place.

A restart in place has three steps. The new attempt is stored. Every agent is told to stop, and
confirms by reporting the new attempt. Once no pod of the old attempt is left, all are released.
"""

from collections.abc import Iterator, Sequence

from oarlock.lifecycle import nodes, teardown
from oarlock.lifecycle.facts import Facts
from oarlock.model.agent import template_digest
from oarlock.model.cause import Cause, Trait
from oarlock.model.member import Member
from oarlock.model.observation import Stage
from oarlock.model.plan import Action, Restart
from oarlock.model.podspec import grace_period

# After so many failures in a row with no progress, new pods may cure what new processes did not.
MAX_STREAK = 3


def end_attempts(facts: Facts, members: Sequence[Member]) -> Iterator[Action]:
    """Restart in place those of `members` that can, and delete the pods of the others."""
    state, job, last = facts.state, facts.job, facts.state.last_end
    if not last or last.cause.has(Trait.NEW_PODS) or not any(m.pod.template for m in members):
        yield from teardown.remove(facts, members)
        return
    futile = state.streak >= MAX_STREAK and last.cause is not Cause.RESTART_REQUESTED
    digests = {name: template_digest(role.template) for name, role in job.roles.items()}
    # With every pod on one node, nothing shows that there is another to go to.
    spread = len({pod.node for pod in facts.seen.pods}) > 1
    avoided = nodes.nodes_to_avoid(state, facts.now) if spread else ()
    for member in members:
        pod, replica = member.pod, member.replica
        fits = job.has(replica) and (pod.template, pod.shape) == (digests[replica.role], job.shape)
        moves = replica == last.replica and pod.node in avoided
        if fits and not (futile or moves) and _can_restart(facts, member):
            own = grace_period(job.roles[replica.role].template["spec"])
            yield Restart(pod, state.attempt_of(replica), teardown.grace(facts, member) or own)
        else:
            yield from teardown.remove(facts, [member])


def _can_restart(facts: Facts, member: Member) -> bool:
    pod = member.pod
    listens = member.silent_at is not None and not facts.due(member.silent_at)
    # An agent that runs and has not reported yet may be looking for a new leader.
    has_started = member.report is not None or member.stage is Stage.RUNNING
    is_going = pod.deletion_deadline is not None or pod.stopped or member.disruption
    is_sick = pod.failed_sidecar or pod.node_problem or facts.is_unreachable(pod)
    return listens and has_started and not is_going and not is_sick
