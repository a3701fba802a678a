"""The API for jobs on a cluster."""

import os
import warnings
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Sequence
from contextlib import aclosing
from typing import Literal, TypeVar, Unpack

from oarlock.client.cluster.cluster_reader import ClusterReader
from oarlock.client.cluster.connection import Target, address, connect
from oarlock.client.cluster.copying import Copy
from oarlock.client.cluster.submission import endless_retries, submit_bundle
from oarlock.client.cluster.watching import JobQuery, list_jobs, wait_for
from oarlock.client.errors import Error, ManifestError
from oarlock.client.files.results import Wanted
from oarlock.client.files.transfer import Transfer, warning_tally
from oarlock.client.read.diagnosis import Diagnosis
from oarlock.client.read.logs import LogLine, Selection, Since
from oarlock.client.read.notebook import status_table
from oarlock.client.read.status import Status, job_kind, status_of
from oarlock.client.source.loading import Bundle, Reference, Source
from oarlock.client.source.options import JobOptions, load_with
from oarlock.kinds.registry import kind_of
from oarlock.kube.credentials import Credentials
from oarlock.model.events import Notice
from oarlock.model.job import Json
from oarlock.model.podspec import NO_IMAGE
from oarlock.model.stacks import Stacks
from oarlock.model.state import Phase
from . import background

T = TypeVar("T")


class Job:
    """A job on a cluster, as `submit` and `get` return it.

    It stays tied to that cluster and that job. Its methods raise JobNotFound once the job is
    deleted, even if another has taken its name, and ClusterError if the cluster fails them.
    """

    kind: str
    name: str
    namespace: str

    def __init__(self, _credentials: Credentials, _job: Json) -> None:
        self._credentials = _credentials
        self._job = _job
        self.kind = job_kind(_job).title
        self.name = _job["metadata"]["name"]
        self.namespace = _job["metadata"]["namespace"]

    def __repr__(self) -> str:
        return f"<Job {address(self._job)} in {self.namespace}>"

    def _repr_html_(self) -> str | None:
        try:
            return self.status()._repr_html_()
        except Error:
            return None  # A notebook then shows the plain repr.

    def status(self) -> Status:
        """The job as it is now."""
        return self._ask(ClusterReader.status)

    def wait(
        self,
        phase: Literal["Running", "Suspended", "Succeeded", "Failed"] | None = None,
        *,
        timeout: float | None = None,
    ) -> Status:
        """Return when the job has ended, well or not, or when it is in `phase`.

        Raises WaitError after `timeout` seconds, or if the job ends without reaching `phase`.
        """
        wanted = Phase(phase) if phase else None
        return status_of(self._ask(lambda now: wait_for(now.cluster, now.job, wanted, timeout)))

    def logs(
        self,
        *,
        follow: bool = False,
        role: str | None = None,
        replica: str | None = None,
        tail: int | None = None,
        attempt: int | None = None,
        previous: bool = False,
        since: Since | None = None,
        timestamps: bool = False,
    ) -> Iterator[LogLine]:
        """The output of all replicas, or of one `role` or one `replica`, such as "worker-1".

        With `follow` it goes on, across restarts, until the job has ended. Of an earlier
        `attempt`, or the `previous` one, only the last lines are kept. `since` is a time, or a
        duration such as "10m".
        """
        selection = Selection.of(role, replica, tail, attempt, previous, since, timestamps)
        return background.iterate(self._lines(selection, follow), live=follow)

    def why(self) -> Diagnosis:
        """Why it is waiting or has failed, and what to do."""
        return self._ask(ClusterReader.why)

    def stacks(self) -> Stacks:
        """Every rank's stack now, or the last that were kept. It needs the agent."""
        return self._ask(ClusterReader.stacks)

    def restart(self) -> None:
        """End the current attempt and start a new one. It costs no retry."""
        self._ask(ClusterReader.restart)

    def suspend(self) -> None:
        """Stop the replicas and free their resources, until `resume`. It costs no retry."""
        self._ask(lambda now: now.cluster.set_suspended(now.job, True))

    def resume(self) -> None:
        """Start a suspended job again."""
        self._ask(lambda now: now.cluster.set_suspended(now.job, False))

    def cancel(self) -> None:
        """Stop the job for good, and keep it with its logs and results. It ends as Failed."""
        self._ask(ClusterReader.cancel)

    def fetch(
        self,
        *paths: str,
        to: str | os.PathLike[str] | None = None,
        overwrite: bool = False,
        code: bool = False,
    ) -> Transfer:
        """Copy what a job with `code` made or changed, or only that at `paths`, to this machine.

        `to` defaults to results/NAME. Raises Error, after copying the rest, if a file cannot be
        read, or differs from one that is there and `overwrite` is not given. With `code`,
        it copies the code as it was shipped instead.
        """
        fetch = ClusterReader.fetch_code if code else ClusterReader.fetch
        with warning_tally() as tally:
            return self._ask(lambda now: fetch(now, Wanted(paths, to, overwrite), tally))

    def delete(self) -> None:
        """Delete the job, its pods and its own claims for results, without asking.

        PVCs and ConfigMaps submitted with it stay.
        """
        self._ask(lambda now: now.cluster.delete(now.job))

    def _ask(self, question: Callable[[ClusterReader], Awaitable[T]]) -> T:
        async def ask() -> T:
            async with connect(self._credentials, self.namespace) as cluster:
                return await question(ClusterReader(cluster, await cluster.refresh(self._job)))

        return background.finish(ask())

    async def _lines(self, selection: Selection, follow: bool) -> AsyncGenerator[LogLine, None]:
        async with connect(self._credentials, self.namespace) as cluster:
            reader = ClusterReader(cluster, await cluster.refresh(self._job))
            async with aclosing(reader.logs(selection, follow=follow)) as lines:
                async for line in lines:
                    yield line


