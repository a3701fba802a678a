"""Reading a job on a cluster. Following one gives the same events as a local run."""

import asyncio
import heapq
import pickle
from collections.abc import AsyncGenerator, AsyncIterable, Iterable, Iterator
from contextlib import aclosing
from itertools import chain, islice
from operator import itemgetter
from tempfile import SpooledTemporaryFile
from typing import IO, NamedTuple

from oarlock.agent.protocol import CONFIG_VARIABLE
from oarlock.client.errors import Error
from oarlock.client.files.code import tarball_in
from oarlock.client.files.results import Wanted, fetch_from, is_in_logs
from oarlock.client.files.transfer import Tally, Transfer, with_retries
from oarlock.client.read.diagnosis import Diagnosis
from oarlock.client.read.logs import Selection, shown_container
from oarlock.client.read.reader import JobReader
from oarlock.client.read.results import about_results
from oarlock.client.read.status import job_kind, job_sizes, job_state
from oarlock.client.source.job_secrets import CODE_PREFIX, job_secrets_of
from oarlock.kinds.kind import Kind
from oarlock.kube.api import Api
from oarlock.kube.errors import Forbidden, Invalid, NotFound, Overloaded, Unreachable
from oarlock.kube.resources import PODS, SECRETS
from oarlock.kube.watch import Change, changes
from oarlock.model.archive import Entry
from oarlock.model.events import Event, Notice, Output, Snapshot
from oarlock.model.job import Json
from oarlock.model.log_lines import StampedLine, marked_attempt
from oarlock.model.observation import Pod
from oarlock.model.podspec import every_container
from oarlock.model.replica import Replica
from oarlock.model.text import format_time
from oarlock.pods.gate import GATE_CONTAINERS
from oarlock.pods.observe import observe
from .connection import ClusterClient, address, locate, owns, pod_labels, run_together
from .kept_logs import Stamped, ended, kept_logs, stored_logs, wants_trainer
from .results import JobResults
from .watching import StreamMerger, versions
from .whole_logs import whole_logs
from .why import diagnose_on_cluster

# Each followed container takes a connection, here and on the API server.
MAX_FOLLOWED = 100
# How long a container that outlives its job is still followed.
_LINGER_SECONDS = 2.0
_NO_STATUS_SECONDS = 10.0
_READ_AT_ONCE = 32
_SPOOL_BYTES_IN_MEMORY = 1024 * 1024
# A merge holds this many lines of each log.
_SPOOL_BATCH = 50


class ClusterReader(JobReader):
    """A job on a cluster. It can be read while `cluster` stays connected."""

    def __init__(self, cluster: ClusterClient, job: Json) -> None:
        self.cluster = cluster
        self.job = job

    async def latest(self) -> Json:
        return await self.cluster.refresh(self.job)

    async def why(self) -> Diagnosis:
        return await diagnose_on_cluster(self.cluster, self.job)

    async def pods(self) -> list[Pod]:
        try:
            return [observe(job_kind(self.job), pod) for pod in await self.cluster.pods(self.job)]
        except Forbidden:
            return []

    async def archive(self) -> list[Entry]:
        return await self.cluster.archive(self.job)

    async def fetch(self, wanted: Wanted, tally: Tally) -> Transfer:
        folder = wanted.folder(self.job["metadata"]["name"])

        async def fetch() -> JobResults:
            job = await self.latest()
            if not (results := await JobResults.of(self.cluster, job)):
                raise Error(
                    f"{address(job)} was submitted without --code, so Oarlock keeps no folder for"
                    " it. For its files on a claim, use `oarlock cp pvc/NAME:PATH FOLDER`"
                )
            async with results.open(tally) as directories:
                await fetch_from(directories, wanted, folder, tally)
            return results

        results = await with_retries(fetch, tally)
        transfer = tally.result(folder)
        if not wanted.paths or not all(map(is_in_logs, wanted.paths)):
            await results.mark_fetched()
        return transfer

    async def about_results(self) -> str:
        state, metadata = job_state(self.job), self.job["metadata"]
        if (state.launched or state.attempt) and (
            found := await JobResults.of(self.cluster, self.job)
        ):
            job_arg = f"{metadata['name']} -n {metadata['namespace']}"
            return about_results(found.model, state, found.made, job_arg)
        return ""

    async def code(self) -> bytes:
        namespace = self.job["metadata"]["namespace"]
        names = (name for name in job_secrets_of(self.job) if name.startswith(CODE_PREFIX))
        return tarball_in(
            await run_together(self.cluster.api.get(SECRETS, namespace, name) for name in names)
        )

    async def ask(self, request: str, value: str) -> None:
        metadata = {"uid": self.job["metadata"]["uid"], "annotations": {request: value}}
        await self.cluster.api.patch(*locate(self.job), {"metadata": metadata})

    def events(self, selection: Selection, *, follow: bool) -> AsyncGenerator[Event, None]:
        state = job_state(self.job)
        selection = selection.resolved(state, job_sizes(self.job))
        if follow and not (state.phase.final or selection.is_over(state)):
            return Follower(self.cluster, self.job, selection).events()
        return _read_logs(self.cluster, self.job, selection)


