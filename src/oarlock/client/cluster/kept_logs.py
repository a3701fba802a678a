"""What is left of the logs of pods that are gone, and what is not."""

from collections.abc import Collection, Iterator, Sequence, Set

from oarlock.client.errors import ClusterError
from oarlock.client.read.logs import Selection
from oarlock.client.read.status import job_sizes, job_state
from oarlock.model.archive import LOG, WHOLE_LOG, Entry
from oarlock.model.events import Notice, Output
from oarlock.model.job import Json
from oarlock.model.log_lines import StampedLine
from oarlock.model.replica import Replica, name_some
from oarlock.model.state import State
from .connection import ClusterClient

# A line with its time stamp, by which logs are merged.
Stamped = tuple[str, Output]


async def kept_logs(
    cluster: ClusterClient, job: Json, selection: Selection, read: Set[tuple[Replica, int]]
) -> tuple[list[Notice | Output], list[list[Stamped]]]:
    """What is left of the wanted replicas and attempts that were not `read` from a pod.

    First the notices and the status's lines, which have no times; then the archive's logs.
    """
    state = job_state(job)
    gone = ended(job, selection) - read
    wanted = gone and await wants_trainer(cluster, job, selection)
    try:
        entries = await cluster.archive(job) if wanted else []
    except ClusterError as error:
        return [Notice(str(error), True), *stored_logs(state, selection, read)], []
    archived = _archived(entries, selection, gone)
    stored = list(stored_logs(state, selection, archived.keys() | read))
    lost = gone - archived.keys()
    lost -= {(line.replica, line.attempt) for line in stored if isinstance(line, Output)}
    # Unasked, an empty log or a replica that never started is not worth a warning.
    if selection.attempt is None and not archived:
        lost = set()
    whole = {(entry.name, entry.attempt) for entry in entries if entry.topic == WHOLE_LOG}
    tails = [log for log in archived if (str(log[0]), log[1]) not in whole]
    notices = [
        *(Notice(f"Only the last lines of {whose} were kept.") for whose in _named(tails)),
        *(Notice(f"No log of {whose} was kept.", warning=True) for whose in _named(lost)),
    ]
    return [*notices, *stored], list(archived.values())


def ended(job: Json, selection: Selection) -> set[tuple[Replica, int]]:
    """The wanted attempts that are over. By default that is the latest one that had pods."""
    state = job_state(job)
    over = set()
    for replica in selection.among(job_sizes(job)):
        latest = attempt = state.attempt_of(replica)
        if selection.attempt is not None:
            attempt = selection.attempt
        elif latest and not (state.phase.live or state.launched):
            attempt -= 1
        if attempt < latest or (attempt == latest and state.phase.final):
            over.add((replica, attempt))
    return over


async def wants_trainer(cluster: ClusterClient, job: Json, selection: Selection) -> bool:
    """Whether a training container is wanted. No other's log is kept."""
    if selection.container is None:
        return True
    roles = model.roles.values() if (model := await cluster.model(job)) else ()
    return any(selection.container == role.main_containers[0] for role in roles)


def _named(logs: Collection[tuple[Replica, int]]) -> Iterator[str]:
    for attempt in sorted({attempt for _, attempt in logs}):
        replicas = (replica for replica, number in logs if number == attempt)
        yield f"{name_some(replicas)} in attempt {attempt}"


def _archived(
    entries: Sequence[Entry], selection: Selection, gone: Collection[tuple[Replica, int]]
) -> dict[tuple[Replica, int], list[Stamped]]:
    logs = (entry for topic in (LOG, WHOLE_LOG) for entry in entries if entry.topic == topic)
    texts = {(entry.name, entry.attempt): entry.text for entry in logs}
    found = {}
    for replica, attempt in gone:
        if text := texts.get((str(replica), attempt)):
            lines = filter(None, map(StampedLine.parse, selection.last(text.encode().split(b"\n"))))
            found[replica, attempt] = [
                (line.stamp, output)
                for line in lines
                if (output := selection.output(replica, None, attempt, line))
            ]
    return found


def stored_logs(
    state: State, selection: Selection, read: Collection[tuple[Replica, int]]
) -> Iterator[Output | Notice]:
    """What the status keeps of the replicas and attempts that were not `read` elsewhere."""
    if selection.tail == 0 or selection.container:
        return
    for ending in state.history:
        replica, attempt = ending.replica, ending.attempt
        if not (ending.log and replica and (replica, attempt) not in read):
            continue
        if selection.takes(replica, attempt) and selection.takes_time(ending.at):
            yield Notice(f"The log of {replica} in attempt {attempt} is gone. Its last lines were:")
            for text in selection.last(ending.log.splitlines()):
                yield Output(replica, None, attempt, text)
