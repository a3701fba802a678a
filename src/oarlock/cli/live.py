"""A terminal's screen: the logs scroll, and a table of replicas stays below them."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TextIO

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.segment import Segment, Segments
from rich.table import Table
from rich.text import Text

from oarlock.client.read.pod_states import POD_COLOURS, pod_detail, pod_phase
from oarlock.client.read.report import PHASE_COLOURS, duration
from oarlock.client.read.status import progress_of
from oarlock.model.cause import Cause
from oarlock.model.events import Event, Output, Snapshot
from oarlock.model.observation import Pod
from oarlock.model.replica import Replica, name_some, replicas_of
from oarlock.model.state import State
from oarlock.model.text import counted, one_line

MAX_ROWS = 10

_REDRAW_SECONDS = 0.1


class LiveTable:
    """The table, drawn until `close`. `sizes` has each job's replica counts."""

    def __init__(
        self, stream: TextIO, sizes: Mapping[str, Mapping[str, int]], on_closed: Callable[[], None]
    ) -> None:
        # Output to print above the table, in batches, since each print redraws it.
        self.unprinted: list[str] = []
        self._sizes = sizes
        self._on_closed = on_closed
        self._progress: dict[str, Snapshot] = {}
        self._frames: dict[str, dict[Replica, str]] = defaultdict(dict)
        self._console = Console(file=stream)
        self._live = Live(
            console=self._console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._live.start()
        self._drawing = asyncio.create_task(self._keep_drawing())

    def update(self, job: str, event: Event) -> None:
        match event:
            case Snapshot() if event.state.phase.final and len(self._sizes) > 1:
                self._progress.pop(job, None)  # A sweep may have more jobs than a screen has rows.
            case Snapshot():
                self._progress[job] = event
            case Output(partial=True):
                self._frames[job][event.replica] = event.text
            case Output():
                self._frames[job].pop(event.replica, None)

    def close(self) -> None:
        self._drawing.cancel()
        self._draw()
        with suppress(OSError):
            self._live.stop()

    async def _keep_drawing(self) -> None:
        while True:
            self._draw()
            await asyncio.sleep(_REDRAW_SECONDS)

    def _draw(self) -> None:
        text = "".join(self.unprinted)
        self.unprinted.clear()
        try:
            self._live.update(Group(*self._tables()), refresh=not text)
            if text:
                self._console.print(Segments([Segment(text)]), crop=False, end="")
        except OSError:
            self._on_closed()

    def _tables(self) -> Iterator[RenderableType]:
        room = min(MAX_ROWS, self._console.height // 2 // max(1, len(self._progress)) - 1)
        yield Text()
        for job, progress in self._progress.items():
            yield _heading(job, progress.state)
            if room > 0:
                yield replica_table(self._sizes[job], progress.pods, self._frames[job], room)


def replica_table(
    sizes: Mapping[str, int], pods: Sequence[Pod], frames: Mapping[Replica, str], room: int
) -> Table:
    """A row for each replica or, when they outnumber `room`, for each state that some are in."""
    latest = {pod.replica: pod for pod in sorted(pods, key=lambda pod: pod.attempt)}
    replicas = [replica for role, count in sizes.items() for replica in replicas_of(role, count)]
    rows = []
    if len(replicas) <= room:
        for replica in replicas:
            pod = latest.get(replica)
            rows.append((str(replica), pod_phase(pod), frames.get(replica) or _detail(pod)))
    else:
        groups: dict[str, list[Replica]] = {status: [] for status in POD_COLOURS}
        for replica in replicas:
            groups[pod_phase(latest.get(replica))].append(replica)
        for status, members in groups.items():
            if members:
                frame = next((frames[replica] for replica in members if replica in frames), None)
                rows.append((counted(len(members), "replica"), status, frame or name_some(members)))
    table = Table.grid(padding=(0, 2), pad_edge=True, expand=True)
    table.add_column(no_wrap=True)
    table.add_column(no_wrap=True, width=max(map(len, POD_COLOURS)))
    table.add_column(no_wrap=True, overflow="ellipsis", ratio=1)
    for who, status, detail in rows[:room]:
        table.add_row(
            Text(one_line(who)), Text(status, POD_COLOURS[status]), Text(one_line(detail))
        )
    return table


def _heading(job: str, state: State) -> Text:
    facts = []
    if state.started_at is not None:
        facts.append(duration((state.ended_at or time.time()) - state.started_at))
    if state.restarts:
        facts.append(counted(state.restarts, "restart"))
    if progress := progress_of(state):
        facts.append(str(progress))
    phase = "Stopping" if state.cause is Cause.INTERRUPTED else state.phase
    return Text.assemble(
        (one_line(job), "bold"),
        (f"  {phase}", PHASE_COLOURS.get(phase, "")),
        *(f"  {fact}" for fact in facts),
        (f"  {one_line(state.message)}", "dim"),
        no_wrap=True,
        overflow="ellipsis",
    )


def _detail(pod: Pod | None) -> str:
    if pod is None or pod_phase(pod) in ("Stopping", "Stopped"):
        return ""
    return pod_detail(pod) or (f"on {pod.node}" if pod.node else "")
