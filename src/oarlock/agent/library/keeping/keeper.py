"""When a snapshot is taken.

The ranks *meet* between two steps, in one small all-reduce. There they learn whether any has had
notice, whether a snapshot is due, and at which step they meet next. No rank decides alone.
"""

from __future__ import annotations

import math
import os
import time
from collections import deque
from statistics import median_low
from typing import Callable

import torch

from .errors import CannotKeep, Damaged
from .link import Link
from .notice import Notice
from .recovery import Recovered
from .store import Capture, Store

# The shares of the time for meetings, for snapshots and for writing them: 1%, less a margin.
MEETING_SHARE, SNAPSHOT_SHARE, WRITING_SHARE = 0.001, 0.006, 0.0015
# However dear a meeting is, a notice waits no longer than this, or than one step.
MAX_BETWEEN_MEETINGS = 1.0
MIN_BETWEEN_WRITES = 30.0
# Until a snapshot has been timed, its cost is guessed from its size.
FIRST_SNAPSHOT_WITHIN = 20.0
_GUESSED_SECONDS, _GUESSED_BYTES_PER_SECOND = 0.003, 4e9

# The seconds between snapshots, and between writes, whatever they cost.
EVERY_VARIABLE = "OARLOCK_KEEP_EVERY"

_SOURCES = {"memory": "memory", "peer": "a peer's memory", "folder": "the folder"}


