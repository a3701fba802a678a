"""What a bare API server lacks: a kubelet and a garbage collector, both slow at random."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime

from soak.client import PODS, SERVICES, Client, Json

RANKS = 3
# Empty while a pod waits for its peers.
_GATE = "oarlock/peers"


def job_named(name: str) -> Json:
    container = {"name": "pytorch", "image": "soak.local/train:1", "command": ["train"]}
    # A pod on a node stays, terminating, until its kubelet removes it.
    template = {"spec": {"nodeName": "node-0", "containers": [container]}}
    roles = {
        role: {"replicas": count, "restartPolicy": "OnFailure", "template": template}
        for role, count in (("Master", 1), ("Worker", RANKS - 1))
    }
    spec = {"pytorchReplicaSpecs": roles, "runPolicy": {"backoffLimit": 1_000_000}}
    kind = {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob"}
    return kind | {"metadata": {"name": name}, "spec": spec}


class World:
    def __init__(self, client: Client, tasks: asyncio.TaskGroup, seed: int) -> None:
        self.client, self.random = client, random.Random(seed)
        # By name.
        self.jobs: dict[str, Json] = {}
        self.pods: dict[str, Json] = {}
        self.services: dict[str, Json] = {}
        self.under_way = 0
        self._tasks = tasks
        self._deleted_jobs: set[str] = set()
        self._done: set[tuple[str, str]] = set()

    def later(self, longest: float, act: Callable[[], Awaitable[object]]) -> None:
        async def wait_and_act() -> None:
            await asyncio.sleep(self.random.uniform(0, longest))
            await act()
            self.under_way -= 1

        self.under_way += 1
        self._tasks.create_task(wait_and_act())

    def see_job(self, change: str, job: Json) -> None:
        _store(self.jobs, change, job)
        if change == "DELETED":
            self._deleted_jobs.add(job["metadata"]["uid"])
            for path, children in ((PODS, self.pods), (SERVICES, self.services)):
                for child in children.values():
                    self._collect(path, child)

    def see_service(self, change: str, service: Json) -> None:
        if _store(self.services, change, service):
            self._collect(SERVICES, service)

    def see_pod(self, change: str, pod: Json) -> None:
        if not _store(self.pods, change, pod):
            return
        self._collect(PODS, pod)
        metadata, phase = pod["metadata"], pod["status"]["phase"]
        if "deletionTimestamp" in metadata:
            if metadata["deletionGracePeriodSeconds"] and self._first("remove", pod):
                self.later(1, lambda: self.client.delete(PODS, pod, grace=0))
        elif "activeDeadlineSeconds" in pod["spec"] and phase in ("Pending", "Running"):
            self.later(0.2, lambda: self.end(pod, 143, "DeadlineExceeded"))
        elif metadata.get("annotations", {}).get(_GATE) != "" and self._first("start", pod):
            self.later(0.2, lambda: self._report(pod, "Running", {"running": {}}))

    async def end(self, pod: Json, code: int, reason: str | None = None) -> bool:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        state = {"terminated": {"exitCode": code, "finishedAt": now}}
        phase = "Failed" if code else "Succeeded"
        return self._first("end", pod) and await self._report(pod, phase, state, reason)

    async def _report(self, pod: Json, phase: str, state: Json, reason: str | None = None) -> bool:
        if phase == "Running" and ("end", pod["metadata"]["uid"]) in self._done:
            return False
        container = {"name": "pytorch", "state": state, "ready": phase == "Running"}
        status = {"phase": phase, "reason": reason, "containerStatuses": [container]}
        return await self.client.patch(
            PODS, pod, {"status": status | {"podIP": "10.244.0.7"}}, "/status"
        )

    def _collect(self, path: str, child: Json) -> None:
        owners = {owner["uid"] for owner in child["metadata"].get("ownerReferences", ())}
        if owners & self._deleted_jobs and self._first("collect", child):
            self.later(0.5, lambda: self.client.delete(path, child))

    def _first(self, deed: str, obj: Json) -> bool:
        key = deed, obj["metadata"]["uid"]
        is_new = key not in self._done
        self._done.add(key)
        return is_new


def _store(objects: dict[str, Json], change: str, obj: Json) -> bool:
    """Returns whether the object still exists."""
    objects[obj["metadata"]["name"]] = obj
    if change == "DELETED":
        del objects[obj["metadata"]["name"]]
    return change != "DELETED"
