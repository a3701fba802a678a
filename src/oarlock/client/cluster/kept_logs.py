"""What is left of the logs of pods that are gone, and what is not."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from oarlock.client.read.logs import Selection
from oarlock.model.archive import LOG, Entry
from oarlock.model.events import Notice, Output
from oarlock.model.replica import Replica, name_some
from oarlock.model.state import State
from oarlock.model.text import parse_time


def archived_logs(
    entries: Sequence[Entry], selection: Selection, gone: Collection[tuple[Replica, int]]
) -> dict[tuple[Replica, int], list[tuple[str, Output]]]:
    """The lines that the archive has of these replicas and attempts, each with its time stamp."""
    texts = {(entry.name, entry.attempt): entry.text for entry in entries if entry.topic == LOG}
    found = {}
    for replica, attempt in gone:
        if text := texts.get((str(replica), attempt)):
            stamped = (line.partition(" ") for line in selection.last(text.split("\n")))
            found[replica, attempt] = [
                (stamp, Output(replica, None, attempt, rest, at=selection.shown(at)))
                for stamp, _, rest in stamped
                if selection.takes_time(at := _time_of(stamp))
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


def what_is_missing(
    attempt: int, cut: Collection[Replica], lost: Collection[Replica]
) -> Iterator[Notice]:
    gone = f"in attempt {attempt}"
    if cut:
        text = (
            f"Only the last lines of {name_some(cut)} {gone} were kept, without other containers."
        )
        yield Notice(text)
    if lost:
        yield Notice(f"No log of {name_some(lost)} {gone} was kept.", warning=True)


def _time_of(stamp: str) -> float | None:
    with suppress(ValueError):
        return parse_time(stamp)
    return None