class PodLog(NamedTuple):
    """The output of one run of one container."""

    namespace: str
    pod: Pod
    container: str
    label: str | None
    container_id: str
    running: bool
    selection: Selection
    # The attempt of its first line. The agent marks where each later one begins.
    first_attempt: int

    @property
    def attempts(self) -> list[tuple[Replica, int]]:
        return [(self.pod.replica, n) for n in range(self.first_attempt, self.pod.attempt + 1)]

    async def lines(
        self, api: Api, tail: int | None, *, follow: bool = False, after: str = ""
    ) -> AsyncGenerator[Stamped, None]:
        """The wanted lines, or those of them whose stamp comes `after` another."""
        pod = self.pod
        selection = self.selection
        since = after or (None if selection.since is None else format_time(selection.since))
        # Only a log that is read from its start shows which attempt each line is of.
        if selection.attempt is not None and self.first_attempt < pod.attempt:
            tail = since = None
        attempt = self.first_attempt if tail is None and since is None else pod.attempt
        options: Json = {"follow": follow, "tail": tail, "since": since, "timestamps": True}
        async with aclosing(api.logs(self.namespace, pod.name, self.container, **options)) as log:
            async for raw in log:
                if not (line := StampedLine.parse(raw)):
                    continue
                if (marked := marked_attempt(line.text)) is not None:
                    attempt = marked
                if selection.attempt is not None and (marked or attempt != selection.attempt):
                    continue
                output = selection.output(pod.replica, self.label, attempt, line)
                if output and line.stamp > after:
                    yield line.stamp, output

    async def follow(self, api: Api, tail: int | None) -> AsyncGenerator[Output | Notice, None]:
        """The lines until the container ends. A connection that breaks is opened again."""
        after = ""
        warned = False
        while True:
            stream = self.lines(api, None if after else tail, follow=True, after=after)
            try:
                async with aclosing(stream):
                    async for after, line in stream:  # noqa: B007
                        yield line
            except (NotFound, Invalid):
                return
            except (Unreachable, Overloaded) as error:
                if not warned:
                    yield self.unreadable(error)
                warned = True
            await asyncio.sleep(1)
            if not await self._still_running(api):
                return

    def unreadable(self, error: Exception) -> Notice:
        return Notice(f"cannot read the log of {self.pod.replica}: {error}", warning=True)

    async def _still_running(self, api: Api) -> bool:
        try:
            pod = await api.get(PODS, self.namespace, self.pod.name)
        except NotFound:
            return False
        except (Unreachable, Overloaded):
            return True
        running = (status for status in started_containers(pod) if "running" in status["state"])
        return any(status["containerID"] == self.container_id for status in running)


