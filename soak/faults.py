"""The faults. Each returns whether it happened, since its victim may have gone already."""

import asyncio
import signal
from collections.abc import Awaitable, Callable

from soak.agent import Agent
from soak.client import CONFIG_MAPS, PODS, SERVICES, Json
from soak.jobs import RANKS, job_named, job_of, kind_of
from soak.world import World
from testbed.daemon import Daemon

# Most cuts are short. The operator gives up on an agent that it has not heard for 10 s.
_CUT_SECONDS = (0, 0, 0.5, 1, 2, 3, 12)


class Faults:
    def __init__(self, world: World, start_operator: Callable[[], Daemon]) -> None:
        self._world, self._client, self._random = world, world.client, world.random
        self._start_operator = start_operator
        self.operator = start_operator()
        # The UIDs of pods that lost their labels, and each job as it was before it started afresh.
        self._unlabelled: set[str] = set()
        self._fresh: dict[str, Json] = {}
        self._suspended: set[str] = set()
        # With how often each is chosen.
        self.weights: dict[Callable[[Json], Awaitable[bool]], float] = {
            self.crash: 8,
            self.crash_command: 12,
            self.kill_agent: 4,
            self.cut_link: 8,
            self.ask_for_restart: 8,
            self.wipe_status_in_a_restart: 6,
            self.delete_agent_files: 2,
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
        if not pod or self._agent_of(pod):
            return False
        return await self._world.end(pod, self._random.choice((1, 137)))

    async def crash_command(self, job: Json) -> bool:
        agent = self._agent_of(self._pod(job))
        if not agent or agent.phase != "running":
            return False
        agent.crash(self._random.choice((1, 137)))
        return True

    async def kill_agent(self, job: Json) -> bool:
        pod = self._pod(job)
        return bool(self._agent_of(pod)) and await self._world.end(pod, 137)

    async def cut_link(self, job: Json) -> bool:
        agent = self._agent_of(self._pod(job))
        return agent is not None and agent.cut_link(self._random.choice(_CUT_SECONDS))

    async def ask_for_restart(self, job: Json) -> bool:
        """As `oarlock restart` does."""
        if not (record := job.get("status", {}).get("oarlock")):
            return False
        annotations = {"oarlock/restart-request": f"{job['metadata']['uid']}/{record['attempt']}"}
        return await self._client.patch(_path(job), job, {"metadata": {"annotations": annotations}})

    async def wipe_status_in_a_restart(self, job: Json) -> bool:
        """At some moment after an agent has been told to stop."""
        agent = self._agent_of(self._pod(job))
        if not agent or agent.phase != "running" or not await self.ask_for_restart(job):
            return False
        attempt = agent.attempt
        for _ in range(50):
            await asyncio.sleep(0.02)
            if agent.next_attempt or agent.attempt > attempt:
                await asyncio.sleep(self._random.uniform(0, 0.5))
                return await self.wipe_status(self._world.jobs[job["metadata"]["name"]])
        return False

    async def delete_agent_files(self, _: Json) -> bool:
        """The ConfigMap that all jobs share. No pod with an agent can start without it."""
        for name, config_map in self._world.owned[CONFIG_MAPS].items():
            if name.startswith("oarlock-agent-"):
                return await self._client.delete(CONFIG_MAPS, config_map)
        return False

    async def evict(self, job: Json) -> bool:
        pod = self._pod(job, "Running")
        return bool(pod) and await self._world.end(pod, self._random.choice((137, 143)), "Evicted")

    async def delete_pod(self, job: Json) -> bool:
        return bool(pod := self._pod(job)) and await self._client.delete(PODS, pod)

    async def force_delete_pod(self, job: Json) -> bool:
        return bool(pod := self._pod(job)) and await self._world.remove(pod)

    async def remove_owner(self, job: Json) -> bool:
        return await self._strip(job, "ownerReferences")

    async def remove_labels(self, job: Json) -> bool:
        return await self._strip(job, "labels")

    async def remove_owner_and_labels(self, job: Json) -> bool:
        return await self._strip(job, "ownerReferences", "labels")

    async def wipe_status(self, job: Json) -> bool:
        if "status" not in job or not self._may_start_afresh(job):
            return False
        return await self._client.patch(_path(job), job, {"status": None}, "/status")

    async def suspend_and_resume(self, job: Json) -> bool:
        name = job["metadata"]["name"]
        suspension = kind_of(name).suspension

        async def resume() -> None:
            await self._client.patch(_path(job), job, suspension(False))
            self._suspended.remove(name)

        if name in self._suspended:
            return False
        self._suspended.add(name)
        happened = await self._client.patch(_path(job), job, suspension(True))
        self._world.later(1.5, resume)
        return happened

    async def create_again(self, job: Json) -> bool:
        if not (self._may_start_afresh(job) and await self._client.delete(_path(job), job)):
            return False
        return await self._client.create(_path(job), job_named(job["metadata"]["name"]))

    async def delete_service(self, job: Json) -> bool:
        services = self._of(job, self._world.owned[SERVICES])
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
        """No fault: if all of its commands run, those that train end well."""
        running = list(filter(self._runs_command, self._of(job, self._world.pods)))
        name = job["metadata"]["name"]
        servers = tuple(f"{name}-{role}-" for role in kind_of(name).servers)
        trainers = [pod for pod in running if not pod["metadata"]["name"].startswith(servers)]
        if len(running) == RANKS:
            await asyncio.gather(*(self._world.end(pod, 0) for pod in trainers))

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
        return [obj for name, obj in objects.items() if job_of(name) == job["metadata"]["name"]]

    def _agent_of(self, pod: Json) -> Agent | None:
        return self._world.agents.get(pod["metadata"]["uid"]) if pod else None

    def _runs_command(self, pod: Json) -> bool:
        agent = self._agent_of(pod)
        return pod["status"]["phase"] == "Running" and (not agent or agent.phase == "running")


def _path(job: Json) -> str:
    return kind_of(job["metadata"]["name"]).path
