"""Which rank a replica is. Logs speak of ranks, and worker-0 is seldom rank 0."""

from collections.abc import Iterator

from oarlock.client.read.status import job_model, job_state
from oarlock.model.job import Json
from oarlock.model.state import Phase


def rank_notes(job: Json) -> Iterator[str]:
    """For the replica that failed last, unless its log gave a rank, which the message has."""
    state = job_state(job)
    last = state.last_end
    if not (last and last.replica) or last.rank is not None or state.phase is Phase.SUCCEEDED:
        return
    model = job_model(job)
    # In other jobs a launcher hands the ranks out, or some replicas have none.
    if not model or model.resizable or model.roles.keys() - {"master", "worker"}:
        return
    if model.has(last.replica) and model.rank(last.replica) != last.replica.index:
        yield f"{last.replica} has node rank {model.rank(last.replica)}."
