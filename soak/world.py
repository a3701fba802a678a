"""What a bare API server lacks: a kubelet and a garbage collector, both slow at random."""

import asyncio
import random
from collections import defaultdict
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime

from soak.agent import ADDRESS, AUDIENCE, Agent, settings_of
from soak.checker import Checker
from soak.client import CONFIG_MAPS, EVENTS, OWNED, PODS, Client, Json

# Empty while a pod waits for its peers.
_GATE = "oarlock/peers"


class World:
    def __init__(
        self, client: Client, tasks: asyncio.TaskGroup, checker: Checker, seed: int
    ) -> None:
        self.client, self.random = client, random.Random(seed)
        # By name.
        self.jobs: dict[str, Json] = {}
        self.pods: dict[str, Json] = {}
        self.owned: dict[str, dict[str, Json]] = {path: {} for path in OWNED}
        # By pod UID.
        self.agents: dict[str, Agent] = {}
        self._agent_tasks: dict[str, asyncio.Task[None]] = {}
        self.under_way = 0
        self._tasks, self._checker = tasks, checker
        self._deleted_jobs: set[str] = set()
        self._done: set[tuple[str, str]] = set()
        self._reporting: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def later(self, longest: float, act: Callable[[], Awaitable[object]]) -> None:
        async def wait_and_act() -> None:
            await asyncio.sleep(self.random.uniform(0, longest))
            await act()
            self.under_way -= 1

        self.under_way += 1
        self._tasks.create_task(wait_and_act())

    def close(self) -> None:
        for task in self._agent_tasks.values():
            task.cancel()

    def see_job(self, change: str, job: Json) -> None:
        _store(self.jobs, change, job)
        if change == "DELETED":
            self._deleted_jobs.add(job["metadata"]["uid"])
            for path, children in ((PODS, self.pods), *self.owned.items()):
                for child in children.values():
                    self._collect(path, child)

    def see_owned(self, path: str, change: str, obj: Json) -> None:
        if _store(self.owned[path], change, obj):
            self._collect(path, obj)

    def see_pod(self, change: str, pod: Json) -> None:
        if not _store(self.pods, change, pod):
            self._kill_container(pod)
            return
        self._collect(PODS, pod)
        metadata, phase = pod["metadata"], pod["status"]["phase"]
        agent = self.agents.get(metadata["uid"])
        if "deletionTimestamp" in metadata:
            if metadata["deletionGracePeriodSeconds"] and self._first("remove", pod):
                if agent:
                    agent.leave()
                self.later(1, lambda: self.remove(pod))
        elif "activeDeadlineSeconds" in pod["spec"] and phase in ("Pending", "Running"):
            self.later(0.2, lambda: self.end(pod, 143, "DeadlineExceeded"))
        elif agent:
            agent.see_gate(_gate_of(pod))
        elif settings_of(pod):
            if self._first("start", pod):
                self._agent_tasks[metadata["uid"]] = self._tasks.create_task(self._run_agent(pod))
        elif _gate_of(pod) == "":
            # Some gates open once every peer has an address, which a pod gets before it starts.
            if self._first("address", pod):
                address = {"status": {"podIP": ADDRESS}}
                self.later(0.2, lambda: self.client.patch(PODS, pod, address, "/status"))
        elif self._first("start", pod):
            self.later(0.2, lambda: self._report(pod, "Running", {"running": {}}))

    async def end(self, pod: Json, code: int, reason: str | None = None) -> bool:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        state = {"terminated": {"exitCode": code, "finishedAt": now}}
        phase = "Failed" if code else "Succeeded"
        self._kill_container(pod)
        return self._first("end", pod) and await self._report(pod, phase, state, reason)

    async def remove(self, pod: Json) -> bool:
        self._kill_container(pod)
        return await self.client.delete(PODS, pod, grace=0)

    async def _run_agent(self, pod: Json) -> None:
        """A container starts once its volumes are mounted: the agent's files, and its token."""
        volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
        config_map = volumes["oarlock-agent"]["configMap"]["name"]
        while True:
            await asyncio.sleep(self.random.uniform(0, 0.2))
            files = self.owned[CONFIG_MAPS].get(config_map)
            if files and (token := await self.client.token(pod, AUDIENCE)):
                break
            if not files and self._first("fail to mount", pod):
                await self.client.create(EVENTS, _failed_mount(pod, config_map))
        latest = self.pods[pod["metadata"]["name"]]
        if "deletionTimestamp" in latest["metadata"]:
            return
        agent = self.agents[pod["metadata"]["uid"]] = Agent(pod, self._checker, self.random)
        agent.see_gate(_gate_of(latest))
        self.later(0.2, lambda: self._report(pod, "Running", {"running": {}}))
        code = await agent.run(files["data"]["ca.crt"], token)
        self.later(0.2, lambda: self.end(pod, code))

    def _kill_container(self, pod: Json) -> None:
        self._first("start", pod)
        if agent := self.agents.pop(pod["metadata"]["uid"], None):
            agent.die()
        if task := self._agent_tasks.pop(pod["metadata"]["uid"], None):
            task.cancel()

    async def _report(self, pod: Json, phase: str, state: Json, reason: str | None = None) -> bool:
        ready = phase == "Running"
        if ready and ("end", pod["metadata"]["uid"]) in self._done:
            return False
        container = {"name": pod["spec"]["containers"][0]["name"], "state": state, "ready": ready}
        status = {
            "phase": phase,
            "reason": reason,
            "podIP": ADDRESS,
            "conditions": [{"type": "Ready", "status": str(ready)}],
            "containerStatuses": [container],
        }
        # A kubelet's reports of one pod cannot overtake each other.
        async with self._reporting[pod["metadata"]["name"]]:
            return await self.client.patch(PODS, pod, {"status": status}, "/status")

    def _collect(self, path: str, child: Json) -> None:
        owners = {owner["uid"] for owner in child["metadata"].get("ownerReferences", ())}
        if owners & self._deleted_jobs and self._first("collect", child):
            self.later(0.5, lambda: self.client.delete(path, child))

    def _first(self, deed: str, obj: Json) -> bool:
        key = deed, obj["metadata"]["uid"]
        is_new = key not in self._done
        self._done.add(key)
        return is_new


def _failed_mount(pod: Json, config_map: str) -> Json:
    identity = {key: pod["metadata"][key] for key in ("namespace", "name", "uid")}
    return {
        "metadata": {"name": identity["uid"]},
        "involvedObject": {"apiVersion": "v1", "kind": "Pod", **identity},
        "type": "Warning",
        "reason": "FailedMount",
        "message": f'MountVolume.SetUp failed: configmap "{config_map}" not found',
    }


def _gate_of(pod: Json) -> str | None:
    peers: str | None = pod["metadata"].get("annotations", {}).get(_GATE)
    return peers


def _store(objects: dict[str, Json], change: str, obj: Json) -> bool:
    """Returns whether the object still exists."""
    objects[obj["metadata"]["name"]] = obj
    if change == "DELETED":
        del objects[obj["metadata"]["name"]]
    return change != "DELETED"
