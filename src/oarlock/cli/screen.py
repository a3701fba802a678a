"""What a job prints and its progress, as it happens."""

import asyncio
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from typing import TextIO

from oarlock.cli.paint import Painter, label_colour
from oarlock.cli.streams import ExitCode, abandon, is_terminal
from oarlock.client.read.report import Line
from oarlock.model.cause import Cause
from oarlock.model.events import Notice, Output, Progress
from oarlock.model.state import Phase, State

# A progress bar redraws many times a second. A log needs only a sign of life.
FRAME_SECONDS = 10.0

# Replicas rarely end at the same instant, so a short wait for the last is not reported.
_FINISH_SECONDS = 5.0
_ORDINARY = (Cause.STARTING, Cause.WAITING_FOR_PEER, Cause.TRAINING)


class Screen:
    """One line after another, open inside `async with`. Oarlock's own messages go to stderr."""

    def __init__(self, stream: TextIO) -> None:
        # Called once nobody reads the output any more.
        self.on_closed: Callable[[], object] = lambda: sys.exit(ExitCode.PIPE_CLOSED)
        self._stream = stream
        self._painter = Painter(stream)
        self._sizes: dict[str, Mapping[str, int]] = {}
        self._states: dict[str, State] = {}
        self._prefixes: dict[str, str] = {}
        self._last_frames: dict[str, float] = {}
        self._label_width = 0

    async def __aenter__(self) -> None:
        pass

    async def __aexit__(self, *_: object) -> None:
        pass

    def expect(self, job: str, sizes: Mapping[str, int]) -> None:
        """Announce a job before its first event."""
        self._sizes[job] = sizes
        self._label_width = max(
            (
                len(self._label(name, f"{role}-{count - 1}"))
                for name, roles in self._sizes.items()
                for role, count in roles.items()
            ),
            default=0,
        )

    def show_event(self, job: str, event: Output | Notice | Progress) -> None:
        match event:
            case Output():
                self._output(job, event)
            case Notice():
                self._notice(job, event.text, event.warning)
            case Progress():
                self._progress(job, event)

    def conclude(self, lines: Iterable[Line]) -> None:
        self._write(self._stream, self._painter.page([Line(""), *lines]))

    def _output(self, job: str, event: Output) -> None:
        label = self._label(job, str(event.replica), event.container)
        if event.partial:
            now = time.monotonic()
            if now - self._last_frames.setdefault(label, now) < FRAME_SECONDS:
                return
            self._last_frames[label] = now
        if label not in self._prefixes:
            prefix = f"{label:{self._label_width}} | "
            self._prefixes[label] = self._painter.paint(prefix, label_colour(label))
        self._show(self._stream, f"{self._prefixes[label]}{self._painter.paint(event.text)}\n")

    def _progress(self, job: str, event: Progress) -> None:
        before, state = self._states.get(job), event.state
        self._states[job] = state
        if state.phase.final:
            return
        if before and state.history and state.history[-1:] != before.history[-1:]:
            follows = " Restarting." if state.phase is Phase.RESTARTING else ""
            self._notice(job, state.history[-1].message + follows, warning=False)
        elif state.cause not in _ORDINARY and (before is None or before.cause != state.cause):
            patience = _FINISH_SECONDS if state.cause is Cause.FINISHING else 0
            asyncio.get_running_loop().call_later(
                patience, self._notice_if_unchanged, job, state.cause
            )

    def _notice_if_unchanged(self, job: str, cause: Cause) -> None:
        if self._states[job].cause == cause:
            self._notice(job, self._states[job].message, warning=False)

    def _notice(self, job: str, text: str, warning: bool) -> None:
        about = f"{job}: " if len(self._sizes) > 1 else ""
        line = Line(
            f"oarlock: {about}{'warning: ' * warning}{text}", "yellow" if warning else "dim"
        )
        self._show(sys.stderr, Painter(sys.stderr).page([line]))

    def _label(self, job: str, replica: str, container: str | None = None) -> str:
        return "/".join(filter(None, (job if len(self._sizes) > 1 else None, replica, container)))

    def _show(self, stream: TextIO, text: str) -> None:
        self._write(stream, text)

    def _write(self, stream: TextIO, text: str) -> None:
        try:
            stream.write(text)
            stream.flush()
        except OSError:
            abandon(stream)
            self.on_closed()


def open_screen(stream: TextIO) -> Screen:
    """With a live table if `stream` is a terminal."""
    if not is_terminal(stream):
        return Screen(stream)
    from oarlock.cli.live import LiveScreen

    return LiveScreen(stream)
