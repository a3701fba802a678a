"""Reads and writes one job's status, with as few writes as keep it true."""

import time

from oarlock.kinds.registry import state_of
from oarlock.kube.api import Api
from oarlock.kube.cache import Cache
from oarlock.model import record
from oarlock.model.cause import Trait
from oarlock.model.job import Job, Json
from oarlock.model.plan import Plan
from oarlock.model.state import State
from oarlock.model.timing import TIMING
from oarlock.operator.events import Events, report
from oarlock.operator.preflight import pruning_error
from oarlock.operator.share import compute
from oarlock.operator.watches import JobKey, StoredJob


class StatusWriter:
    def __init__(
        self, api: Api, events: Events, jobs: Cache[StoredJob | None], key: JobKey, job: Job
    ) -> None:
        self._api, self._events, self._jobs = api, events, jobs
        self._key, self._job = key, job
        self._manifest: Json = {}
        self._stored: State | None = None
        # The last plan that the status was found to match.
        self._matched: Plan | None = None
        # Progress that waits to be written, and until when.
        self._unstored: State | None = None
        self._due: float | None = None

    def read(self, manifest: Json) -> State:
        """The stored state, with the successes that were seen since: their pods may be gone."""
        if manifest is not self._manifest:
            self._manifest, self._matched = manifest, None
            self._stored = state_of(self._key.kind, manifest)
        if self._stored and self._unstored and self._unstored.only_progress_since(self._stored):
            return self._unstored
        return self._stored or State()

    async def store(self, plan: Plan) -> float | None:
        """Write the status, or put that off and return the time at which it is due.

        A transition is written at once, since actions wait for it. A routine change, such as a
        count or the wording, waits up to `progress_delay`, because a transition usually follows
        and carries it for free. Until then `read` returns it, so that it is not forgotten.
        Building a status costs time in proportion to the job, so an unchanged plan skips that.
        """
        now = time.time()
        matched, routine = self._matched, self._is_routine(plan.state)
        changed = not matched or (matched.state, matched.counts) != (plan.state, plan.counts)
        if routine and matched and changed:
            self._due = self._due or now + TIMING.progress_delay
        if routine and self._due and now < self._due:
            self._unstored = plan.state
            return self._due
        if changed:
            status = await compute(self._key.kind.status, self._manifest, self._job, plan, now)
            if status == self._manifest.get("status"):
                self._matched = plan
            elif routine and not self._due:
                self._unstored, self._due = plan.state, now + TIMING.progress_delay
                return self._due
            else:
                await self._write(status, plan.state)
        self._unstored = self._due = None
        return None

    def _is_routine(self, state: State) -> bool:
        stored = self._stored
        if not (stored and stored.phase.live and record.KEY in self._manifest["status"]):
            return False
        new_trouble = state.cause is not stored.cause and state.cause.has(Trait.NEEDS_FIXING)
        return state.only_progress_since(stored) and not new_trouble

    async def _write(self, status: Json, state: State) -> None:
        kind, namespace, name = self._key
        # The version makes the write fail if the job has changed since it was read.
        metadata = self._manifest["metadata"]
        identity = {key: metadata[key] for key in ("name", "uid", "resourceVersion")}
        body = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": identity}
        written = await self._api.replace(
            kind.resource, namespace, name, body | {"status": status}, subresource="status"
        )
        if record.KEY not in written["status"]:
            raise pruning_error(kind)
        self._jobs.remember(written)
        report(self._events, self._key, self._job.uid, self._stored, state)
