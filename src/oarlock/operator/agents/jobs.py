"""The agents of the operator's jobs: their files, their orders, and what is kept of their news."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Protocol

from oarlock.kube.api import Api
from oarlock.kube.errors import AlreadyExists, Forbidden
from oarlock.kube.resources import CONFIG_MAPS
from oarlock.lifecycle.facts import Facts
from oarlock.model.archive import Entry
from oarlock.model.cause import Cause
from oarlock.model.cluster import AgentDelivery
from oarlock.model.job import Job, Json
from oarlock.model.observation import Observation, Pod
from oarlock.model.plan import Action, Dismiss, Release, Restart
from oarlock.model.podspec import new_object
from oarlock.model.stacks import RESTART_REQUEST, STACKS_REQUEST, restart_request
from oarlock.model.state import State
from oarlock.model.text import one_line
from oarlock.operator import archive, metrics
from oarlock.operator.watches import JobKey
from oarlock.pods.agent import config_map_key, why_no_agent
from oarlock.pods.build import Builder
from oarlock.reconcile.hub import Hub, order_for
from oarlock.reconcile.recorder import Recorder

# The loop itself holds its tasks only weakly.
_writes: set[asyncio.Task[None]] = set()


class Link(Protocol):
    def send(self, order: Json) -> None: ...

    def close(self) -> None: ...


class Agents:
    """With no `delivery`, this operator serves no agents."""

    def __init__(
        self, delivery: AgentDelivery | None = None, files: Mapping[str, str] | None = None
    ) -> None:
        self.delivery, self.files = delivery, files or {}
        self.wake: Callable[[JobKey], None] = lambda _: None
        self._jobs: dict[JobKey, JobAgents] = {}

    def of(self, key: JobKey, manifest: Json) -> "JobAgents":
        """It outlives a Reconciler, which any edit of the job replaces."""
        uid = manifest["metadata"]["uid"]
        if not self.find(key, uid):
            self.forget(key)
            self._jobs[key] = JobAgents(self, key, uid)
        self._jobs[key].requests = manifest["metadata"].get("annotations") or {}
        return self._jobs[key]

    def find(self, key: JobKey, uid: str | None) -> "JobAgents | None":
        job = self._jobs.get(key)
        return job if job and job.uid == uid else None

    def forget(self, key: JobKey) -> None:
        if job := self._jobs.pop(key, None):
            job.close()


class JobAgents:
    def __init__(self, shared: Agents, key: JobKey, uid: str) -> None:
        self._shared, self.key, self.uid = shared, key, uid
        self.hub = Hub(time.time())
        self.recorder = Recorder(self.hub)
        # By pod UID.
        self.links: dict[str, Link] = {}
        # The job's annotations, among which are a user's requests.
        self.requests: Mapping[str, str] = {}
        self._delivered, self._refusal = False, ""
        self._labels = key.namespace, key.kind.title, key.name
        self._measured, self._writing = False, asyncio.Lock()

    def close(self) -> None:
        for link in list(self.links.values()):
            link.close()
        self._unmeasure()

    def observe(self, seen: Observation, state: State) -> Observation:
        asked = self.requests.get(RESTART_REQUEST) == restart_request(self.uid, state.attempt)
        seen = self.hub.observe(seen, state)
        return replace(seen, restart_asked=True) if asked else seen

    def note(self, job: Job) -> str | None:
        """Why a job that asks for the agent runs without it."""
        if not job.settings.asks_for_agent:
            return None
        why = next(filter(None, map(why_no_agent, job.roles.values())), self._refusal)
        if not self._shared.delivery:
            why = "the operator serves none (see --agent-address)"
        return f"It runs without the agent, since {why}." if why else None

    async def builder_for(self, api: Api, builder: Builder, state: State) -> Builder:
        """The one to make pods with. They get the agent only if its files are there to mount."""
        delivery, job = self._shared.delivery, builder.job
        if not delivery or state.without_agent or not job.settings.asks_for_agent:
            return builder
        if not self._delivered:
            data = {config_map_key(path): text for path, text in self._shared.files.items()}
            name = delivery.config_map(job.name, job.uid)
            files = new_object("v1", "ConfigMap", name, data=data, immutable=True)
            builder.adopt(files)
            del files["metadata"]["labels"]  # Or the operator would watch it, contents and all.
            try:
                with suppress(AlreadyExists):
                    await api.create(CONFIG_MAPS, job.namespace, files)
            except Forbidden as error:
                self._refusal = f"its ConfigMap was refused ({one_line(error.message, 200)})"
                return builder
            self._delivered, self._refusal = True, ""
        return Builder(builder.workload, replace(builder.config, agent=delivery))

    def order(
        self, actions: Sequence[Action], builder: Builder | None, pods: Sequence[Pod]
    ) -> None:
        peers: dict[str, str] = {}
        for action in actions if self.links else ():
            if isinstance(action, Release | Restart | Dismiss) and action.pod.uid in self.links:
                role = action.pod.replica.role
                if builder and isinstance(action, Release) and role not in peers:
                    peers[role] = builder.peers(role, {pod.replica: pod for pod in pods})
                self.links[action.pod.uid].send(order_for(action, peers.get(role, "")))

    def record(self, api: Api, facts: Facts, following: State) -> None:
        """Answer a request for stacks, keep what a decision calls for, and update the metrics."""
        request = one_line(self.requests.get(STACKS_REQUEST, ""), 64)
        if not (request or self._measured or any(pod.agent for pod in facts.seen.pods)):
            return
        for pod in self.recorder.ask(request if following.phase.live else "", facts):
            if link := self.links.get(pod.uid):
                link.send({"do": "look", "look": request})
        if entries := self.recorder.entries(facts, following):
            write = asyncio.create_task(self._keep(api, entries))  # A restart does not wait for it.
            _writes.add(write)
            write.add_done_callback(_writes.discard)
        if self.links or self._measured:
            self._measure(following)

    async def _keep(self, api: Api, entries: Sequence[Entry]) -> None:
        async with self._writing:
            await archive.keep(api, self.key, self.uid, entries)

    def _measure(self, state: State) -> None:
        if not state.phase.live:
            self._unmeasure()
            return
        self._measured, training = True, state.training
        values: list[float | None] = [state.cause is Cause.STALLED]
        if training:
            values += [training.step, training.rate or 0, training.goodput, training.loss]
        for gauge, value in zip(metrics.PROGRESS, values, strict=False):
            if value is not None:
                gauge.labels(*self._labels).set(value)

    def _unmeasure(self) -> None:
        for gauge in metrics.PROGRESS if self._measured else ():
            with suppress(KeyError):
                gauge.remove(*self._labels)
        self._measured = False
