"""Notices another controller acting on one of our jobs, so that the two never fight.

Two controllers that answer one crash delete each other's pods without end. A rival shows itself
in two ways: it rewrites the status, which drops our record, or it creates a pod. It cannot be seen
to stop, since an idle controller writes nothing. So the job is left alone until the rival has been
quiet for a while, and that while doubles each time that it comes back.
"""

import time
from collections.abc import Callable, Sequence

import structlog

from oarlock.install.manifests import NAME, RIVAL_EVENT
from oarlock.kube.api import Api
from oarlock.model.job import Json
from oarlock.model.observation import Pod
from oarlock.model.state import State
from oarlock.model.text import parse_time
from . import metrics
from .watches import JobKey

FIRST_QUIET, LONGEST_QUIET = 30.0, 1800.0

log = structlog.get_logger()


class Rival:
    def __init__(self, api: Api, key: JobKey, warn: Callable[[str, str], None]) -> None:
        self._api, self._key, self._warn = api, key, warn
        # What we last stored, and when.
        self._ours: State | None = None
        self._stored_at = 0.0
        # As of the last pass: the UIDs of the pods that we did not make, and the job's version.
        self._foreign_pods: set[str] | None = None
        self._version = ""
        self._quiet, self._until = FIRST_QUIET / 2, 0.0

    async def holds_until(self, manifest: Json, state: State, pods: Sequence[Pod]) -> float | None:
        """When to look again, if the job must be left alone now."""
        now = time.time()
        sign = self._new_pod(pods) or await self._rewritten(manifest, state)
        if sign:
            if now >= self._until:
                self._quiet = min(self._quiet * 2, LONGEST_QUIET)
                self._report(sign)
            self._until = now + self._quiet
        return self._until if now < self._until and not state.phase.final else None

    def stored(self, state: State) -> None:
        self._ours, self._stored_at = state, time.time()

    def _new_pod(self, pods: Sequence[Pod]) -> str | None:
        known, foreign = self._foreign_pods, [pod for pod in pods if pod.foreign]
        self._foreign_pods = {pod.uid for pod in foreign}
        new = (pod for pod in foreign if known is not None and pod.uid not in known)
        return next((f"created the pod {pod.name}" for pod in new), None)

    async def _rewritten(self, manifest: Json, state: State) -> str | None:
        """A user who removes our record writes no other field, and so manages none."""
        version, self._version = self._version, manifest["metadata"]["resourceVersion"]
        if not (self._ours and state.foreign) or version == self._version:
            return None
        kind, namespace, name = self._key
        live = await self._api.get(kind.resource, namespace, name)
        for entry in live["metadata"].get("managedFields") or ():
            recent = (parse_time(entry.get("time")) or 0) >= self._stored_at - FIRST_QUIET
            if recent and entry.get("subresource") == "status" and entry["manager"] != NAME:
                return f"rewrote its status, as the field manager {entry['manager']}"
        return None

    def _report(self, sign: str) -> None:
        message = (
            f"Another controller acts on this job: it {sign}. Oarlock leaves the job alone until"
            f" that has stopped for {self._quiet:.0f} s. `oarlock doctor` finds the controller."
        )
        log.warning(message)
        metrics.RIVALS.labels(self._key.namespace, self._key.kind.framework).inc()
        self._warn(RIVAL_EVENT, message)
