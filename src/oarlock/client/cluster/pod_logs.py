"""A job's logs on a cluster: from its pods, and from its status for a pod that has gone."""

import asyncio
from collections.abc import AsyncGenerator, Collection, Iterator
from contextlib import aclosing
from dataclasses import dataclass

from oarlock.client.cluster.connection import ClusterClient, gather_or_cancel
from oarlock.client.read.logs import Selection, last_frame, shown_container
from oarlock.client.read.status import job_kind, job_sizes, job_state
from oarlock.kinds.kind import Kind
from oarlock.kube.api import Api
from oarlock.kube.errors import Invalid, NotFound, Overloaded, Unreachable
from oarlock.kube.resources import PODS
from oarlock.model.events import Notice, Output
from oarlock.model.job import Json
from oarlock.model.observation import Pod
from oarlock.model.replica import Replica
from oarlock.model.state import State
from oarlock.pods.gate import GATE_CONTAINERS
from oarlock.pods.observe import observe

_READ_AT_ONCE = 32


@dataclass(frozen=True, slots=True)
class PodLog:
    """The output of one run of one container."""

    namespace: str
    pod: Pod
    container: str
    label: str | None
    container_id: str
    running: bool

    async def lines(
        self, api: Api, tail: int | None, *, follow: bool = False, after: str = ""
    ) -> AsyncGenerator[tuple[str, Output], None]:
        """Each with its time stamp. Stamps have a fixed width, so they sort as text."""
        pod = self.pod
        stream = api.logs(
            self.namespace,
            pod.name,
            self.container,
            follow=follow,
            tail=tail,
            since=after,
            timestamps=True,
        )
        async with aclosing(stream):
            async for raw in stream:
                head, _, line = raw.partition(b" ")
                # The kubelet's own errors come in the same stream, with no stamp.
                if head[:4].isdigit() and (stamp := head.decode(errors="replace")) > after:
                    yield stamp, Output(pod.replica, self.label, pod.attempt, last_frame(line))

    async def follow(self, api: Api, tail: int | None) -> AsyncGenerator[Output | Notice, None]:
        """Until the container ends. A connection that breaks before then is opened again."""
        after, warned = "", False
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
                    yield _unreadable(self, error)
                warned = True
            await asyncio.sleep(1)
            if not await self._still_running(api):
                return

    async def _still_running(self, api: Api) -> bool:
        try:
            pod = await api.get(PODS, self.namespace, self.pod.name)
        except NotFound:
            return False
        except (Unreachable, Overloaded):
            return True
        return any(
            e["containerID"] == self.container_id and "running" in e["state"] for e in _started(pod)
        )


def logs_of(kind: Kind, pod: Json, selection: Selection) -> Iterator[PodLog]:
    seen = observe(kind, pod)
    if not selection.takes(seen.replica):
        return
    for status in _started(pod):
        name = status["name"]
        ours = name in GATE_CONTAINERS and name != selection.container
        if selection.takes_container(name) and not ours:
            label = shown_container(name, kind.main_containers(pod["spec"]))
            namespace, running = pod["metadata"]["namespace"], "running" in status["state"]
            yield PodLog(namespace, seen, name, label, status["containerID"], running)


async def read_logs(
    cluster: ClusterClient, job: Json, selection: Selection
) -> AsyncGenerator[Output | Notice, None]:
    """All that has been printed so far, merged in order of time."""
    selection.among(job_sizes(job))
    state, pods = job_state(job), await cluster.pods(job)
    logs = [log for pod in pods for log in logs_of(job_kind(job), pod, selection)]
    turns, errors = asyncio.Semaphore(_READ_AT_ONCE), list[Notice]()

    async def read(log: PodLog) -> list[tuple[str, Output]]:
        try:
            async with turns:
                return [line async for line in log.lines(cluster.api, selection.tail)]
        except (NotFound, Invalid, Overloaded) as error:
            errors.append(_unreadable(log, error))
            return []

    stamped = [line for lines in await gather_or_cancel(map(read, logs)) for line in lines]
    lines = [line for _, line in sorted(stamped, key=lambda pair: pair[0])]
    stored = list(stored_logs(state, selection, {(line.replica, line.attempt) for line in lines}))
    for event in (*errors[:3], *stored, *lines):
        yield event
    if not logs and not stored:
        why = "its pods are gone" if state.phase.final and not pods else "no container has started"
        if selection.container and pods:
            why = f"no container named {selection.container} has started"
        yield Notice(f"There are no logs, since {why}. {state.message}")


def stored_logs(
    state: State, selection: Selection, read: Collection[tuple[Replica, int]]
) -> Iterator[Output | Notice]:
    """What the status keeps of the replicas and attempts that were not `read` from a pod."""
    if selection.tail == 0 or selection.container:
        return
    for ending in state.history:
        replica, attempt = ending.replica, ending.attempt
        if ending.log and replica and selection.takes(replica) and (replica, attempt) not in read:
            yield Notice(f"The log of {replica} in attempt {attempt} is gone. Its last lines were:")
            for text in selection.last(ending.log.splitlines()):
                yield Output(replica, None, attempt, text)


def _started(pod: Json) -> Iterator[Json]:
    status = pod.get("status") or {}
    containers = (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ()))
    return (container for container in containers if container.get("containerID"))


def _unreadable(log: PodLog, error: Exception) -> Notice:
    return Notice(f"cannot read the log of {log.pod.replica}: {error}", warning=True)
