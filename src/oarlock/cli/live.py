"""A terminal's screen: the logs scroll, and a table of replicas stays below them."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TextIO

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.segment import Segment, Segments
from rich.table import Table
from rich.text import Text

from oarlock.cli.screen import Screen
from oarlock.cli.streams import abandon, is_terminal
from oarlock.client.read.report import PHASE_COLOURS, duration
from oarlock.model.cause import Cause
from oarlock.model.events import Output, Progress
from oarlock.model.observation import Pod, Stage
from oarlock.model.replica import Replica, name_some, replicas_of
from oarlock.model.state import State
from oarlock.model.text import counted, one_line

MAX_ROWS = 10

_REDRAW_SECONDS = 0.1
# In the order of the table's rows: trouble first.
_COLOURS = {"Failed": "red", "Stopping": "yellow", "Pending": "yellow", "Waiting": "dim"}
_COLOURS |= {"Running": "green", "Succeeded": "green", "Stopped": "dim"}


class LiveScreen(Screen):
    """Lines are printed in batches, since each printing redraws the table."""

    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self._console = Console(file=stream)
        self._live = Live(
            console=self._console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._unprinted: list[str] = []
        self._pods: dict[str, Sequence[Pod]] = {}
        self._frames: dict[str, dict[Replica, str]] = defaultdict(dict)

    async def __aenter__(self) -> None:
        self._live.start()
        self._drawing = asyncio.create_task(self._keep_drawing())

    async def __aexit__(self, *_: object) -> None:
        self._drawing.cancel()
        self._draw()
        with suppress(OSError):
            self._live.stop()

    def _output(self, job: str, event: Output) -> None:
        if event.partial:
            self._frames[job][event.replica] = event.text
        else:
            self._frames[job].pop(event.replica, None)
            super()._output(job, event)

    def _progress(self, job: str, event: Progress) -> None:
        self._pods[job] = event.pods
        super()._progress(job, event)

    def _show(self, stream: TextIO, text: str) -> None:
        if is_terminal(stream):
            self._unprinted.append(text)
        else:
            super()._show(stream, text)

    async def _keep_drawing(self) -> None:
        while True:
            self._draw()
            await asyncio.sleep(_REDRAW_SECONDS)

    def _draw(self) -> None:
        text, self._unprinted = "".join(self._unprinted), []
        try:
            self._live.update(Group(*self._tables()), refresh=not text)
            if text:
                self._console.print(Segments([Segment(text)]), crop=False, end="")
        except OSError:
            abandon(self._stream)
            self.on_closed()

    def _tables(self) -> Iterator[RenderableType]:
        room = min(MAX_ROWS, self._console.height // 2 // max(1, len(self._states)) - 1)
        yield Text()
        for job, state in self._states.items():
            yield _heading(job, state)
            if room > 0:
                yield replica_table(self._sizes[job], self._pods[job], self._frames[job], room)


def replica_table(
    sizes: Mapping[str, int], pods: Sequence[Pod], frames: Mapping[Replica, str], room: int
) -> Table:
    """A row for each replica or, when they outnumber `room`, for each state that some are in."""
    latest = {pod.replica: pod for pod in sorted(pods, key=lambda pod: pod.attempt)}
    replicas = [replica for role, count in sizes.items() for replica in replicas_of(role, count)]
    rows = []
    if len(replicas) <= room:
        for replica in replicas:
            status, detail = _pod_status(latest.get(replica))
            rows.append((str(replica), status, frames.get(replica, detail)))
    else:
        groups: dict[str, list[Replica]] = {status: [] for status in _COLOURS}
        for replica in replicas:
            groups[_pod_status(latest.get(replica))[0]].append(replica)
        for status, members in groups.items():
            if members:
                frame = next((frames[replica] for replica in members if replica in frames), None)
                rows.append((counted(len(members), "replica"), status, frame or name_some(members)))
    table = Table.grid(padding=(0, 2), pad_edge=True, expand=True)
    table.add_column(no_wrap=True)
    table.add_column(no_wrap=True, width=max(map(len, _COLOURS)))
    table.add_column(no_wrap=True, overflow="ellipsis", ratio=1)
    for who, status, detail in rows[:room]:
        table.add_row(Text(one_line(who)), Text(status, _COLOURS[status]), Text(one_line(detail)))
    return table


def _heading(job: str, state: State) -> Text:
    facts = []
    if state.started_at is not None:
        facts.append(duration((state.ended_at or time.time()) - state.started_at))
    if state.restarts:
        facts.append(counted(state.restarts, "restart"))
    phase = "Stopping" if state.cause is Cause.INTERRUPTED else state.phase
    return Text.assemble(
        (one_line(job), "bold"),
        (f"  {phase}", PHASE_COLOURS.get(phase, "")),
        *(f"  {fact}" for fact in facts),
        (f"  {one_line(state.message)}", "dim"),
        no_wrap=True,
        overflow="ellipsis",
    )


def _pod_status(pod: Pod | None) -> tuple[str, str]:
    if pod is None:
        return "Waiting", ""
    if pod.stage is not Stage.SUCCEEDED and (pod.deletion_deadline is not None or pod.stopped):
        return "Stopping" if pod.alive else "Stopped", ""
    if pod.stage is Stage.FAILED:
        code = pod.exit.code if pod.exit else None
        return "Failed", "" if code is None else f"exit code {code}"
    if pod.stage is Stage.PENDING and pod.obstacle:
        return "Pending", pod.obstacle.detail
    if pod.stage is Stage.PENDING:
        return "Waiting", "for its peers" if pod.held else "to start"
    return pod.stage.name.title(), f"on {pod.node}" if pod.node else ""
