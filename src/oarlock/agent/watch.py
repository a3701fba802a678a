"""One attempt's signs of life.

There are two clocks. `quiet` runs from the last step, collective or output, and says whether
training advances. `still` is also reset by a changed stack, by I/O and by a change in memory, and
says whether anything happens at all.
"""

from __future__ import annotations

import time
from collections import deque
from typing import Any

from . import processes, protocol
from .command import Command
from .probes import ProbeLink, ranks_among

# Less than these, between two samples, is the chatter of idle connections and threads.
_MIN_BYTES = 4096
_MIN_PAGES = 64
_MIN_CPU_SHARE = 0.05
# So many samples say whether a rank is slow.
_MIN_SAMPLES = 20


class Watch:
    def __init__(self, command: Command, metrics: dict[str, float]) -> None:
        """`metrics` is kept current with what the trainer posts."""
        self._command, self._metrics = command, metrics
        self._advanced_at = self._moved_at = self._began_at = self._sampled_at = time.monotonic()
        # A pause counts once a step has followed it. A hang also ends, in the errors of its ranks.
        self.longest_gap = self._longest_pause = 0.0
        # When a process first died of an uncaught exception.
        self.raised_at = float("-inf")
        self._members: dict[int, processes.Stat] = {}
        self._ranks: list[ProbeLink] = []
        self._launchers: set[int] = set()
        self._counts: dict[int, object] = {}
        self._stacks: dict[int, object] = {}
        self._bytes: dict[int, int] = {}
        self._busy_at: dict[int, float] = {}
        self._posted_step = 0.0
        self._first_step_at: float | None = None
        # The time and the number of some recent steps.
        self._steps: deque[tuple[float, int]] = deque(maxlen=10)
        self._counted = False

    @property
    def quiet(self) -> float:
        return time.monotonic() - self._advanced_at

    @property
    def has_stepped(self) -> bool:
        return bool(self._steps)

    def hear(self, probe: ProbeLink) -> None:
        seen = probe.seen
        now = time.monotonic()
        if not seen:
            return
        if seen["raised"] and self.raised_at < 0:
            self.raised_at = now
        if seen["launcher"]:
            self._launchers.add(probe.pid)
            return
        if seen["steps"]:
            if not self._counted:
                self._counted = True
                self._steps.clear()
                self._step(seen["first_step_at"], 1)
            self._step(seen["last_step_at"], seen["steps"])
        counts = seen["steps"], seen["groups"]
        if self._counts.get(probe.pid, (0, {})) != counts:
            self._advance(now)
        if self._stacks.get(probe.pid) != probe.stack:
            self._moved_at = now
        self._counts[probe.pid], self._stacks[probe.pid] = counts, list(probe.stack)

    def sample(self, probes: list[ProbeLink], members: dict[int, processes.Stat]) -> None:
        now = time.monotonic()
        command = self._command
        self._advance(now if command.blocked else command.printed_at)
        if (posted := self._metrics.get("current_step", 0)) != self._posted_step:
            self._posted_step = posted
            self._advance(now)
            if not self._counted:
                self._step(now, int(posted))
        # Launchers, and ranks that wait for the others to join, keep polling their store.
        polling = self._launchers | {p.pid for p in probes if p.collective == "init_process_group"}
        moved = {pid: processes.bytes_moved(pid) for pid in members.keys() - polling}
        for pid in moved:
            stat, before = members[pid], self._members.get(pid)
            if (
                before is None
                or moved[pid] - self._bytes.get(pid, 0) >= _MIN_BYTES
                or abs(stat.resident_pages - before.resident_pages) >= _MIN_PAGES
            ):
                self._moved_at = now
            used = stat.cpu_seconds - (before.cpu_seconds if before else 0)
            if used > _MIN_CPU_SHARE * max(now - self._sampled_at, 1):
                self._busy_at[pid] = now
        self._members, self._bytes, self._sampled_at = members, moved, now
        self._ranks = ranks_among(probes, members)
        for known in (self._counts, self._stacks, self._busy_at):
            for pid in known.keys() - members.keys():
                del known[pid]

    def force_stacks(self) -> None:
        for probe in self._ranks:
            if probe.silent and self._members[probe.pid].state not in "Tt":
                probe.force_stack()

    def report(self) -> protocol.ReportMessage:
        now = time.monotonic()
        still = now - max(self._moved_at, self._advanced_at)
        report: protocol.ReportMessage = {"quiet": round(self.quiet, 2), "still": round(still, 2)}
        if self._steps and self._first_step_at:
            (then, earlier), (last, count) = self._steps[0], self._steps[-1]
            step, total = self._metrics.get("current_step", count), self._metrics.get("total_steps")
            if total and self._metrics.get("done"):  # The last post names no step.
                step = min(max(step, count), total)
            report["steps"] = {
                "count": int(step),
                "first": round(now - self._first_step_at, 3),
                "last": round(now - last, 3),
                "rate": (count - earlier) / (last - then) if last > then else None,
                "total": int(total or 0),
                # As text, since JSON has no NaN.
                "loss": str(self._metrics.get("loss", "")),
            }
        report["waits"] = [
            (probe.seen["rank"], round(sum(probe.waited) / len(probe.waited), 2))
            for probe in self._ranks
            if len(probe.waited) >= _MIN_SAMPLES and probe.seen["rank"] is not None
        ]
        return report

    def describe_ranks(self) -> list[dict[str, Any]]:
        if not self._ranks:
            return [self._describe_family(self._command.pid)]
        return [
            {"rank": probe.seen.get("rank"), **self._describe_family(probe.pid), **probe.describe()}
            for probe in self._ranks
        ]

    def _describe_family(self, root: int) -> dict[str, Any]:
        family = processes.family(root, self._members) & self._members.keys()
        busy_at = max((self._busy_at.get(pid, 0) for pid in family), default=0)
        return {
            "stopped": any(self._members[pid].state in "Tt" for pid in family),
            "idle": round(time.monotonic() - max(busy_at, self._began_at), 2),
        }

    def _step(self, at: float, count: int) -> None:
        if not self._steps or count > self._steps[-1][1]:
            self._advance(at)
            self.longest_gap = self._longest_pause
            self._steps.append((at, count))
            self._first_step_at = self._first_step_at or at

    def _advance(self, at: float) -> None:
        if at > self._advanced_at:
            # Start-up has a limit of its own, so its pauses teach nothing.
            if self._steps:
                self._longest_pause = max(self._longest_pause, at - self._advanced_at)
            self._advanced_at = at
