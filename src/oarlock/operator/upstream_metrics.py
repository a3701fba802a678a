"""The metrics of controller-runtime and client-go that alerts on upstream are written against."""

from functools import cache
from typing import Any

from prometheus_client import Counter, Gauge, Histogram

from oarlock.kinds.kind import Kind

_RECONCILES = Counter(
    "controller_runtime_reconcile_total", "Passes, by their result", ("controller", "result")
)
_ERRORS = Counter("controller_runtime_reconcile_errors_total", "Failed passes", ("controller",))
_TIME = Histogram("controller_runtime_reconcile_time_seconds", "One pass", ("controller",))
_RETRIES = Counter("workqueue_retries_total", "Passes that are tried again", ("name",))
_REQUESTS = Counter(
    "rest_client_requests_total", "Requests to the API server", ("code", "host", "method")
)
LEADER = Gauge("leader_election_master_status", "1 in the leader", ("name",))
# All kinds share one queue.
QUEUE_DEPTH = Gauge("workqueue_depth", "Jobs that wait for a pass", ("name",)).labels("oarlock")


def announce(kind: Kind) -> None:
    """A rate of errors needs its series before the first error."""
    _ERRORS.labels(_controller(kind))
    _RETRIES.labels(_controller(kind))
    for result in ("success", "error", "requeue", "requeue_after"):
        _RECONCILES.labels(_controller(kind), result)


def count_pass(kind: Kind, result: str, seconds: float) -> None:
    name = _controller(kind)
    _series(_RECONCILES, name, result).inc()
    _series(_TIME, name).observe(seconds)
    if result == "error":
        _series(_ERRORS, name).inc()
    if result in ("error", "requeue"):
        _series(_RETRIES, name).inc()


def count_request(code: str, host: str, method: str) -> None:
    _series(_REQUESTS, code, host, method).inc()


@cache
def _series(metric: Any, *labels: str) -> Any:
    """Finding a series costs more than counting in it."""
    return metric.labels(*labels)


def _controller(kind: Kind) -> str:
    return f"{kind.title.lower()}-controller"
