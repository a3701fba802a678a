"""Following a job on a cluster, which gives the same events as a local run."""

import asyncio
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing

from oarlock.client.read.logs import Selection
from oarlock.client.read.status import job_kind, job_sizes, job_state
from oarlock.kube.resources import PODS
from oarlock.kube.watch import Change, changes
from oarlock.model.events import Event, Notice, Output, Snapshot
from oarlock.model.job import Json
from oarlock.model.observation import Pod
from oarlock.model.replica import Replica
from oarlock.pods.observe import observe
from .connection import ClusterClient, owns, pod_labels
from .kept_logs import stored_logs
from .pod_logs import PodLog, logs_of
from .watching import StreamMerger, versions

# Each followed container takes a connection, here and on the API server.
MAX_FOLLOWED = 100
# How long a container that outlives its job is still followed.
_LINGER_SECONDS = 2.0
_NO_STATUS_SECONDS = 10.0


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
            for log in logs_of(job_kind(self.job), pod, self._selection):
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
