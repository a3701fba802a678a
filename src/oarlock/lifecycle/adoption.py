"""Taking over an attempt that another controller began.

The switch itself must stop no pod and end no job, since the job's owner chose the old
controller's behaviour. So that attempt ends by the old rules, which its kind gives as
`Job.upstream_terms`. Ours begin with the next attempt, whose state has no `adopted_at`.
"""

from dataclasses import replace

from oarlock.model.observation import Observation, Pod, Stage
from oarlock.model.state import State


def adopt(state: State, seen: Observation, now: float) -> State:
    """Make a state that was read from another controller's status our own, unless it is final."""
    if not state.foreign or state.phase.final:
        return state
    # With none of its pods left there is nothing to keep, and nobody that a new pod would join.
    if state.phase.live and any(pod.foreign and pod.attempt >= state.attempt for pod in seen.pods):
        return replace(state, foreign=False, adopted_at=now)
    return replace(state, foreign=False, launched=frozenset())


def restarts_made(pod: Pod) -> int:
    """The container restarts that upstream counts: none to come, and none during init."""
    initialised = pod.stage is Stage.RUNNING or (pod.exit and not pod.exit.init_container)
    if not (pod.foreign and pod.alive and initialised):
        return 0
    return max(pod.container_restarts - (pod.stage is Stage.PENDING), 0)


def is_left_to_kubelet(state: State, pod: Pod) -> bool:
    """The kubelet will restart this crash, and it is an init container's or predates the switch."""
    if state.adopted_at is None or pod.stage is not Stage.PENDING or pod.exit is None:
        return False
    # Kubernetes gives times in whole seconds.
    earlier = pod.exit.at is not None and pod.exit.at < int(state.adopted_at)
    return pod.foreign and (earlier or pod.exit.init_container is not None)
