"""Submit jobs to an API server with no kubelet, play the kubelet, and watch for the outcome."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from typing import TypeVar

from bench.jobs import JOB_LABEL, NAMESPACE, PYTORCH, bare_pod
from bench.kubelet import Phase, Pod
from bench.operators import Process
from oarlock.kube.api import Api
from oarlock.kube.errors import Gone, NotFound
from oarlock.kube.resources import PODS, Json, Resource
from oarlock.pods.gate import GATE_ANNOTATION

T = TypeVar("T")

IN_FLIGHT = 32
PATIENCE = 600


class Driver:
    """With no `operator` it is the floor, and makes the pods itself."""

    def __init__(self, api: Api, operator: Process | None) -> None:
        self._api = api
        self._operator = operator
        # No kubelet runs a pod whose gate is shut. With this, neither does the driver.
        self.respects_gates = False
        self._pods: defaultdict[str, dict[str, Pod]] = defaultdict(dict)
        self._pod_count = 0
        # Each fact is (job, number of pods), (job, condition) or (pod, "free").
        self._facts: set[tuple[str, int | str]] = set()
        self._awaited: dict[tuple[str, int | str], asyncio.Event] = {}
        self._watches: list[asyncio.Task[None]] = []

    @asynccontextmanager
    async def watching(self) -> AsyncIterator[None]:
        watches = [self._follow(PODS, self._see_pod)]
        if self._operator:
            watches.append(self._follow(PYTORCH.resource, self._see_job))
        self._watches = [asyncio.create_task(watch) for watch in watches]
        try:
            yield
        finally:
            for task in self._watches:
                task.cancel()
            await asyncio.wait(self._watches)

    async def create(self, jobs: Sequence[str], size: int) -> None:
        """Return once every pod has been seen."""
        templates = map(PYTORCH.template, jobs)
        if self._operator:
            resource, bodies = PYTORCH.resource, (PYTORCH.job(each, size) for each in templates)
        else:
            resource, bodies = PODS, (bare_pod(each, n) for each in templates for n in range(size))
        await self.post(resource, bodies)
        for job in jobs:
            await self.until(job, size)

    async def post(self, resource: Resource, bodies: Iterable[Json]) -> None:
        await _for_each(bodies, lambda body: self._api.create(resource, NAMESPACE, body))

    async def finish(self, jobs: Sequence[str]) -> None:
        """Mark the pods Running and wait until each job says so; then the same for Succeeded."""
        await self._advance(jobs, "Running")
        await self._advance(jobs, "Succeeded")

    async def until(self, subject: str, fact: int | str) -> None:
        if (subject, fact) in self._facts:
            return
        event = self._awaited.setdefault((subject, fact), asyncio.Event())
        for _ in range(PATIENCE):
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await event.wait()
                    return
            self._check()
        raise TimeoutError(f"{subject} did not reach {fact} within {PATIENCE} s")

    async def _advance(self, jobs: Sequence[str], phase: Phase) -> None:
        async def mark(pod: Pod) -> None:
            if self.respects_gates:
                await self.until(pod.name, "free")
            with suppress(NotFound):  # An operator may delete workers once their master ends.
                body = {"status": pod.status(phase)}
                await self._api.patch(PODS, NAMESPACE, pod.name, body, subresource="status")

        def master_first(job: str) -> list[Pod]:
            return sorted(self._pods[job].values(), key=lambda pod: (len(pod.name), pod.name))

        await _for_each(jobs, lambda job: _for_each(master_first(job), mark))
        for job in jobs if self._operator else ():
            await self.until(job, phase)

    def _check(self) -> None:
        if self._operator:
            self._operator.check()
        for watch in self._watches:
            if watch.done():
                watch.result()

    def _learn(self, subject: str, fact: int | str) -> None:
        self._facts.add((subject, fact))
        if event := self._awaited.pop((subject, fact), None):
            event.set()

    def _see_pod(self, pod: Json) -> None:
        metadata = pod["metadata"]
        job, name = metadata["labels"][JOB_LABEL], metadata["name"]
        if name not in self._pods[job]:
            self._pods[job][name] = Pod.of(pod, self._pod_count)
            self._pod_count += 1
            self._learn(job, len(self._pods[job]))
        if metadata.get("annotations", {}).get(GATE_ANNOTATION) != "":
            self._learn(name, "free")

    def _see_job(self, job: Json) -> None:
        for condition in job.get("status", {}).get("conditions") or ():
            if condition["status"] == "True":
                self._learn(job["metadata"]["name"], condition["type"])

    async def _follow(self, resource: Resource, see: Callable[[Json], None]) -> None:
        while True:
            with suppress(Gone):
                async for page in self._api.pages(resource, NAMESPACE):
                    version = page["metadata"]["resourceVersion"]
                    for item in page["items"]:
                        see(item)
                while True:
                    async with aclosing(self._api.watch(resource, NAMESPACE, version)) as events:
                        async for change, item in events:
                            version = item["metadata"]["resourceVersion"]
                            if change != "BOOKMARK":
                                see(item)


async def _for_each(items: Iterable[T], act: Callable[[T], Awaitable[object]]) -> None:
    """Act on the items in order, `IN_FLIGHT` at a time."""
    slots = asyncio.Semaphore(IN_FLIGHT)

    async def act_and_release(item: T) -> None:
        await act(item)
        slots.release()

    async with asyncio.TaskGroup() as tasks:
        for item in items:
            await slots.acquire()
            tasks.create_task(act_and_release(item))