def submit(
    source: Source | Sequence[Source],
    *,
    namespace: str | None = None,
    context: str | None = None,
    kubeconfig: str | os.PathLike[str] | None = None,
    replace: bool = False,
    **options: Unpack[JobOptions],
) -> Job:
    """Create the one job in `source` on a cluster, after applying the objects that come with it.

    `source` is a file, a folder, a manifest as a dictionary, or a list of those. With `replace`,
    a job of the same name is deleted first. `namespace`, `context` and `kubeconfig` default as
    kubectl's do. Raises ManifestError, and stores nothing, if anything is invalid.
    """
    target = Target(namespace, context, kubeconfig)
    bundle = load_with(source, options, namespace, look_up=target.look_up)
    metadata = bundle.only_job().document.body["metadata"]
    if not replace and metadata.get("generateName") == f"{metadata.get('name')}-":
        del metadata["name"]  # Only `command_job` gives both, and then nobody chose the name.
    (job,) = submit_loaded(target, bundle, [], replace=replace)
    return job


def submit_loaded(
    target: Target, bundle: Bundle, stored: list[Json], *, replace: bool
) -> list[Job]:
    """Each job is added to `stored` as it is created, for a caller that is interrupted."""
    for role in bundle.jobs[0].workload.job.roles.values():
        if role.template["spec"]["containers"][0].get("image") == NO_IMAGE:
            raise ManifestError(["a command needs an image on a cluster: give command_job one"])
    for warning in dict.fromkeys(map(str, (*bundle.warnings, *endless_retries(bundle)))):
        warnings.warn(warning, stacklevel=3)

    def report(obj: Json, _: str) -> None:
        if kind_of(obj):
            stored.append(obj)

    async def store() -> list[Job]:
        async with target.connect() as cluster:
            await submit_bundle(cluster, bundle, report, notices.append, replace=replace)
        return [Job(cluster.api.credentials, job) for job in stored]

    notices: list[Notice] = []
    created = background.finish_or_unwind(store())
    for notice in notices:
        if notice.warning:
            warnings.warn(notice.text, stacklevel=3)
    return created


def cp(
    source: str | os.PathLike[str],
    destination: str | os.PathLike[str],
    *,
    overwrite: bool = False,
    image: str | None = None,
    namespace: str | None = None,
    context: str | None = None,
    kubeconfig: str | os.PathLike[str] | None = None,
) -> Transfer:
    """Copy a file, or what a folder holds, to or from a claim, which is written pvc/NAME:PATH.

    `image` is that of the pod which mounts the claim. Raises Error as `Job.fetch` does.
    """
    copy = Copy(os.fspath(source), os.fspath(destination), image, overwrite)

    async def run() -> Transfer:
        async with Target(namespace, context, kubeconfig).connect() as cluster:
            return await copy.run(cluster, tally)

    with warning_tally() as tally:
        return background.finish(run())


def get(
    name: str,
    *,
    namespace: str | None = None,
    context: str | None = None,
    kubeconfig: str | os.PathLike[str] | None = None,
) -> Job:
    """The job called NAME or KIND/NAME. Raises JobNotFound unless there is exactly one."""

    async def find() -> Job:
        async with Target(namespace, context, kubeconfig).connect() as cluster:
            return Job(cluster.api.credentials, await cluster.find(Reference.parse(name)))

    return background.finish(find())


def jobs(
    *,
    all_namespaces: bool = False,
    namespace: str | None = None,
    context: str | None = None,
    kubeconfig: str | os.PathLike[str] | None = None,
) -> list[Job]:
    """The jobs of every kind, by name. A notebook shows them as a table, as of this call."""

    async def find() -> list[Job]:
        query = JobQuery(all_namespaces=all_namespaces)
        async with Target(namespace, context, kubeconfig).connect() as cluster:
            found = await list_jobs(cluster, query)
        return _Jobs(Job(cluster.api.credentials, job) for job in found)

    return background.finish(find())


class _Jobs(list[Job]):
    def _repr_html_(self) -> str:
        return status_table(status_of(job._job) for job in self)
