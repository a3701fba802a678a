"""The operator's metrics: upstream's, and ours.

Anyone in the cluster may read them, so they hold nothing that a job has reported but its step.
"""

from contextlib import suppress

from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics

from oarlock.kinds.kind import Kind
from oarlock.model.cause import Cause
from oarlock.model.state import State

disable_created_metrics()  # type: ignore[no-untyped-call]

_PER_JOB = ("job_namespace", "framework")

CREATED = Counter("training_operator_jobs_created_total", "Jobs first seen", _PER_JOB)
DELETED = Counter("training_operator_jobs_deleted_total", "Jobs whose TTL ran out", _PER_JOB)
SUCCESSFUL = Counter("training_operator_jobs_successful_total", "Jobs that succeeded", _PER_JOB)
FAILED = Counter("training_operator_jobs_failed_total", "Jobs that failed", _PER_JOB)
RESTARTED = Counter("training_operator_jobs_restarted_total", "Restarts", _PER_JOB)

RESTARTS = Counter("oarlock_restarts_total", "Restarts, by their cause", (*_PER_JOB, "cause"))
RIVALS = Counter(
    "oarlock_rivals_total", "Times that a job was left to another controller", _PER_JOB
)
TIME_TO_RUNNING = Histogram(
    "oarlock_time_to_running_seconds",
    "From a job's start or resumption, or from what restarted it, to Running",
    ("framework", "after"),
    buckets=(1, 2, 5, 10, 20, 30, 60, 120, 300, 900, 3600, 14400),
)
RECONCILE_TIME = Histogram("oarlock_reconcile_seconds", "One pass over one job")
RECONCILE_ERRORS = Counter("oarlock_reconcile_errors_total", "Passes that will be tried again")
QUEUE_DEPTH = Gauge("oarlock_queue_depth", "Jobs that wait for a pass")
WATCH_STUCK = Gauge("oarlock_watch_stuck", "1 while a watch keeps failing", ("resource",))
AGENTS = Gauge("oarlock_agents", "Connections from agents")
AGENTS_REFUSED = Counter("oarlock_agents_refused_total", "Connections cut off", ("reason",))
_JOB = ("job_namespace", "kind", "job_name")
PROGRESS = (
    Gauge("oarlock_job_stalled", "1 while a live job with agents makes no progress", _JOB),
    Gauge("oarlock_job_step", "Its latest step", _JOB),
    Gauge("oarlock_job_steps_per_second", "Its recent rate", _JOB),
    Gauge("oarlock_job_goodput_ratio", "The share of its time spent training", _JOB),
)
LEADER = Gauge("oarlock_leader", "1 while this process acts on jobs")
# Those of controller-runtime and client-go, which alerts on upstream are written against.
_RECONCILES = Counter(
    "controller_runtime_reconcile_total", "Passes, by their result", ("controller", "result")
)
_ERRORS = Counter("controller_runtime_reconcile_errors_total", "Failed passes", ("controller",))
_TIME = Histogram("controller_runtime_reconcile_time_seconds", "One pass", ("controller",))
_RETRIES = Counter("workqueue_retries_total", "Passes that are tried again", ("name",))
_REQUESTS = Counter(
    "rest_client_requests_total", "Requests to the API server", ("code", "host", "method")
)
UPSTREAM_LEADER = Gauge("leader_election_master_status", "1 in the leader", ("name",))
# All kinds share one queue.
WORKQUEUE = Gauge("workqueue_depth", "Jobs that wait for a pass", ("name",)).labels("oarlock")


class JobGauges:
    """One job's samples of PROGRESS, which exist while it is live and has agents."""

    def __init__(self, *labels: str) -> None:
        self._labels, self._shown = labels, False

    def update(self, state: State | None) -> None:
        if state:
            values: list[float | None] = [state.cause is Cause.STALLED]
            if training := state.training:
                values += [training.step, training.rate or 0, training.goodput]
            for gauge, value in zip(PROGRESS, values, strict=False):
                if value is not None:
                    gauge.labels(*self._labels).set(value)
        elif self._shown:
            for gauge in PROGRESS:
                with suppress(KeyError):
                    gauge.remove(*self._labels)
        self._shown = state is not None


def announce(kind: Kind) -> None:
    """A rate of errors needs its series before the first error."""
    _ERRORS.labels(name := _controller(kind))
    _RETRIES.labels(name)
    for result in ("success", "error", "requeue", "requeue_after"):
        _RECONCILES.labels(name, result)


def count_pass(kind: Kind, result: str, seconds: float) -> None:
    name = _controller(kind)
    RECONCILE_TIME.observe(seconds)
    _RECONCILES.labels(name, result).inc()
    _TIME.labels(name).observe(seconds)
    if result == "error":
        RECONCILE_ERRORS.inc()
        _ERRORS.labels(name).inc()
    if result in ("error", "requeue"):
        _RETRIES.labels(name).inc()


def count_request(code: str, host: str, method: str) -> None:
    _REQUESTS.labels(code, host, method).inc()


def _controller(kind: Kind) -> str:
    return f"{kind.title.lower()}-controller"
