"""One attempt's signs of life.

There are two measures. `quiet` runs from the last step, collective or new output, and says whether
training advances. `still` is also reset by work: CPU time, I/O and a change in memory. Both are
read from a clock that stands while the agent itself is paused.
"""

from __future__ import annotations

import math
import re
import time
from collections import deque
from typing import Any

from . import processes, protocol, ranks
from .command import Command
from .probes import ProbeLink
from .processes import Stat
from .trainer_status import NUMBER

SAMPLE_INTERVAL = 1.0

# Less than these, between two samples, is the chatter of idle threads and of a loop that polls.
_MIN_READ, _MIN_WRITTEN, _MIN_TRAFFIC = 1024 * 1024, 4096, 4096
_MIN_PAGES = 64
_MIN_CPU_SHARE = 0.05
# So many samples say whether a rank is slow.
_MIN_SAMPLES = 20
_GONE_ON = 3.0
_RECENT_BYTES, _MAX_LINES = 8192, 10_000
# A line that differs only in these has been printed before.
_TIMES = re.compile(rb"\d+:\d\d(:\d\d)?([.,]\d+)?|\b1\d{9}(\.\d+)?")


class Watch:
    def __init__(self, command: Command, metrics: dict[str, float]) -> None:
        """`metrics` is kept current with what the trainer posts."""
        self._command, self._metrics = command, metrics
        self._sampled_at = time.monotonic()
        self._clock = self._advanced_at = self._worked_at = 0.0
        # A pause counts once a step has followed it. A hang also ends, in the errors of its ranks.
        self.longest_gap = self._longest_pause = 0.0
        self.members: dict[int, Stat] = {}
        self.ranks: list[ProbeLink] = []
        # The ranks that have ended, or that died of an exception, since the last one began.
        self._ended: list[ProbeLink] = []
        self._counts: dict[int, object] = {}
        self._bytes: dict[int, tuple[int, int]] = {}
        # By rank: what was last seen of it, and since when.
        self._sights: dict[int, tuple[object, float]] = {}
        self._traffic: dict[int, dict[int, int]] = {}
        self._lines: set[bytes] = set()
        self._printed_at = self._posted_step = 0.0
        self.first_step_at: float | None = None
        # The time and the number of some recent steps.
        self._steps: deque[tuple[float, int]] = deque(maxlen=10)
        self._counted = self.uncounted = False

    @property
    def now(self) -> float:
        return self._clock + min(time.monotonic() - self._sampled_at, 2 * SAMPLE_INTERVAL)

    @property
    def quiet(self) -> float:
        return self.now - self._advanced_at

    @property
    def has_stepped(self) -> bool:
        return bool(self._steps) or self.uncounted

    @property
    def raised(self) -> list[ProbeLink]:
        """The ranks that an exception or a fatal signal has ended, unless the command went on."""
        return [p for p in dict.fromkeys((*self._ended, *self.ranks)) if "raised" in p.said]

    def hear(self, probe: ProbeLink, probes: list[ProbeLink]) -> None:
        """`probes` are all that are connected."""
        has_ended = "raised" in probe.said or (probe.trains and probe not in probes)
        if has_ended and probe not in (*self.ranks, *self._ended):
            self._meet_short_lived(probe, probes)
        if not probe.trains:
            return
        self._count(probe)
        if compiled := probe.seen.pop("compiled", False):
            self._advance()
        self.uncounted |= compiled or probe.seen.get("captured", False)
        counts = probe.seen.get("groups") or {}
        if any(counts.values()) and self._counts.get(probe.pid) != counts:
            self._advance()
        self._counts[probe.pid] = counts

    def sample(self, probes: list[ProbeLink], members: dict[int, Stat]) -> None:
        elapsed = self.now - self._clock
        self._clock, self._sampled_at = self.now, time.monotonic()
        self._find_ranks(probes, members)
        stepped = [probe for probe in self.ranks if probe.trains and self._count(probe)]
        self._count_posted()
        if self._command.blocked or (not stepped and self._has_printed()):
            self._advance(None if self._command.blocked else self._command.printed_at)
        for probe in stepped:
            # A device hides where a rank really waits.
            if probe.seen.get("synchronous"):
                probe.waited.append(members[probe.pid].state == "S" and bool(ranks.call_of(probe)))
        waiting = set()
        for probe in self.ranks if not stepped else ():
            doing = ranks.doing(probe, members)
            if self._sight(probe, doing) and probe.seen.get("captured"):
                self._advance()  # A CUDA graph's steps show only in a stack that changes.
            if doing == protocol.WAITS:
                waiting.add(probe.pid)
        self._look_for_work(members, waiting | {p.pid for p in probes if p.is_launcher}, elapsed)
        self.members = members

    def report(self) -> protocol.ReportMessage:
        self._count_posted()  # A short program may have ended since the last sample.
        still = self.now - max(self._worked_at, self._advanced_at)
        report: protocol.ReportMessage = {"quiet": round(self.quiet, 2), "still": round(still, 2)}
        if self.uncounted and not self._posted_step:
            report["uncounted"] = True
        elif self._steps and self.first_step_at:
            report["steps"] = self._describe_steps(self.first_step_at)
        report["waits"] = [
            (probe.rank, round(sum(probe.waited) / len(probe.waited), 2))
            for probe in self.ranks
            if len(probe.waited) >= _MIN_SAMPLES and probe.rank is not None
        ]
        report["hosts"] = [p.rank for p in self.ranks if p.trains and p.rank is not None]
        report["raised"] = [
            {**ranks.describe_exception(p.said["raised"]), "rank": p.rank if p.trains else None}
            for p in self.raised
        ]
        return report

    def describe_ranks(self, members: dict[int, Stat]) -> list[dict[str, Any]]:
        ended = [probe for probe in self._ended if probe.trains]
        described = []
        for probe in dict.fromkeys((*self.ranks, *ended)):
            about = ranks.describe(probe, members)
            described.append({**about, "steady": round(self._steady(probe, about["doing"]), 2)})
        stopped = any(stat.stopped for stat in members.values())
        return described or [{"stopped": stopped, "doing": protocol.NO_RANK}]

    def _steady(self, probe: ProbeLink, doing: protocol.Doing) -> float:
        """For how long it has been `doing` that. It may have moved on since the last sample."""
        if doing == protocol.ENDED:
            return max(time.monotonic() - probe.closed_at, 0.0)
        sight, since = self._sights.get(probe.pid, (None, 0.0))
        is_same = sight == (ranks.stack_of(probe), doing)
        return self.now - max(since, self._advanced_at) if is_same else 0.0

    def _describe_steps(self, first_at: float) -> dict[str, Any]:
        now = time.monotonic()
        (then, earlier), (last, count) = self._steps[0], self._steps[-1]
        step, total = self._metrics.get("current_step", count), self._metrics.get("total_steps")
        if total and self._metrics.get("done"):  # The last post names no step.
            step = min(max(step, count), total)
        return {
            "count": int(step),
            "first": round(now - first_at, 3),
            "last": round(now - last, 3),
            "rate": (count - earlier) / (last - then) if last > then else None,
            "total": int(total or 0),
            "began": int(began) if (began := self._metrics.get("began")) is not None else None,
            # As text, since JSON has no NaN.
            "loss": str(self._metrics.get("loss", "")),
            "numbers": [
                (key[len(NUMBER) :], number if math.isfinite(number) else str(number))
                for key, number in self._metrics.copy().items()
                if key.startswith(NUMBER)
            ],
        }

    def _find_ranks(self, probes: list[ProbeLink], members: dict[int, Stat]) -> None:
        found = ranks.ranks_among(probes, members)
        self._ended += (probe for probe in self.ranks if probe not in probes)
        begun = {probe.rank for probe in found if probe not in (*self.ranks, *self._ended)}
        # A script may go on without an optional Python program that has failed.
        recent = (p for p in self._ended if p.trains or self._sampled_at < p.closed_at + _GONE_ON)
        self._ended = [p for p in dict.fromkeys(recent) if p.rank not in begun]
        self.ranks = found
        for known in (self._counts, self._sights, self._traffic):
            for pid in known.keys() - members.keys():
                del known[pid]

    def _meet_short_lived(self, probe: ProbeLink, probes: list[ProbeLink]) -> None:
        """A process may begin and end between two samples. It was a rank if it had no rival."""
        others = (
            p for p in probes if p is not probe and not p.is_launcher and p.rank == probe.rank
        )
        rivals = [stat for p in others if (stat := processes.stat(p.pid))]
        if probe.trains or not (probe.is_launcher or any(not s.in_background for s in rivals)):
            self._ended = [*(p for p in self._ended if p.rank != probe.rank), probe]

    def _sight(self, probe: ProbeLink, doing: protocol.Doing) -> bool:
        """Whether the rank has moved on, or sent or received more than a heartbeat."""
        sight = list(ranks.stack_of(probe)), doing
        before, traffic = self._traffic.get(probe.pid, {}), probe.seen.get("traffic", {})
        self._traffic[probe.pid] = traffic
        talks = any(n - before.get(each, n) >= _MIN_TRAFFIC for each, n in traffic.items())
        if moved := talks or self._sights.get(probe.pid, (None,))[0] != sight:
            self._sights[probe.pid] = sight, self.now
        return moved

    def _look_for_work(self, members: dict[int, Stat], idle: set[int], elapsed: float) -> None:
        """Those that are `idle` spin or poll their store."""
        moved = {pid: processes.bytes_moved(pid) for pid in members}
        for pid in members.keys() - idle:
            stat, before = members[pid], self.members.get(pid)
            (read, written), (had_read, had_written) = moved[pid], self._bytes.get(pid, (0, 0))
            used = stat.cpu_seconds - (before.cpu_seconds if before else 0)
            if (
                used > _MIN_CPU_SHARE * max(elapsed, 1)
                or (before and stat.state == before.state and stat.state in "RD")
                or (before and abs(stat.resident_pages - before.resident_pages) >= _MIN_PAGES)
                or read - had_read >= _MIN_READ
                or written - had_written >= _MIN_WRITTEN
            ):
                self._worked_at = self.now
        self._bytes = moved

    def _has_printed(self) -> bool:
        """Whether there is output, which must be new once steps have been seen."""
        if self._command.printed_at == self._printed_at:
            return False
        self._printed_at = self._command.printed_at
        tail = self._command.tail
        recent = _TIMES.sub(b"", tail[-_RECENT_BYTES:]).splitlines()
        lines = set(recent[len(tail) > _RECENT_BYTES and len(recent) > 1 :])
        is_new = not lines <= self._lines
        self._lines = lines | self._lines if len(self._lines) < _MAX_LINES else lines
        return is_new or not self.has_stepped

    def _count(self, probe: ProbeLink) -> bool:
        """Whether the rank has made a step since the last sample."""
        count, first_at, last_at = probe.steps
        if not count:
            return False
        if not self._counted:
            self._counted = True
            self._steps.clear()
            self._step(first_at, 1)
        self._step(last_at, count)
        is_recent = last_at > self._sampled_at - SAMPLE_INTERVAL
        if is_recent:
            self._advance(last_at)
        return is_recent

    def _count_posted(self) -> None:
        """Where no optimizer counts steps, those that the program posts stand for them."""
        posted = self._metrics.get("current_step") or self._metrics.get("reported_step", 0)
        if posted != self._posted_step:
            self._posted_step = posted
            self._advance()
            if not self._counted:
                self._step(time.monotonic(), int(posted))

    def _step(self, at: float, count: int) -> None:
        if not self._steps or count > self._steps[-1][1]:
            self._advance(at)
            self.longest_gap = self._longest_pause
            self._steps.append((at, count))
            self.first_step_at = self.first_step_at or at

    def _advance(self, at: float | None = None) -> None:
        """`at` is by the machine's clock, and lies within the last sample."""
        moment = self.now - (min(time.monotonic() - at, SAMPLE_INTERVAL) if at else 0)
        if moment > self._advanced_at:
            # Start-up has a limit of its own, so its pauses teach nothing.
            if self.has_stepped:
                self._longest_pause = max(self._longest_pause, moment - self._advanced_at)
            self._advanced_at = moment