class Follower:
    """A job's events, with no logs if there is no `selection`. `job` is its latest version."""

    def __init__(self, cluster: ClusterClient, job: Json, selection: Selection | None) -> None:
        self.job = job
        self.cluster = cluster
        self._selection = selection
        self._state = job_state(job)
        self._merger = StreamMerger[Json | Change | Output | Notice]()
        self._pods: dict[str, Pod] = {}
        self._left_out: set[Replica] = set()
        # By container ID: its latest status, and the task that reads its log.
        self._logs: dict[str, PodLog] = {}
        self._readers: dict[str, asyncio.Task[None]] = {}
        self._read: set[tuple[Replica, int]] = set()

    async def events(self) -> AsyncGenerator[Event, None]:
        """Until the job has ended and its logs are read. Raises JobNotFound if it is deleted."""
        cluster = self.cluster
        merger = self._merger
        if self._selection:
            self._left_out = set(self._selection.among(job_sizes(self.job))[MAX_FOLLOWED:])
        if self._left_out:
            yield Notice(f"Following {MAX_FOLLOWED} replicas only: choose by role or replica.")
        async with aclosing(merger):
            self._update_pods(Change(await cluster.pods(self.job), []), backlog=True)
            for stored in self._stored():
                yield stored
            namespace = self.job["metadata"]["namespace"]
            watches = [
                merger.add(versions(cluster, self.job)),
                merger.add(changes(cluster.api, PODS, namespace, labels=pod_labels(self.job))),
                merger.add(self._warn_if_no_status()),
            ]
            async for item in merger:
                if isinstance(item, Output | Notice):
                    yield item
                    continue
                if isinstance(item, Change):
                    self._update_pods(item)
                else:
                    self.job = item
                    self._state = job_state(item)
                over = self._selection is not None and self._selection.is_over(self._state)
                if (self._state.phase.final or over) and watches:
                    while watches:
                        watches.pop().cancel()
                    await self._finish_logs()
                for stored in self._stored():
                    yield stored
                yield Snapshot(self._state, tuple(self._pods.values()))
            for stored in self._stored():
                yield stored

    def _update_pods(self, change: Change, *, backlog: bool = False) -> None:
        for pod in change.gone:
            self._pods.pop(pod["metadata"]["uid"], None)
        for pod in change.present:
            if not owns(self.job, pod):
                continue
            self._pods[pod["metadata"]["uid"]] = seen = observe(job_kind(self.job), pod)
            if self._selection is None or seen.replica in self._left_out:
                continue
            for log in _logs_of(job_kind(self.job), pod, self._selection):
                self._logs[log.container_id] = log
                if log.container_id not in self._readers or log.first_attempt < seen.attempt:
                    self._read.update(log.attempts)
                if log.container_id not in self._readers:
                    tail = self._selection.tail if backlog else None
                    self._readers[log.container_id] = self._merger.add(self._lines(log, tail))

    async def _lines(self, log: PodLog, tail: int | None) -> AsyncGenerator[Output | Notice, None]:
        has_output = False
        async with aclosing(log.follow(self.cluster.api, tail)) as stream:
            async for event in stream:
                has_output = has_output or isinstance(event, Output)
                yield event
        if not has_output and log.label is None and tail is None and log.selection.since is None:
            self._read.discard((log.pod.replica, log.pod.attempt))

    def _stored(self) -> Iterator[Output | Notice]:
        """Log tails from the status, for pods that were replaced before we could read them."""
        if self._selection is None:
            return
        # The job's watch can be ahead of the pods'.
        coming = {
            (pod.replica, pod.attempt) for pod in self._pods.values() if pod.alive and not pod.exit
        }
        for event in list(stored_logs(self._state, self._selection, self._read | coming)):
            if isinstance(event, Output):
                self._read.add((event.replica, event.attempt))
            yield event

    async def _finish_logs(self) -> None:
        self._update_pods(Change(await self.cluster.pods(self.job), []))
        for container_id, log in self._logs.items():
            if log.running:
                asyncio.get_running_loop().call_later(
                    _LINGER_SECONDS, self._readers[container_id].cancel
                )

    async def _warn_if_no_status(self) -> AsyncGenerator[Notice, None]:
        await asyncio.sleep(_NO_STATUS_SECONDS)
        if not self.job.get("status"):
            name = self.job["metadata"]["name"]
            yield Notice(f"no operator has seen the job yet: try `oarlock why {name}`", True)


def _logs_of(kind: Kind, pod: Json, selection: Selection) -> Iterator[PodLog]:
    seen = observe(kind, pod)
    if not selection.takes(seen.replica):
        return
    for status in started_containers(pod):
        name = status["name"]
        first = _first_attempt(pod, name, seen.attempt)
        if selection.attempt is not None and not first <= selection.attempt <= seen.attempt:
            continue
        ours = name in GATE_CONTAINERS and name != selection.container
        if selection.takes_container(name) and not ours:
            label = shown_container(name, kind.main_containers(pod["spec"]))
            namespace = pod["metadata"]["namespace"]
            running = "running" in status["state"]
            container_id = status["containerID"]
            yield PodLog(namespace, seen, name, label, container_id, running, selection, first)


