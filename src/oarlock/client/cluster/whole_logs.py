"""The logs that a job's pods left on its results volume."""

from collections import deque
from collections.abc import AsyncGenerator, Iterator, Set
from pathlib import Path
from tempfile import TemporaryDirectory

from oarlock.client.errors import Error
from oarlock.client.files.download import Download, open_destination
from oarlock.client.files.results import made_in
from oarlock.client.files.shell import File
from oarlock.client.files.transfer import Tally
from oarlock.client.read.logs import Selection
from oarlock.kube.errors import KubeError
from oarlock.local.log_files import LogCursor
from oarlock.model.events import Notice, Output
from oarlock.model.log_lines import marked_attempt
from oarlock.model.replica import Replica
from oarlock.model.results import LOGS
from .results import JobResults

_PATIENCE = 15.0


async def whole_logs(
    results: JobResults,
    selection: Selection,
    gone: Set[tuple[Replica, int]],
    read: set[tuple[Replica, int]],
) -> AsyncGenerator[Output | Notice, None]:
    """The output of the replicas in `gone`, by attempt. Adds what it finds to `read`."""
    replicas = {replica for replica, _ in gone}
    tally = Tally()
    with TemporaryDirectory() as folder:
        try:
            await _download(results, selection, replicas, Path(folder), tally)
        except (Error, KubeError) as error:
            tally.failures.append(str(error))
        for problem in (*tally.failures, *tally.warnings)[:3]:
            yield Notice(f"cannot read the logs on the results volume: {problem}", warning=True)
        found = Path(folder).glob("*/*")  # noqa: ASYNC240
        logs = sorted((int(path.name), Replica.parse(path.parent.name), path) for path in found)
        if logs and (selection.timestamps or selection.since is not None):
            yield Notice(
                "The logs on the volume have no times, so all their lines are shown.", True
            )
        latest = selection.attempt or 0
        for first, replica, path in logs:
            lines = _lines(path, replica, first, selection, read)
            for line in lines if selection.tail is None else deque(lines, selection.tail):
                if line.attempt > latest:
                    latest = line.attempt
                    yield Notice(f"Attempt {latest} begins.")
                yield line


async def _download(
    results: JobResults, selection: Selection, replicas: Set[Replica], folder: Path, tally: Tally
) -> None:
    """To REPLICA/ATTEMPT, where the attempt is the one that the pod was made for."""
    async with results.open(tally, replicas, _PATIENCE) as directories:
        with open_destination(folder) as destination:
            for directory in directories:
                files = await made_in(directory, [LOGS], tally)
                wanted = dict(_choose(files, selection, replicas))
                await Download(directory.shell, wanted, destination, tally, overwrite=True).run()


def _choose(
    files: dict[str, File], selection: Selection, replicas: Set[Replica]
) -> Iterator[tuple[str, File]]:
    names = set(map(str, replicas))
    by_replica: dict[str, dict[int, File]] = {}
    for file in files.values():
        replica, _, attempt = file.name.removeprefix(f"{LOGS}/").removesuffix(".log").partition("/")
        if replica in names and attempt.isdecimal() and not file.is_link:
            by_replica.setdefault(replica, {})[int(attempt)] = file
    for replica, logs in by_replica.items():
        attempts = sorted(logs)
        if selection.attempt is not None:
            attempts = [first for first in attempts if first <= selection.attempt][-1:]
        for first in attempts:
            if selection.takes_time(logs[first].mtime + 1):
                yield logs[first].name, logs[first]._replace(name=f"{replica}/{first}")


def _lines(
    path: Path, replica: Replica, attempt: int, selection: Selection, read: set[tuple[Replica, int]]
) -> Iterator[Output]:
    """The agent marks where each later attempt of the pod begins."""
    read.add((replica, attempt))
    for text, _ in LogCursor(path).lines(growing=False):
        if (marked := marked_attempt(text)) is not None:
            attempt = marked
            read.add((replica, attempt))
        elif selection.attempt in (None, attempt):
            yield Output(replica, None, attempt, text)
