"""A job's output and progress as they happen, in colour and wrapped on a terminal."""

import asyncio
import os
import re
import shutil
import sys
import textwrap
import time
import zlib
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping
from contextlib import aclosing
from typing import TYPE_CHECKING, TextIO

from oarlock.client.read.logs import with_time
from oarlock.client.read.report import StyledLine, outcome_lines
from oarlock.model.cause import Cause, Trait
from oarlock.model.events import Event, Notice, Output, Snapshot
from oarlock.model.state import Phase, State
from oarlock.model.text import printable
from .streams import abandon, is_terminal

if TYPE_CHECKING:
    from .live import LiveTable

# A progress bar redraws many times a second. A log needs only a sign of life.
FRAME_SECONDS = 10.0

# Replicas rarely end at the same instant, so a short wait for the last is not reported.
_FINISH_SECONDS = 5.0
_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33}
_CODES |= {"blue": 34, "magenta": 35, "cyan": 36}
_LABEL_COLOURS = ("cyan", "magenta", "blue", "green", "yellow")


class Screen:
    """Shows the events of jobs as lines. Oarlock's own messages go to stderr."""

    def __init__(self, stream: TextIO) -> None:
        # Called once nobody reads the output any more.
        self.on_closed: Callable[[], object] = _raise_broken_pipe
        self._stream = stream
        self._painter = Painter(stream)
        self._sizes: dict[str, Mapping[str, int]] = {}
        self._states: dict[str, State] = {}
        self._prefixes: dict[str, str] = {}
        self._last_frames: dict[str, float] = {}
        self._label_width = 0
        self._live: LiveTable | None = None

    async def __aenter__(self) -> None:
        """On a terminal, a live table of replicas stays below the output until `__aexit__`."""
        if is_terminal(self._stream):
            from .live import LiveTable

            self._live = LiveTable(self._stream, self._sizes, lambda: self._closed(self._stream))

    async def __aexit__(self, *_: object) -> None:
        if self._live:
            self._live.close()
            self._live = None

    def expect(self, job: str, sizes: Mapping[str, int]) -> None:
        """Announce a job before its first event."""
        self._sizes[job] = sizes
        for name, roles in self._sizes.items():
            for role, count in roles.items():
                last = self._label(name, f"{role}-{count - 1}")
                self._label_width = max(self._label_width, len(last))

    async def relay(self, job: str, events: AsyncGenerator[Event, None]) -> None:
        async with aclosing(events):
            async for event in events:
                self.show_event(job, event)

    def show_event(self, job: str, event: Event) -> None:
        if self._live:
            self._live.update(job, event)
        match event:
            case Output():
                self._output(job, event)
            case Notice():
                self._notice(job, str(event), event.warning)
            case Snapshot():
                self._progress(job, event)

    def conclude(self, job: str, state: State, footer: str) -> None:
        lines = [StyledLine(""), *outcome_lines(job, state), StyledLine(footer, "dim", prose=False)]
        self._show(self._stream, self._painter.page(lines))

    def _output(self, job: str, event: Output) -> None:
        label = self._label(job, str(event.replica), event.container)
        if event.partial:
            now = time.monotonic()
            if self._live or now - self._last_frames.setdefault(label, now) < FRAME_SECONDS:
                return
            self._last_frames[label] = now
        if label not in self._prefixes:
            prefix = f"{label:{self._label_width}} | "
            self._prefixes[label] = self._painter.paint(prefix, label_colour(label))
        text = self._painter.paint(with_time(event.text, event.at))
        self._show(self._stream, f"{self._prefixes[label]}{text}\n")

    def _progress(self, job: str, event: Snapshot) -> None:
        before = self._states.get(job)
        state = self._states[job] = event.state
        if state.phase.final:
            return
        if before and state.history and _last_ending(state) != _last_ending(before):
            follows = " Restarting." if state.phase is Phase.RESTARTING else ""
            self._notice(job, state.history[-1].message + follows)
        elif not state.cause.has(Trait.ROUTINE) and (before is None or before.cause != state.cause):
            delay = _FINISH_SECONDS if state.cause is Cause.FINISHING else 0
            loop = asyncio.get_running_loop()
            loop.call_later(delay, self._notice_if_unchanged, job, state.cause)

    def _notice_if_unchanged(self, job: str, cause: Cause) -> None:
        if self._states[job].cause == cause:
            self._notice(job, self._states[job].message)

    def _notice(self, job: str, text: str, warning: bool = False) -> None:
        about = f"{job}: " if len(self._sizes) > 1 else ""
        if warning:
            text = f"warning: {text}"
        line = StyledLine(f"oarlock: {about}{text}", "yellow" if warning else "dim")
        self._show(sys.stderr, Painter(sys.stderr).page([line]))

    def _label(self, job: str, replica: str, container: str | None = None) -> str:
        return "/".join(filter(None, (job if len(self._sizes) > 1 else None, replica, container)))

    def _show(self, stream: TextIO, text: str) -> None:
        if self._live and is_terminal(stream):
            self._live.unprinted.append(text)
            return
        try:
            stream.write(text)
            stream.flush()
        except OSError:
            self._closed(stream)

    def _closed(self, stream: TextIO) -> None:
        abandon(stream)
        self.on_closed()


class Painter:
    """Colours and wraps text. All of it passes through `printable`, against a job's escapes."""

    def __init__(self, stream: TextIO) -> None:
        terminal = is_terminal(stream)
        self.width = shutil.get_terminal_size().columns if terminal else None
        self._colour = terminal and not os.environ.get("NO_COLOR")

    def paint(self, text: str, style: str = "") -> str:
        text = printable(text)
        if not (self._colour and style and text):
            return text
        return f"\x1b[{';'.join(str(_CODES[name]) for name in style.split())}m{text}\x1b[0m"

    def page(self, lines: Iterable[StyledLine]) -> str:
        return "".join(f"{self.paint(self._fit(line), line.style)}\n" for line in lines)

    def _fit(self, line: StyledLine) -> str:
        if not (self.width and line.prose):
            return line.text
        indent = " " * (len(line.text) - len(line.text.lstrip()))
        # A command stays on one line, to be copied. textwrap breaks at no NUL.
        text = re.sub("`[^`]*`", lambda quote: quote[0].replace(" ", "\0"), printable(line.text))
        return textwrap.fill(
            text,
            min(self.width, 120),
            subsequent_indent=indent + ("  " if indent else ""),
            break_long_words=False,
            break_on_hyphens=False,
        ).replace("\0", " ")


def _raise_broken_pipe() -> None:
    # A SystemExit inside a TaskGroup would make asyncio print a traceback.
    raise BrokenPipeError


def print_lines(lines: Iterable[StyledLine]) -> None:
    sys.stdout.write(Painter(sys.stdout).page(lines))


def label_colour(label: str) -> str:
    """A colour that is the same in every run, and differs between neighbouring replicas."""
    role, _, index = label.rpartition("-")
    step = int(index) if index.isdecimal() else zlib.crc32(index.encode())
    return _LABEL_COLOURS[(zlib.crc32(role.encode()) + step) % len(_LABEL_COLOURS)]


def _last_ending(state: State) -> list[tuple[int, str]]:
    """Without what changes later: storing rounds its time, and it gains the steps that it lost."""
    return [(end.attempt, end.message) for end in state.history[-1:]]
