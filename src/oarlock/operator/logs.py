"""Reads the ends of a failing job's logs: to name the cause, and to keep them past a restart.

Recovery comes first. The logs are read once before a failure is answered, and what is still unread
before its pods are deleted. The two share `BUDGET`, and whatever has not arrived is done without.
"""

import asyncio
import time
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import aclosing, suppress
from datetime import UTC, datetime
from typing import NamedTuple

from oarlock.diagnosis.failures import summarize
from oarlock.diagnosis.tracebacks import TAIL_BYTES, TAIL_LINES
from oarlock.kube.api import Api
from oarlock.kube.errors import KubeError
from oarlock.model.archive import LOG, Entry, Importance
from oarlock.model.failure import LogSummary
from oarlock.model.job import Job
from oarlock.model.log_lines import StampedLine, marked_attempt
from oarlock.model.member import Member
from oarlock.model.observation import Pod
from oarlock.model.text import last_frame
from .evidence import ArchiveWriter
from .watches import JobKey

BUDGET = 2.0
KEPT_BYTES = {
    Importance.CAUSE: 32 * 1024,
    Importance.LEADER: 16 * 1024,
    Importance.CONTEXT: 8 * 1024,
}

_READ_SECONDS = 1.5
_LONGEST_LINE = 4096
_TRACEBACK_LINES = 60


class _Tail(NamedTuple):
    lines: Sequence[StampedLine]
    summary: LogSummary
    # The pod had ended, so its log cannot grow.
    whole: bool


class Logs:
    def __init__(self, api: Api, key: JobKey, archive: ArchiveWriter) -> None:
        self._api, self._key, self._archive = api, key, archive
        # By pod UID, from the last read until they are kept.
        self._tails: dict[str, _Tail] = {}
        self._seconds_spent = 0.0

    async def read(self, job: Job, pods: Sequence[Pod]) -> dict[str, LogSummary]:
        began = time.monotonic()
        self._tails = {p.uid: tail for p in pods if (tail := self._tails.get(p.uid)) and tail.whole}
        await self._fetch(job, pods, _READ_SECONDS)
        self._seconds_spent = time.monotonic() - began
        # Of several main containers, the one that was read need not be the one that failed.
        sole = (pod.uid for pod in pods if len(_main_containers(job, pod)) == 1)
        return {uid: tail.summary for uid in sole if (tail := self._tails.get(uid)) and tail.lines}

    async def keep(self, job: Job, members: Mapping[Member, Importance]) -> None:
        seconds = BUDGET - self._seconds_spent
        deadline = time.monotonic() + seconds
        readable = (member.pod for member in members if not member.pod.masked)
        await self._fetch(job, readable, min(seconds, _READ_SECONDS))
        self._tails |= {m.pod.uid: _from_agent(m) for m in members if m.masked_log}
        entries = [
            Entry(LOG, member.attempt, str(member.replica), _excerpt(tail, importance), importance)
            for member, importance in members.items()
            if (tail := self._tails.get(member.pod.uid)) and tail.lines
        ]
        self.forget()
        if entries:
            await asyncio.wait([self._archive.add(entries)], timeout=deadline - time.monotonic())

    def forget(self) -> None:
        self._tails, self._seconds_spent = {}, 0.0

    async def _fetch(self, job: Job, pods: Iterable[Pod], seconds: float) -> None:
        """All at once, so that a kubelet which hangs holds up no other."""
        reads = (self._fetch_one(job, pod) for pod in pods if pod.uid not in self._tails)
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await asyncio.gather(*reads)

    async def _fetch_one(self, job: Job, pod: Pod) -> None:
        container = next(iter(_main_containers(job, pod)), None)
        stream = self._api.logs(
            self._key.namespace, pod.name, container, tail=TAIL_LINES, timestamps=True
        )
        lines, size = deque[StampedLine](), 0
        # The permission is optional, and the pod or its node may be gone.
        with suppress(KubeError):
            async with aclosing(stream):
                async for raw in stream:
                    if not (line := StampedLine.parse(raw)):
                        continue
                    if marked_attempt(line.text) is not None:
                        lines, size = deque(), 0
                        continue
                    lines.append(line._replace(text=_shorten(line.text)))
                    size += len(lines[-1].text) + 1
                    while size > TAIL_BYTES:
                        size -= len(lines.popleft().text) + 1
            summary = summarize("\n".join(line.text for line in lines))
            self._tails[pod.uid] = _Tail(list(lines), summary, whole=not pod.alive)


def _from_agent(member: Member) -> _Tail:
    """An agent's log has no times, so every line gets that of its report."""
    at = datetime.fromtimestamp(member.report.at if member.report else time.time(), UTC)
    stamp = f"{at:%Y-%m-%dT%H:%M:%S.%f}000Z"
    texts = member.masked_log.encode(errors="replace").rstrip(b"\n").split(b"\n")
    lines = [StampedLine(stamp, _shorten(last_frame(text))) for text in texts]
    return _Tail(lines, member.log or summarize(""), whole=True)


def _main_containers(job: Job, pod: Pod) -> Sequence[str]:
    role = job.roles.get(pod.replica.role)
    return role.main_containers if role else ()


def _shorten(text: str) -> str:
    """The end matters too: DeepSpeed puts an exit code after the whole command."""
    half = _LONGEST_LINE // 2
    return text if len(text) <= _LONGEST_LINE else f"{text[:half]} ... {text[-half:]}"


def _excerpt(tail: _Tail, importance: Importance) -> str:
    lines = list(map(str, tail.lines))
    start, room = len(lines), KEPT_BYTES[importance]
    while start and (room := room - len(lines[start - 1]) - 1) >= 0:
        start -= 1
    kept = lines[start:]
    # Peers' errors and the launcher's report can push a culprit's traceback out of the tail.
    if importance is Importance.CAUSE and start and (excerpt := tail.summary.exited.excerpt):
        last = excerpt.rpartition("\n")[2][:200]
        at = max((index for index, line in enumerate(lines) if last in line), default=start)
        if at < start + _TRACEBACK_LINES:
            traceback = lines[max(0, at - _TRACEBACK_LINES) : min(at + 1, start)]
            gap = [f"{tail.lines[at].stamp} [lines left out]"] if at + 1 < start else []
            kept = [*traceback, *gap, *kept]
    return "\n".join(kept)
