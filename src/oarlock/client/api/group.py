"""The API for sweeps and groups."""

import os
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import TypeVar, Unpack

from oarlock.client.cluster.cluster_reader import ClusterReader
from oarlock.client.cluster.connection import Target
from oarlock.client.errors import Error
from oarlock.client.groups import LOCAL, Members, listed_status, open_group, which_exist
from oarlock.client.local.folder_reader import FolderReader
from oarlock.client.read.comparison import comparison
from oarlock.client.read.logs import LogLine
from oarlock.client.read.notebook import table
from oarlock.client.read.reader import JobReader
from oarlock.client.read.status import Status
from oarlock.client.source.loading import Source
from oarlock.client.source.options import JobOptions, load_with
from oarlock.client.source.sweep import swept
from oarlock.local.folder import RUNS
from oarlock.local.preflight import Options
from oarlock.model.job import Json
from . import background
from .job import Job, submit_loaded
from .run import Run, run_loaded

T = TypeVar("T")


class Group:
    """The jobs or the local runs that share a `group`, as they are at each call.

    `sort` and `number` name a reported number, as `--sort` does: "loss", or "max:score". A notebook
    shows the group as a table. The methods raise JobNotFound if it has no job.
    """

    name: str

    def __init__(self, _target: Target, _name: str) -> None:
        self._target, self._address, self._runs = _target, _name, RUNS.absolute()
        self.name = _name.removeprefix(LOCAL)

    def __repr__(self) -> str:
        return f"<Group {self._address}>"

    def _repr_html_(self) -> str | None:
        try:
            return table(comparison(self.statuses()))
        except Error:
            return None  # A notebook then shows the plain repr.

    def jobs(self, sort: str | None = None) -> list[Job | Run]:
        """By name, or the best first and those that have diverged last."""
        return list(map(_handle, self._members().ranked(sort)))

    def statuses(self, sort: str | None = None) -> list[Status]:
        """In the same order, each with its `values` and `numbers`."""
        return list(map(listed_status, self._members().ranked(sort)))

    def best(self, number: str = "loss") -> Job | Run:
        """The best so far. Raises Error if each has diverged or lacks the number."""
        return _handle(self._members().best(number))

    def wait(self, *, timeout: float | None = None) -> list[Status]:
        """Return when all have ended, well or not. Raises WaitError after `timeout` seconds."""
        self._ask(lambda members: members.wait(None, timeout))
        return self.statuses()

    def cancel(self) -> None:
        """Stop all for good, and keep their logs and results."""
        self._ask(lambda members: members.cancel(JobReader.cancel))

    def delete(self, *, except_best: str | None = None) -> None:
        """Delete them with their results, without asking. `except_best` needs all to have ended."""

        async def delete(members: Members) -> None:
            doomed = members.all_but_best(except_best) if except_best else members.readers
            await members.delete(doomed, lambda _: None)

        self._ask(delete)

    def _members(self) -> Members:
        async def itself(members: Members) -> Members:
            return members

        return self._ask(itself)

    def _ask(self, question: Callable[[Members], Awaitable[T]]) -> T:
        async def ask() -> T:
            async with open_group(self._target, self._address, self._runs) as members:
                return await question(members)

        return background.finish(ask())


def sweep(
    source: Source | Sequence[Source],
    values: Mapping[str, Iterable[object]],
    *,
    local: bool = False,
    parallel: int = 1,
    on_log: Callable[[LogLine], object] | None = None,
    namespace: str | None = None,
    context: str | None = None,
    kubeconfig: str | os.PathLike[str] | None = None,
    **options: Unpack[JobOptions],
) -> Group:
    """Submit the job in `source` once for each combination of `values`, as `--sweep` does.

    With `local` they run here instead, `parallel` at a time, and it returns when all have ended.
    If submitting is refused or interrupted half-way, a note on the exception says which jobs exist.
    """
    target = Target(namespace, context, kubeconfig)
    look_up = None if local else target.look_up
    loaded = load_with(source, options, namespace, local=local, look_up=look_up)
    bundle = swept(loaded, values, options.get("name"))
    if local:
        run_loaded(bundle, Options(), on_log, parallel)
        return Group(target, LOCAL + bundle.sweep)
    stored: list[Json] = []
    try:
        first, *_ = submit_loaded(target, bundle, stored, replace=False)
    except (Error, KeyboardInterrupt) as error:
        created = [job["metadata"]["name"] for job in stored]
        error.add_note(background.finish(which_exist(target, bundle, created)))
        raise
    return Group(Target(first.namespace, context, kubeconfig), bundle.sweep)


def group(
    name: str,
    *,
    namespace: str | None = None,
    context: str | None = None,
    kubeconfig: str | os.PathLike[str] | None = None,
) -> Group:
    """The group of that name, on the cluster or among this directory's runs.

    If both have one, write "local/NAME" or give `namespace`.
    """
    return Group(Target(namespace, context, kubeconfig), name)


def _handle(reader: JobReader) -> Job | Run:
    if isinstance(reader, ClusterReader):
        return Job(reader.cluster.api.credentials, reader.job)
    assert isinstance(reader, FolderReader)
    return Run(reader.path)
