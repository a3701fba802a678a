"""Reads one job's status, and says when to write it: as seldom as keeps it true."""

from dataclasses import replace

from oarlock.kinds.kind import Kind
from oarlock.kinds.registry import state_of
from oarlock.model import record
from oarlock.model.cause import Trait
from oarlock.model.job import Job, Json
from oarlock.model.plan import Plan
from oarlock.model.state import State
from .step import StatusWrite


class StoredStatus:
    """A transition is written at once, since actions wait for it.

    A routine change, such as a count or the wording, waits up to `delay`, because a transition
    usually follows and carries it for free. Until then `state` has it, so it is not forgotten.
    """

    def __init__(self, kind: Kind, delay: float) -> None:
        self._kind, self._delay = kind, delay
        self._manifest: Json = {}
        self._stored: State | None = None
        # The last plan that the status was found to match.
        self._matched: Plan | None = None
        # A routine change that waits to be written, and until when.
        self._unstored: State | None = None
        self.due_at: float | None = None

    @property
    def state(self) -> State:
        if self._stored and self._unstored and self._unstored.only_progress_since(self._stored):
            return self._unstored
        return self._stored or State()

    def read(self, manifest: Json) -> None:
        """Raises UnreadableRecord."""
        if manifest is self._manifest:
            return
        ours = self._stored
        stored = state_of(self._kind, manifest)
        if ours and stored and stored.foreign:
            # Retries that another controller's status has lost are not granted again.
            stored = replace(
                stored, restarts=ours.restarts, retries=ours.retries, history=ours.history
            )
        self._manifest, self._stored = manifest, stored
        self._matched = None

    def update(self, job: Job, plan: Plan, now: float) -> StatusWrite | None:
        """Building a status costs time in proportion to the job, so that is done last."""
        matched = self._matched
        routine = self._is_routine(plan.state)
        changed = not matched or (matched.state, matched.counts) != (plan.state, plan.counts)
        if routine and matched and changed:
            self.due_at = self.due_at or now + self._delay
        if routine and self.due_at and now < self.due_at:
            self._unstored = plan.state
            return None
        if changed:
            status = self._kind.status(self._manifest, job, plan, now)
            if status == self._manifest.get("status"):
                self._matched = plan
            elif routine and self._delay and not self.due_at:
                self._unstored, self.due_at = plan.state, now + self._delay
                return None
            else:
                return StatusWrite(status, self._stored, plan.state)
        self.written()
        return None

    def written(self) -> None:
        self._unstored = self.due_at = None

    def _is_routine(self, state: State) -> bool:
        stored = self._stored
        if not (stored and stored.phase.live and record.KEY in self._manifest["status"]):
            return False
        new_trouble = state.cause is not stored.cause and state.cause.has(Trait.NEEDS_FIXING)
        return state.only_progress_since(stored) and not new_trouble
