"""The faults. Each returns whether it happened, since its victim may have gone already."""

import asyncio
import signal
from collections.abc import Awaitable, Callable

from soak.client import JOBS, PODS, SERVICES, Json
from soak.world import World, job_named
from testbed.daemon import Daemon


class Faults:
    def __init__(self, world: World, start_operator: Callable[[], Daemon]) -> None:
        self._world, self._client, self._random = world, world.client, world.random
        self._start_operator = start_operator
        self.operator = start_operator()
        # The UIDs of pods that lost their labels, and each job as it was before it started afresh.
        self._unlabelled: set[str] = set()
        self._fresh: dict[str, Json] = {}
        # With how often each is chosen.
        self.weights: dict[Callable[[Json], Awaitable[bool]], float] = {
            self.crash: 16,
            self.evict: 8,
            self.delete_pod: 8,
            self.force_delete_pod: 8,
            self.remove_owner: 6,
            self.remove_labels: 6,
            self.remove_owner_and_labels: 4,
            self.wipe_status: 8,
            self.suspend_and_resume: 8,
            self.create_again: 8,
            self.delete_service: 3,
            self.pause_operator: 0.4,
            self.kill_operator: 0.2,
        }

    async def crash(self, job: Json) -> bool:
        pod = self._pod(job, "Running")
        return bool(pod) and await self._world.end(pod, self._random.choice((1, 137)))

    async def evict(self, job: Json) -> bool:
        pod = self._pod(job, "Running")
        return bool(pod) and await self._world.end(pod, self._random.choice((137, 143)), "Evicted")

    async def delete_pod(self, job: Json) -> bool:
        return bool(pod := self._pod(job)) and await self._client.delete(PODS, pod)

    async def force_delete_pod(self, job: Json) -> bool:
        return bool(pod := self._pod(job)) and await self._client.delete(PODS, pod, grace=0)

    async def remove_owner(self, job: Json) -> bool:
        return await self._strip(job, "ownerReferences")

    async def remove_labels(self, job: Json) -> bool:
        return await self._strip(job, "labels")

    async def remove_owner_and_labels(self, job: Json) -> bool:
        return await self._strip(job, "ownerReferences", "labels")

    async def wipe_status(self, job: Json) -> bool:
        if "status" not in job or not self._may_start_afresh(job):
            return False
        return await self._client.patch(JOBS, job, {"status": None}, "/status")

    async def suspend_and_resume(self, job: Json) -> bool:
        async def suspend(wanted: bool) -> bool:
            return await self._client.patch(JOBS, job, {"spec": {"runPolicy": {"suspend": wanted}}})

        if happened := not job["spec"]["runPolicy"].get("suspend") and await suspend(True):
            self._world.later(1.5, lambda: suspend(False))
        return happened

    async def create_again(self, job: Json) -> bool:
        if not (self._may_start_afresh(job) and await self._client.delete(JOBS, job)):
            return False
        return await self._client.create(JOBS, job_named(job["metadata"]["name"]))

    async def delete_service(self, job: Json) -> bool:
        services = self._of(job, self._world.services)
        return bool(services) and await self._client.delete(SERVICES, self._random.choice(services))

    async def pause_operator(self, _: Json) -> bool:
        """It wakes with stale caches, and perhaps in the middle of a pass."""
        process = self.operator.process

        async def resume() -> None:
            process.send_signal(signal.SIGCONT)

        process.send_signal(signal.SIGSTOP)
        self._world.later(2, resume)
        return True

    async def kill_operator(self, _: Json) -> bool:
        if self.operator.process.poll() is not None:
            return False  # It died by itself, and that must be noticed.
        self.operator.kill()
        self.operator = self._start_operator()
        return True

    async def finish(self, job: Json) -> None:
        """No fault: its ranks end well."""
        running = (p for p in self._of(job, self._world.pods) if p["status"]["phase"] == "Running")
        await asyncio.gather(*(self._world.end(pod, 0) for pod in running))

    async def _strip(self, job: Json, *fields: str) -> bool:
        if not (pod := self._pod(job)):
            return False
        if "labels" in fields:
            if not self._is_established(job):
                return False
            self._unlabelled.add(pod["metadata"]["uid"])
        # The operator leaves a pod that is not its own to the user, who takes a while.
        self._world.later(3, lambda: self._client.delete(PODS, pod))
        return await self._client.patch(PODS, pod, {"metadata": dict.fromkeys(fields)})

    # A first attempt does not look for pods that have no labels, as docs/operator.md says. So
    # these two keep a job from having both at once.

    def _may_start_afresh(self, job: Json) -> bool:
        if any(p["metadata"]["uid"] in self._unlabelled for p in self._of(job, self._world.pods)):
            return False
        self._fresh[job["metadata"]["name"]] = job
        return True

    def _is_established(self, job: Json) -> bool:
        record = job.get("status", {}).get("oarlock", {})
        earlier = self._fresh.get(job["metadata"]["name"], {}).get("status", {}).get("oarlock", {})
        is_new = record.get("startedAt") != earlier.get("startedAt")
        return is_new and bool(record.get("attempt") or record.get("phase") == "Running")

    def _pod(self, job: Json, phase: str | None = None) -> Json:
        pods = [p for p in self._of(job, self._world.pods) if phase in (None, p["status"]["phase"])]
        return self._random.choice(pods) if pods else {}

    def _of(self, job: Json, objects: dict[str, Json]) -> list[Json]:
        prefix = f"{job['metadata']['name']}-"
        return [obj for name, obj in objects.items() if f"{name}-".startswith(prefix)]
