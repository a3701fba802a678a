"""One attempt in this container, from the wait for its start to the end of its last process."""

from __future__ import annotations

import json
import signal
import time
from typing import Any

from . import processes, protocol, ranks, threads
from .command import Command
from .meeting import Meeting
from .probes import ProbeLink
from .processes import Spared, Stat
from .stopping import Stop
from .watch import Watch

# Of a command that makes no steps, at most so much of its life counts as its start.
LONGEST_START = 600.0


class Attempt:
    def __init__(self, number: int, last: Attempt | None = None) -> None:
        self.number, self.since = number, time.monotonic()
        self.command: Command | None = None
        self.watch: Watch | None = None
        self.meeting: Meeting | None = None
        self.started_at: float | None = None
        # The code of the command's first process, and the kubelet's word for it.
        self.code: int | None = None
        self._reason, self._start_error = "Error", ""
        # Once no process is waited for.
        self.ended_at: float | None = None
        self.stop: Stop | None = None
        self.stopped_by: protocol.StoppedBy | None = None
        # Whether the last look was a close one, for want of progress.
        self.is_quiet = False
        self._log_sent: object = None
        # What earlier attempts in this container have shown.
        self._last_start = last._start_time() if last else None
        self._earlier_gap: float = last.longest_gap if last else 0.0
        self._cut = last._cut_write() if last else None

    @property
    def longest_gap(self) -> float:
        return max(self._earlier_gap, self.watch.longest_gap if self.watch else 0.0)

    @property
    def output(self) -> str:
        """The end of what the command has printed, or why it could not start."""
        return self.command.tail.decode(errors="ignore") if self.command else self._start_error

    def start(self, command: Command, env: dict[str, str], metrics: dict[str, float]) -> None:
        self.command, self.started_at = command, time.monotonic()
        command.begin(env)
        self.watch = Watch(command, metrics)

    def fail_to_start(self, error: str) -> None:
        self.code, self._reason, self._start_error = protocol.START_ERROR, "StartError", error
        self.ended_at = time.monotonic()

    def begin_stop(self, by: protocol.StoppedBy, number: int, grace: float) -> Stop:
        """The processes get one signal, however often they are asked to stop."""
        self.stop = self.stop or Stop(number, grace)
        self.stopped_by = self.stopped_by or by
        return self.stop

    def advance(self, probes: list[ProbeLink], without: Spared) -> None:
        """A command that is being stopped ends with its last process. Any other, with its first."""
        if self.ended_at is not None or not self.watch:
            return
        is_waiting = False
        if self.stop:
            members = processes.members(without)
            found = ranks.ranks_among(probes, members)
            training = [probe for probe in found if probe.trains]
            waiting = [p.pid for p in training if ranks.doing(p, members) != protocol.WORKS]
            is_waiting = self.stop.advance(members, [probe.pid for probe in training], waiting)
        if self.code is not None and not is_waiting:
            self.ended_at = time.monotonic()
            if self.meeting and self.code == 0:
                self.meeting.sample((), is_last=True)
            if self.stopped_by == protocol.BY_ORDER:
                self.code = self.code or 128 + signal.SIGTERM  # It has not finished its work.

    def look(
        self, probes: list[ProbeLink], members: dict[int, Stat], after: float, asked: bool
    ) -> None:
        """Look closely once it has been quiet for `after`. If `asked`, use a signal too."""
        if not self.watch or self.ended_at is not None:
            return
        self.watch.sample(probes, members)
        if self.meeting:
            self.meeting.sample(members)
        is_quiet = self.is_quiet = self.watch.quiet >= after
        for probe in self.watch.ranks:
            if not is_quiet:
                probe.forget_stack()
            is_safe = is_quiet and probe.silent and threads.bears_a_signal(probe.pid)
            is_needed = asked and (probe.silent or not probe.trains)
            if (is_safe or is_needed) and not members[probe.pid].stopped:
                probe.force_stack()
            probe.ask(closely=is_quiet or asked or bool(self.stop))

    def report(self, link: object, with_ranks: bool, without: Spared) -> protocol.ReportMessage:
        """A log is sent once on each `link`."""
        now = time.monotonic()
        report = self.watch.report() if self.watch else protocol.ReportMessage()
        report.update({"attempt": self.number, "age": now - self.since, "gap": self.longest_gap})
        if self.meeting:
            report.update(self.meeting.report())
        if self._last_start and self.started_at:
            report["trial"] = {**self._last_start, "ran": (self.ended_at or now) - self.started_at}
        if self.stopped_by:
            report["stopped_by"] = self.stopped_by
        if cut := self._cut_write() or (not self.started_at and self._cut):
            report["cut"] = cut
        has_failed = bool(self.ended_at and self.code)
        if self.ended_at is not None:
            report["exit"] = {"code": self.code, "age": now - self.ended_at, "reason": self._reason}
        if has_failed or report.get("raised"):
            news = link, has_failed, len(report.get("raised", ()))
            if self._log_sent != news:
                self._log_sent, report["log"] = news, self.output or "\n"
        if self.watch and with_ranks:
            report["ranks"] = described = self.watch.describe_ranks(processes.members(without))
            if len(json.dumps(report)) >= protocol.MAX_REPORT_BYTES:
                report["ranks"] = [{**rank, "stack": []} for rank in described[:64]]
        return report

    def _cut_write(self) -> dict[str, Any] | None:
        """The file that is still being written as the grace period runs out."""
        is_late = self.stop and self.ended_at is None and time.monotonic() > self.stop.ends_at - 1.5
        path = self.stop.writing if self.stop and is_late else ""
        return {"attempt": self.number, "path": path} if path else None

    def _start_time(self) -> dict[str, Any] | None:
        """The longest that a first step has taken here, or else how long the command lived.

        A preloaded start says nothing of the next, which may be cold.
        """
        if not (self.watch and self.started_at):
            return self._last_start
        earlier = self._last_start if self._last_start and self._last_start["stepped"] else None
        if self.watch.first_step_at:
            took = self.watch.first_step_at - self.started_at
            return {"took": max(took, earlier["took"] if earlier else 0), "stepped": True}
        if earlier:
            return earlier
        lived = (self.ended_at or time.monotonic()) - self.started_at
        return {"took": min(lived, LONGEST_START), "stepped": False}