class Keeper:
    """Call `restore`, `begin`, then `stepped` after each step, `finish`, and in any case `close`.

    `is_settled` says whether `capture` would get all of the state now.
    """

    def __init__(
        self, store: Store, link: Link | None, capture: Capture, is_settled: Callable[[], bool]
    ) -> None:
        self.store, self._link = store, link
        self._capture, self._is_settled = capture, is_settled
        self._notice = Notice()
        self._every = _chosen_interval()
        # The step of the next meeting; the step and the end of the last.
        self.next_meeting = self._met = self._began = 0
        self._met_at = 0.0
        # What the last meeting took here, and on the rank that came last and so did not wait.
        self._waited = self._meeting_cost = 0.0
        self._snapshot_at = self._write_at = math.inf
        # The seconds that the last few snapshots took.
        self._costs: deque[float] = deque(maxlen=5)

    def restore(self, start: int, load: Callable[[Recovered], None]) -> int | None:
        """`load` the snapshot to go on from, if there is one, and return its step."""
        was_given_up = self._is_given_up
        if not (found := self.store.restore(start)):
            return None
        self.store.notes.say(
            f"resuming at step {found.manifest.step}, from {_SOURCES[found.source]}"
        )
        load(found)
        if self._is_given_up and not was_given_up:  # Then `load` may have read zeros.
            raise Damaged("memory ran short during the restore, and the snapshot was given up")
        return found.manifest.step

    def doubt(self, reason: str) -> None:
        """After a restore: why this rank may not go on exactly as it would have, if it may not."""
        reasons = filter(None, self.store.ranks.gather(reason))
        self.store.notes.set("exactness", next(reasons, ""))

    def begin(self, step: int, total: int, size: int) -> None:
        """`size` is about that of a snapshot."""
        self._notice.hold()
        self.store.notes.tell(began=step, total=total, ranks=self.store.ranks.count)
        self.store.notes.tell(bare=self._notice.is_only_ours)
        self._began = self._met = step
        self.next_meeting, self._met_at = step + 1, time.monotonic()
        self._costs.append(_GUESSED_SECONDS + size / _GUESSED_BYTES_PER_SECOND)
        wait = min(self._costs[0] / SNAPSHOT_SHARE, FIRST_SNAPSHOT_WITHIN)
        # A new pod's slots are empty, so the loss of another could lose the state.
        self._snapshot_at = self._after(wait) if self.store.is_mirrored else 0.0
        self._write_at = self._after(MIN_BETWEEN_WRITES)

    def stepped(self, step: int) -> None:
        """`step` steps are done, with all that follows them, and the next has not begun."""
        if self._link:
            self._link.stepped(step)
        if step >= self.next_meeting:
            self._meet(step)

    def finish(self, step: int, save: bool = True) -> None:
        """The loop has ended. With `save`, a restart will not run any of it again."""
        if self._link and step > self._began:
            self._link.stepped(step)
        self.store.clear_tries()
        notice, unsettled = self.store.ranks.highest(
            [self._notice.has_come, not self._is_settled()]
        )
        if unsettled or not save:
            self.store.finish_writing()
        else:
            self._save_for_good(step)
        self.store.tidy()
        self._notice.has_come |= bool(notice)

    def close(self) -> None:
        self._notice.release()
        self.store.notes.tell(bare=False)
        self.store.close()
        if self._link:
            self._link.close()
        if self._notice.has_come:
            self._notice.deliver()

    @property
    def _is_given_up(self) -> bool:
        return bool(self._link and self._link.given_up)

    def _meet(self, step: int) -> None:
        store, began = self.store, time.monotonic()
        store.clear_tries()
        taken = step - self._met
        pause = min(self._meeting_cost / MEETING_SHARE, MAX_BETWEEN_MEETINGS, self._every)
        # Early steps say little about later ones, so the distance only doubles.
        distance = min(pause * taken / max(began - self._met_at, 1e-9), 2 * taken)
        facts = {
            "notice": self._notice.has_come,
            "snapshot": began >= self._snapshot_at,
            "write": began >= self._write_at,
            "writing": store.is_writing,
            "unsettled": not self._is_settled(),
            "squeezed": self._is_given_up,
            # Negated, to get the least.
            "distance": -distance,
            "cost": -self._waited,
        }
        agreed = dict(zip(facts, store.ranks.highest(list(facts.values()))))
        self._waited, self._meeting_cost = time.monotonic() - began, -agreed["cost"]
        self._met, self.next_meeting = step, step + max(int(-agreed["distance"]), 1)
        if agreed["squeezed"] and store.in_memory:
            store.give_up_memory()
            agreed["snapshot"] = True
        if not agreed["writing"] and (seconds := store.finish_writing()) is not None:
            self._write_at = self._after(max(seconds / WRITING_SHARE, MIN_BETWEEN_WRITES))
        if agreed["unsettled"] and (agreed["notice"] or agreed["snapshot"]):
            self.next_meeting = step + 1
        elif agreed["notice"]:
            self._save_for_good(step)
            if store.latest and store.latest.step == step:
                store.notes.say(f"told to stop, and kept step {step}")
            store.notes.tell(bare=False)
            self._notice.deliver()
            self._notice.hold()
        elif agreed["snapshot"] and store.can_save and not store.writes_the_older:
            self._save(step)
            if agreed["write"]:
                store.write_latest()
        if self._link and facts["snapshot"]:
            store.notes.tell(bare=self._notice.is_only_ours)
        self._met_at = time.monotonic()

    def _save(self, step: int) -> None:
        began, growing = time.monotonic(), self.store.growing
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()  # A copy waits only for the current stream.
        self.store.save(step, self._capture)
        # A rank also waits for the others' new memory, which is paid for once.
        grown = self.store.ranks.highest([self.store.growing - growing])[0]
        self._costs.append(max(time.monotonic() - began - grown, 1e-4))
        # One hiccup of a second must not put the next snapshot off for minutes.
        interval = median_low(self._costs) / SNAPSHOT_SHARE
        # A snapshot waits for a meeting, and the next one makes up for that wait.
        late = min(max(began - self._snapshot_at, 0), MAX_BETWEEN_MEETINGS)
        self._snapshot_at = self._after(interval - late)

    def _save_for_good(self, step: int) -> None:
        """No rank returns before all have saved: a launcher ends the others with the first."""
        store = self.store
        if store.writes_the_older:
            store.finish_writing()
        is_kept = store.latest and store.latest.step == step and store.is_mirrored
        if store.can_save and not is_kept:
            self._save(step)
        store.finish_writing()
        store.write_latest()
        store.finish_writing()

    def _after(self, seconds: float) -> float:
        return time.monotonic() + (seconds if math.isnan(self._every) else self._every)


def _chosen_interval() -> float:
    """NaN if none is."""
    text = os.environ.get(EVERY_VARIABLE) or "nan"
    try:
        return float(text)
    except ValueError:
        raise CannotKeep(f"{EVERY_VARIABLE} is {text!r}. Write a number of seconds") from None