def _first_attempt(pod: Json, container: str, latest: int) -> int:
    """The attempt that a pod was made for. Only its label follows a restart in place."""
    spec = next(spec for spec in every_container(pod["spec"]) if spec["name"] == container)
    variables = {variable["name"]: variable.get("value", "") for variable in spec.get("env", ())}
    first = variables.get("OARLOCK_ATTEMPT", "")
    return int(first) if CONFIG_VARIABLE in variables and first.isdecimal() else latest


async def _read_logs(
    cluster: ClusterClient, job: Json, selection: Selection
) -> AsyncGenerator[Output | Notice, None]:
    """All that has been printed so far, merged in order of time."""
    pods = await cluster.pods(job)
    logs = [log for pod in pods for log in _logs_of(job_kind(job), pod, selection)]
    connections = asyncio.Semaphore(_READ_AT_ONCE)
    errors: list[Notice] = []
    read: set[tuple[Replica, int]] = set()

    async def fetch(log: PodLog) -> Iterable[Stamped]:
        try:
            async with connections:
                count, lines = await _spooled(log.lines(cluster.api, selection.tail), spool)
        except (NotFound, Invalid, Overloaded) as error:
            errors.append(log.unreadable(error))
            return ()
        if count or selection.since is not None or selection.tail == 0:
            read.update(log.attempts)
        return islice(lines, count - len(selection.last(range(count))), None)

    with SpooledTemporaryFile(_SPOOL_BYTES_IN_MEMORY) as spool:
        from_pods = await run_together(map(fetch, logs))
        from_volume = False
        async with aclosing(_from_volume(cluster, job, selection, read)) as whole:
            async for event in whole:
                from_volume = True
                yield event
        preface, archived = await kept_logs(cluster, job, selection, read)
        if selection.attempt is None and any(log.first_attempt for log in logs):
            yield Notice("The pods of earlier attempts are gone: try --previous or --attempt.")
        for event in (*errors[:3], *preface):
            yield event
        for _, line in heapq.merge(*from_pods, *archived, key=itemgetter(0)):
            yield line
    if not (logs or preface or archived or from_volume):
        state = job_state(job)
        why = "its pods are gone" if state.phase.final and not pods else "no container has started"
        if selection.container and pods:
            why = f"no container named {selection.container} has started"
        yield Notice(f"There are no logs, since {why}. {state.message}")


async def _from_volume(
    cluster: ClusterClient, job: Json, selection: Selection, read: set[tuple[Replica, int]]
) -> AsyncGenerator[Output | Notice, None]:
    gone = ended(job, selection) - read
    is_wanted = gone and selection.from_volume and selection.tail != 0
    if not is_wanted or not await wants_trainer(cluster, job, selection):
        return
    if (results := await JobResults.of(cluster, job)) and results.is_kept:
        async with aclosing(whole_logs(results, selection, gone, read)) as events:
            async for event in events:
                yield event


async def _spooled(lines: AsyncIterable[Stamped], file: IO[bytes]) -> tuple[int, Iterator[Stamped]]:
    """Append the lines to a file that other logs share. Returns their count, and a reader.

    A merge needs the next line of every log, but a job may have more containers than one should
    keep connections open to, and more lines than fit in memory.
    """
    offsets: list[int] = []
    batch: list[Stamped] = []
    async for line in lines:
        batch.append(line)
        if len(batch) == _SPOOL_BATCH:
            offsets.append(file.tell())
            pickle.dump(batch, file)
            batch = []

    def read_back() -> Iterator[Stamped]:
        for offset in offsets:
            file.seek(offset)
            yield from pickle.load(file)

    return len(offsets) * _SPOOL_BATCH + len(batch), chain(read_back(), batch)


def started_containers(pod: Json) -> Iterator[Json]:
    status = pod.get("status") or {}
    containers = (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ()))
    return (container for container in containers if container.get("containerID"))
