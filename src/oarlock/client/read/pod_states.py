"""A pod's state in words, for `why`, the live table and the dashboard."""

import time

from oarlock.lifecycle.describe import describe_exit
from oarlock.model.failure import Failure
from oarlock.model.observation import Pod, Stage

# The words of `pod_phase`, trouble first.
POD_COLOURS = {
    "Failed": "red",
    **dict.fromkeys(("Unknown", "Stopping", "Pending"), "yellow"),
    "Waiting": "dim",
    **dict.fromkeys(("Running", "Succeeded"), "green"),
    "Stopped": "dim",
}


def pod_phase(pod: Pod | None) -> str:
    """One word. A pod is Pending if something is in its way, and Waiting if it only needs time."""
    if pod and _is_unreachable(pod):
        return "Unknown"
    if pod and pod.stage is not Stage.SUCCEEDED and (pod.deletion_deadline or pod.stopped):
        return "Stopping" if pod.alive else "Stopped"
    if not pod or (pod.stage is Stage.PENDING and not pod.obstacle):
        return "Waiting"
    return pod.stage.name.title()


def pod_detail(pod: Pod) -> str:
    """A phrase that names no replica. Empty if the phase says it all."""
    if _is_unreachable(pod):
        return f"unknown, since {pod.node} is unreachable"
    if pod.deletion_deadline is not None:
        late = pod.deletion_deadline < time.time()
        where = f" on {pod.node}" if pod.node else ""
        return f"terminating{where}, past its grace period" if late else "terminating"
    if pod.disruption:
        return f"evicted ({pod.disruption})"
    if pod.stopped and pod.stage is not Stage.SUCCEEDED:
        return "stopped when the job ended"
    if pod.exit and pod.stage is not Stage.SUCCEEDED:
        return describe_exit(pod.exit, failure=Failure())[1]
    if pod.obstacle:
        return pod.obstacle.detail
    if pod.stage is Stage.PENDING:
        return "waiting for its peers" if pod.held else "starting"
    return ""


def _is_unreachable(pod: Pod) -> bool:
    return pod.unreachable_at is not None and pod.unreachable_at <= time.time()
