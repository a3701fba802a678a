"""What a live job is doing or waiting for, in a sentence or two.

The words hold no elapsed times, or every pass would have something new to store.
"""

from collections import defaultdict
from collections.abc import Sequence

from oarlock.model.cause import Cause, Obstacle
from oarlock.model.job import Role
from oarlock.model.member import Member
from oarlock.model.observation import Pod, Stage
from oarlock.model.replica import Replica, name_some
from oarlock.model.state import Phase
from oarlock.model.text import counted, format_time
from oarlock.model.timing import TIMING
from . import apart
from .describe import describe_exit
from .facts import Facts
from .nodes import explain_unreachable
from .stalls import find_stall

MAX_OBSTACLES = 3

_RANK = {cause: rank for rank, cause in enumerate(Cause)}
_STARTING = Obstacle(Cause.STARTING, "starting")


def explain_waiting(facts: Facts) -> tuple[Cause, str]:
    cause, message = explain_obstacles(facts)
    history = facts.state.history
    in_place = any(pod.container_restarts for pod in facts.pods.values())
    if facts.state.phase is Phase.RESTARTING and history and not in_place:
        # An ordinary start is not the news; what made it necessary is.
        ordinary = cause in (Cause.STARTING, Cause.WAITING_FOR_PEER)
        if cause is Cause.NODE_UNREACHABLE is history[-1].cause:
            return cause, message
        return history[-1].cause if ordinary else cause, f"{history[-1].message} {message}"
    return cause, message


def explain_running(facts: Facts) -> tuple[Cause, str]:
    total = len(facts.job.replicas)
    if trouble := explain_lost_pods(facts):
        return trouble
    if facts.finish_by is not None and facts.finish_by != float("inf") and facts.unfinished:
        message = f"The work is done. Waiting up to {facts.job.finish_grace:g} s for"
        return Cause.FINISHING, f"{message} {name_some(facts.unfinished)} to finish."
    if facts.goal_reached_at is not None and facts.settling and not facts.unfinished:
        sidecars = {name for replica in facts.settling for name in facts.pods[replica].sidecars}
        grace = facts.job.settings.sidecar_grace
        wait = f"up to {grace:g} s for the sidecar {', '.join(sorted(sidecars))}"
        wait = wait if sidecars else "for its pods"
        return Cause.FINISHING, f"The work is done. Waiting {wait} to end."
    if dead := {r: end for r in facts.running if (end := facts.pods[r].failed_sidecar)}:
        kept = "Its restartPolicy does not restart that, and the replica fails when it ends."
        return Cause.SIDECAR_FAILED, f"{min(dead)} {describe_exit(dead[min(dead)])[1]}. {kept}"
    if ending := facts.first_failure:
        others = f"No policy answers that, so {len(facts.running)} of {total} replicas run on"
        return ending.cause, f"{ending.message} {others}; they may be waiting for it."
    if len(facts.started) < total:
        cause, message = explain_obstacles(facts)
        return cause, f"{len(facts.started)} of {total} replicas have started. {message}"
    if stall := find_stall(facts):
        return Cause.STALLED, stall.message
    if apart.are_training_apart(facts):
        return Cause.NEVER_MET, apart.MESSAGE
    running = len(facts.running)
    if running < total:
        return Cause.TRAINING, f"Running: {running} of {total} replicas; the rest have succeeded."
    return Cause.TRAINING, f"All {total} replicas are running." if total > 1 else "It is running."


def explain_lost_pods(facts: Facts) -> tuple[Cause, str] | None:
    """Pods that are out of reach: on a silent node, or not going although they were deleted."""
    if unreachable := explain_unreachable(facts):
        return Cause.NODE_UNREACHABLE, unreachable
    stuck = name_stuck(facts.seen.pods, facts.now)
    return (Cause.STUCK_TERMINATING, stuck) if stuck else None


