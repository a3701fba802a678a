"""The logs of a pod's containers, from the API server."""

import asyncio
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from typing import NamedTuple

from oarlock.agent.protocol import CONFIG_VARIABLE
from oarlock.client.read.logs import Selection, shown_container
from oarlock.kinds.kind import Kind
from oarlock.kube.api import Api
from oarlock.kube.errors import Invalid, NotFound, Overloaded, Unreachable
from oarlock.kube.resources import PODS
from oarlock.model.events import Notice, Output
from oarlock.model.job import Json
from oarlock.model.log_lines import StampedLine, marked_attempt
from oarlock.model.observation import Pod
from oarlock.model.podspec import every_container
from oarlock.model.replica import Replica
from oarlock.model.text import format_time
from oarlock.pods.gate import GATE_CONTAINERS
from oarlock.pods.observe import observe
from .kept_logs import Stamped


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


def logs_of(kind: Kind, pod: Json, selection: Selection) -> Iterator[PodLog]:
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


def started_containers(pod: Json) -> Iterator[Json]:
    status = pod.get("status") or {}
    containers = (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ()))
    return (container for container in containers if container.get("containerID"))
