"""A pod as a kubelet runs it: init containers, the gate, containers, and an orderly end."""

import asyncio
import time
import uuid
from pathlib import Path

from oarlock.agent.protocol import Order
from oarlock.model.job import Json
from oarlock.model.observation import Pod
from oarlock.model.plan import Create
from oarlock.model.podspec import grace_period, is_sidecar
from oarlock.model.text import format_time
from oarlock.pods.agent import prepare_for_agent
from oarlock.pods.build import Builder
from oarlock.pods.draft import ATTEMPT_LABEL
from oarlock.pods.gate import GATE_ANNOTATION
from oarlock.pods.observe import STOP, observe
from .addresses import HOST
from .container import Container, Node
from .environment import NODE
from .launch import Launch
from .volumes import Volumes


class LocalPod:
    """A pod that starts as soon as it is made. `task` is done once all its processes are gone."""

    def __init__(self, builder: Builder, order: Create, node: Node) -> None:
        self._workload, self._order, self._node = builder.workload, order, node
        self._pod = builder.pod(order.replica, order.attempt, HOST if order.released else None)
        self._metadata, self._spec = self._pod["metadata"], self._pod["spec"]
        self._metadata["uid"] = str(uuid.uuid4())
        self._metadata["creationTimestamp"] = format_time(time.time(), precise=True)
        self._spec["nodeName"] = NODE
        self._grace = grace_period(self._spec)
        own = Path(str(order.replica), str(order.attempt))
        self.volumes = Volumes(self._pod, node.volumes, own, node.sources, node.path_map)
        self._inits = [self._init_container(spec) for spec in self._spec.get("initContainers", ())]
        policy = self._spec["restartPolicy"]
        self._mains = [self._container(spec, policy) for spec in self._spec["containers"]]
        self._trainer = next((main for main in self._mains if main.sole), None)
        if order.agent and self._trainer:
            role = builder.job.roles[order.replica.role]
            self._trainer.agent = prepare_for_agent(self._pod, builder.job, role, order.attempt)
            self._trainer.agent["keep"] |= {"folder": str(node.folder.kept), "volumes": None}
        self._status: Json = {
            "phase": "Pending",
            "podIP": HOST,
            "initContainerStatuses": [init.status for init in self._inits],
            "containerStatuses": [main.status for main in self._mains],
        }
        self._pod["status"] = self._status
        self._seen: Pod | None = None
        self._gate = asyncio.Event()
        if self._metadata["annotations"].get(GATE_ANNOTATION) != "":
            self._gate.set()
        self.stopping = False
        self._timers: list[asyncio.TimerHandle] = []
        self.task = asyncio.create_task(self._run())
        self.task.add_done_callback(lambda _: node.wake())

    @property
    def seen(self) -> Pod:
        self._seen = self._seen or observe(self._workload.kind, self._pod)
        return self._seen

    @property
    def log(self) -> str:
        """The end of its training container's output. Of several, none is chosen."""
        transcript = self._trainer and self._trainer.transcript
        return transcript.recent if transcript else ""

    @property
    def gone(self) -> bool:
        """Even a forced deletion waits for the processes, which hold this machine's ports."""
        return "deletionTimestamp" in self._metadata and self.task.done()

    def open_gate(self) -> None:
        if not self._gate.is_set():
            self._metadata["annotations"][GATE_ANNOTATION] = HOST
            self._gate.set()
            self._changed()

    def tell_agent(self, order: Order) -> None:
        if self._trainer and self._trainer.link:
            self._trainer.link.send(order)

    def label_attempt(self, attempt: int) -> None:
        self._metadata["labels"][ATTEMPT_LABEL] = str(attempt)
        self._changed()

    def stop(self) -> None:
        self._spec |= STOP
        self._terminate(self._grace)
        self._changed()

    def delete(self, grace: int | None) -> None:
        grace = self._grace if grace is None else grace
        self._metadata["deletionTimestamp"] = format_time(time.time() + grace, precise=True)
        self._metadata["deletionGracePeriodSeconds"] = grace
        self._terminate(grace)
        self._changed()

    def kill(self) -> None:
        self.stopping = True
        self._gate.set()
        for container in (*self._inits, *self._mains):
            container.stop(kill=True)

    async def _run(self) -> None:
        loop = asyncio.get_running_loop()
        if deadline := self._spec.get("activeDeadlineSeconds"):
            self._timers.append(loop.call_later(deadline, self._overrun))
        sidecars: list[tuple[Container, asyncio.Task[None]]] = []
        async with asyncio.TaskGroup() as group:
            for container in self._inits:
                if is_sidecar(container.launch.container) and not self.stopping:
                    sidecars.append((container, group.create_task(container.run())))
                    await container.tried.wait()
                elif not self.stopping:
                    await container.run()
                    if not container.succeeded:
                        break
            else:
                await self._gate.wait()
                await self._run_mains()
            self._terminate(self._grace)
            for container, task in reversed(sidecars):
                container.stop()
                await task
        for timer in self._timers:
            timer.cancel()
        done = all(main.succeeded for main in self._mains) and "reason" not in self._status
        self._status["phase"] = "Succeeded" if done else "Failed"
        self._changed()

    async def _run_mains(self) -> None:
        async with asyncio.TaskGroup() as group:
            for container in self._mains:
                group.create_task(container.run())
            self._status["phase"] = "Running"

    def _overrun(self) -> None:
        if not self.stopping:
            self._status["reason"] = "DeadlineExceeded"
            self._status["message"] = "The pod ran past its activeDeadlineSeconds"
            self._terminate(self._grace)

    def _terminate(self, grace: float) -> None:
        """SIGTERM now, and SIGKILL when the shortest grace period that was asked for ends."""
        if self.task.done():
            return
        self.stopping = True
        self._gate.set()
        for container in (*self._inits, *self._mains):
            if container in self._mains or not is_sidecar(container.launch.container):
                container.stop()
        self._timers.append(asyncio.get_running_loop().call_later(grace, self.kill))

    def _init_container(self, spec: Json) -> Container:
        retried = "Never" if self._spec["restartPolicy"] == "Never" else "OnFailure"
        return self._container(spec, "Always" if is_sidecar(spec) else retried)

    def _container(self, spec: Json, restart_policy: str) -> Container:
        replica, attempt = self._order.replica, self._order.attempt
        sole = self._workload.job.roles[replica.role].main_containers == (spec["name"],)
        launch = Launch(spec, self.volumes)
        return Container(launch, replica, attempt, restart_policy, sole, self._node, self._changed)

    def _changed(self) -> None:
        self._seen = None
        self._node.wake()
