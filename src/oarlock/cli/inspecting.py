"""`logs` and `why`, for a job on a cluster or a local run."""

import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

import typer

from oarlock.cli.paint import Painter
from oarlock.cli.screen import Screen
from oarlock.cli.streams import complain, print_json
from oarlock.cli.target import Target, references
from oarlock.client.cluster import Cluster
from oarlock.client.errors import ClusterError, JobNotFound
from oarlock.client.folders import diagnose_folder, folder_logs, open_folder, short_path
from oarlock.client.following import Follower
from oarlock.client.inquiry import inquire
from oarlock.client.logs import Selection
from oarlock.client.pod_logs import read_logs
from oarlock.client.report import report
from oarlock.client.status import job_sizes
from oarlock.kinds.registry import kind_named
from oarlock.kube.errors import CredentialsError
from oarlock.local.folder import RunFolder
from oarlock.model.job import Json

T = TypeVar("T")


def show_logs(target: Target, word: str | None, selection: Selection, follow: bool) -> None:
    screen = Screen(sys.stdout)

    def here(folder: RunFolder) -> None:
        screen.expect("", job_sizes(folder.job()))
        for event in folder_logs(folder, selection, follow=follow):
            screen.hear("", event)

    async def there(cluster: Cluster, job: Json) -> None:
        screen.expect("", job_sizes(job))
        events = (
            Follower(cluster, job, selection).events()
            if follow
            else read_logs(cluster, job, selection)
        )
        async with aclosing(events):
            async for event in events:
                screen.hear("", event)

    _inspect(target, word, (), here, there)


def show_why(target: Target, word: str | None, files: Sequence[str], *, as_json: bool) -> None:
    diagnosis = _inspect(target, word, files, diagnose_folder, inquire)
    if as_json:
        fields = asdict(diagnosis)
        del fields["status"]["manifest"]
        print_json(fields)
    else:
        sys.stdout.write(Painter(sys.stdout).page(report(diagnosis, datetime.now(UTC))))


def _inspect(
    target: Target,
    word: str | None,
    files: Sequence[str],
    here: Callable[[RunFolder], T],
    there: Callable[[Cluster, Json], Awaitable[T]],
) -> T:
    if word and _is_folder(word):
        return here(open_folder(word))
    if not word and not files and not any(target) and (latest := RunFolder.latest()):
        return here(_announced(latest))
    named, _ = references([word] if word else [], files)
    if len(named) > 1:
        names = ", ".join(each.name for each in named)
        raise typer.BadParameter(f"name one job, not {names}", param_hint="JOB")

    async def work(cluster: Cluster) -> T:
        return await there(cluster, await cluster.find(named[0]))

    try:
        return target.use(work)
    except (ClusterError, JobNotFound) as error:
        namesake = None if any(target) else RunFolder.latest(named[0].name)
        if namesake is None:
            raise
        if isinstance(error.__cause__, CredentialsError):
            return here(_announced(namesake))
        fault, path = str(error).partition("\n")[0], short_path(namesake.path)
        raise type(error)(
            f"{fault}\nFor the local run of that name, give its folder: {path}"
        ) from None


def _is_folder(word: str) -> bool:
    """A project often has a folder with its job's name, so a bare name must hold a run."""
    prefix, slash, _ = word.partition("/")
    if (Path(word) / "run.json").is_file() or word.startswith((".", "/")):
        return True
    return bool(slash) and not kind_named(prefix) and Path(prefix).is_dir()


def _announced(folder: RunFolder) -> RunFolder:
    complain(f"reading the local run in {short_path(folder.path)}")
    return folder