def name_stuck(pods: Sequence[Pod], now: float) -> str | None:
    overdue = now - TIMING.stuck_after
    stuck = [pod for pod in pods if pod.deletion_deadline and pod.deletion_deadline <= overdue]
    if not stuck:
        return None
    first = min(stuck, key=lambda pod: pod.replica)
    others = len(stuck) - 1
    where = f" on {first.node}" if first.node else ""
    more = f", like {counted(others, 'other pod')}" if others else ""
    held = f" It is held by the finalizer {first.finalizers[0]}." if first.finalizers else ""
    return f"Pod {first.name} is stuck terminating{where}{more}.{held}"


def explain_obstacles(facts: Facts) -> tuple[Cause, str]:
    if trouble := explain_lost_pods(facts):
        return trouble
    groups: dict[Obstacle, list[Replica]] = defaultdict(list)
    for role in facts.job.roles.values():
        absent, held = _why_absent(facts, role), _why_held(facts, role)
        for replica in role.members:
            if replica not in facts.started:
                member = facts.current.get(replica)
                groups[_why_pending(facts, member, held) if member else absent].append(replica)
    if not groups:
        return Cause.STARTING, "Every replica has started."
    ranked = sorted(groups, key=lambda obstacle: (_RANK[obstacle.cause], groups[obstacle][0]))
    sentences = (
        f"Waiting for {name_some(groups[obstacle])}: {obstacle.detail.rstrip('.')}."
        for obstacle in ranked[:MAX_OBSTACLES]
    )
    return ranked[0].cause, " ".join(sentences)


def _why_pending(facts: Facts, member: Member, held: Obstacle) -> Obstacle:
    if member.pod.node is None and facts.seen.obstacle:
        return facts.seen.obstacle
    rebooted = member.obstacle and member.obstacle.cause is Cause.NODE_RESTARTED
    if member.exit and member.stage is not Stage.SUCCEEDED and not rebooted:
        cause, how = describe_exit(member.exit)
        if member.stage is Stage.FAILED:
            return Obstacle(Cause.STARTING, f"it {how}")
        cause = Cause.CRASH_LOOP if cause is Cause.CRASHED else cause
        return Obstacle(cause, f"it {how}, and its container is being restarted")
    return member.obstacle or (held if member.held else _STARTING)


def _why_held(facts: Facts, role: Role) -> Obstacle:
    if not facts.may_launch:
        return _why_absent(facts, role)
    if role.gate is None or role.name in facts.open_gates:
        return _STARTING
    if not role.gate.until_started:
        return Obstacle(Cause.WAITING_FOR_PEER, "held until every peer has an address")
    until = "is ready" if role.gate.until_ready else "has started"
    return Obstacle(Cause.WAITING_FOR_PEER, f"held until {name_some(role.gate.peers)} {until}")


def _why_absent(facts: Facts, role: Role) -> Obstacle:
    not_before = facts.state.not_before
    if refusal := facts.seen.create_errors.get(role.name):
        return refusal
    if not_before is not None and not facts.due(not_before):
        return Obstacle(Cause.STARTING, f"backing off until {format_time(not_before)}")
    if facts.stale:
        return Obstacle(Cause.STARTING, "the last attempt is being stopped")
    if stray := min(facts.seen.strays, key=lambda pod: (pod.leaving, pod.name), default=None):
        if stray.leaving:
            detail = f"the pod {stray.name} of an earlier job is still there"
            return Obstacle(Cause.STARTING, detail)
        detail = f"the pod {stray.name} may still be training, and the job no longer owns it"
        return Obstacle(Cause.REFUSED, f"{detail}: delete that pod")
    if role.after and (awaited := role.after.succeeded - facts.confirmed):
        detail = f"not created until {name_some(awaited)} has succeeded"
        return Obstacle(Cause.WAITING_FOR_PEER, detail)
    if role.after and role.name not in facts.creatable:
        needed = frozenset[Replica]().union(*(quorum.members for quorum in role.after.quorums))
        detail = f"not created until {name_some(needed)} has started"
        return Obstacle(Cause.WAITING_FOR_PEER, detail)
    return facts.seen.obstacle or Obstacle(Cause.STARTING, "being created")
