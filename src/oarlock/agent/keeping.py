"""The agent's part in keeping steps: what it reports, and the rescue before the pod goes."""

from __future__ import annotations

import time
from collections import deque
from typing import Any, Callable

from . import protocol
from .command import write
from .holder import Holder

# A job that asks for keeping has so long to begin with it, unless it makes steps before.
PATIENCE = 300.0

_NOTHING = (
    "nothing is kept, since the command has run neither Hugging Face's Trainer nor oarlock.keep"
)


class Keeping:
    """The settings are `asked`, for a Trainer, and what `library.keeping.opening` reads."""

    def __init__(self, settings: dict[str, Any], wake: Callable[[], None]) -> None:
        self._asked = bool(settings.get("asked"))
        self.holder = Holder(settings, wake)
        self.variables = self.holder.variables.copy()
        if self._asked:
            self.variables["OARLOCK_KEEP_TRAINER"] = "1"
        # The process that writes the last snapshot to the folder, and whether one has been begun.
        self.rescuer: int | None = None
        self._has_rescued = self._has_said = False
        # The time and the number of some recent steps.
        self._steps: deque[tuple[float, int]] = deque(maxlen=10)

    def begin_attempt(self) -> None:
        self.holder.begin_attempt()
        self._steps.clear()
        self._has_rescued = self._has_said = False

    def amend(self, report: protocol.ReportMessage) -> None:
        """A loop knows its true step, which a count of the optimizer's steps does not."""
        leading = self.holder.leading()
        if loop := leading or self.holder.latest():
            report["kept"] = {key: loop.status.get(key) for key in ("step", "where", "written")}
            report["kept"]["note"] = loop.status.get("note", "")
        if leading and leading.progress[0] and "began" in leading.status:
            report.pop("uncounted", None)
            steps = self._describe_steps(leading.status, *leading.progress)
            report["steps"] = {**report.get("steps", {}), **steps}
        elif leading and leading.is_open and "began" in leading.status:
            report.pop("steps", None)  # The optimizer has stepped, and the loop's step goes on.
        elif self._asked and not loop and self._is_overdue(report):
            report["kept"] = {"note": _NOTHING}
            if not self._has_said:
                self._has_said = True
                write(2, f"oarlock: {_NOTHING}\n".encode())

    def begin_rescue(self, env: dict[str, str], again: bool = False) -> None:
        """The ranks may not live to write what they have in memory. Once, unless `again`."""
        if not self.rescuer and (again or not self._has_rescued):
            self._has_rescued = True
            self.rescuer = self.holder.rescue(env)

    def end_rescue(self, code: int) -> None:
        self.rescuer = None
        self.holder.rescued(succeeded=code == 0)

    def _describe_steps(
        self, status: dict[str, Any], count: int, first_at: float, last_at: float
    ) -> dict[str, Any]:
        if self._steps and count < self._steps[-1][1]:
            self._steps.clear()  # The script's next loop has begun.
        if not self._steps:
            self._steps.append((first_at, status["began"] + 1))
        if count > self._steps[-1][1]:
            self._steps.append((last_at, count))
        (then, earlier), now = self._steps[0], time.monotonic()
        return {
            "count": count,
            "began": status["began"],
            "total": status["total"],
            "first": round(now - first_at, 3),
            "last": round(now - last_at, 3),
            "rate": (count - earlier) / (last_at - then) if last_at > then else None,
        }

    def _is_overdue(self, report: protocol.ReportMessage) -> bool:
        has_stepped = "steps" in report or "uncounted" in report
        has_ended = report.get("exit", {}).get("code") == 0
        return has_stepped or has_ended or report["age"] > PATIENCE
