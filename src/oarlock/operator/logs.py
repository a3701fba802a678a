"""Reads the ends of a failing job's logs: to name the cause, and to keep them past a restart.

Recovery comes first. The logs are read once before a failure is answered, and what is still unread
before its pods are deleted. The two share `BUDGET`, and whatever has not arrived is done without.
"""

import asyncio
import time
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import aclosing, suppress
from typing import NamedTuple

from oarlock.diagnosis.failures import read_failure
from oarlock.diagnosis.tracebacks import TAIL_BYTES, TAIL_LINES
from oarlock.kube.api import Api
from oarlock.kube.errors import KubeError
from oarlock.model.archive import LOG, Entry, Worth
from oarlock.model.job import Job
from oarlock.model.log_lines import marked_attempt
from oarlock.model.observation import Pod, Stage
from oarlock.model.plan import Action, Delete
from oarlock.model.state import Phase, State
from oarlock.model.text import last_frame
from oarlock.operator import archive
from oarlock.operator.watches import JobKey

BUDGET = 2.0
# How many failed pods are read, and how many others.
MOST_PODS = 32
KEPT_BYTES = {Worth.CAUSE: 32 * 1024, Worth.LEADER: 16 * 1024, Worth.CONTEXT: 8 * 1024}

_READ_SECONDS = 1.5
_LONGEST_LINE = 4096
_TRACEBACK_LINES = 60
# The writes that a restart did not wait for. The loop itself holds its tasks only weakly.
_writes: set[asyncio.Task[bool]] = set()


class _Tail(NamedTuple):
    pod: Pod
    # Each begins with the kubelet's time stamp and a space.
    lines: Sequence[str]

    @property
    def text(self) -> str:
        return "\n".join(line.partition(" ")[2] for line in self.lines)


class Logs:
    def __init__(self, api: Api, key: JobKey, job: Job) -> None:
        self._api, self._key, self._job = api, key, job
        # By pod UID, while a failure awaits its answer.
        self.tails: Mapping[str, str] = {}
        self._read: dict[str, _Tail] = {}
        self._seconds_spent = 0.0
        self._kept: set[str] = set()

    async def read(self, state: State, pods: Sequence[Pod]) -> None:
        """Bring `tails` up to date, if a pod has failed."""
        current = [pod for pod in pods if pod.attempt >= state.attempt_of(pod.replica)]
        if not _has_new_failure(state, current):
            return
        began = time.monotonic()
        self._read = {uid: tail for uid, tail in self._read.items() if not tail.pod.alive}
        await self._fetch(self._most_telling(state, current), _READ_SECONDS)
        self._seconds_spent = time.monotonic() - began
        # Of several main containers, the one that was read need not be the one that failed.
        self.tails = {
            uid: tail.text for uid, tail in self._read.items() if len(self._mains(tail.pod)) == 1
        }

    async def keep(self, state: State, pods: Sequence[Pod], actions: Iterable[Action]) -> None:
        """To be called before `actions` are carried out, as they may delete the logs."""
        deleted = {action.pod.uid for action in actions if isinstance(action, Delete)} - self._kept
        if deleted and any(pod.uid in deleted and _was_cut_off(state, pod) for pod in pods):
            ended = [pod for pod in pods if _was_cut_off(state, pod)]
            await self._archive(state, [pod for pod in ended if pod.uid not in self._kept])
            self._kept = {pod.uid for pod in ended}
        elif not self._read or _has_new_failure(state, pods):
            return
        self.tails, self._read, self._seconds_spent = {}, {}, 0.0

    async def _archive(self, state: State, pods: Sequence[Pod]) -> None:
        seconds = BUDGET - self._seconds_spent
        deadline = time.monotonic() + seconds
        await self._fetch(self._most_telling(state, pods), min(seconds, _READ_SECONDS))
        entries = [
            _entry(tail, self._worth(state, tail.pod))
            for tail in self._read.values()
            if tail.lines and _was_cut_off(state, tail.pod)
        ]
        if entries:
            write = asyncio.create_task(archive.keep(self._api, self._key, self._job.uid, entries))
            _writes.add(write)
            write.add_done_callback(_writes.discard)
            await asyncio.wait([write], timeout=deadline - time.monotonic())

    def _most_telling(self, state: State, pods: Iterable[Pod]) -> list[Pod]:
        """The first to fail and some others, with the culprit and the leader before the rest."""

        def order(pod: Pod) -> tuple[object, ...]:
            return -self._worth(state, pod), (pod.exit and pod.exit.at) or 0, pod.replica

        readable = sorted(filter(_is_readable, pods), key=order)
        failed = [pod for pod in readable if pod.stage is Stage.FAILED]
        others = [pod for pod in readable if pod.stage is not Stage.FAILED]
        return failed[:MOST_PODS] + others[:MOST_PODS]

    def _worth(self, state: State, pod: Pod) -> Worth:
        if any((end.replica, end.attempt) == (pod.replica, pod.attempt) for end in state.history):
            return Worth.CAUSE
        return Worth.LEADER if pod.replica == self._job.leader else Worth.CONTEXT

    def _mains(self, pod: Pod) -> Sequence[str]:
        role = self._job.roles.get(pod.replica.role)
        return role.main_containers if role else ()

    async def _fetch(self, pods: Iterable[Pod], seconds: float) -> None:
        """All at once, so that a kubelet which hangs holds up no other."""
        unread = [pod for pod in pods if pod.uid not in self._read]
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await asyncio.gather(*map(self._fetch_one, unread))

    async def _fetch_one(self, pod: Pod) -> None:
        container = next(iter(self._mains(pod)), None)
        stream = self._api.logs(
            self._key.namespace, pod.name, container, tail=TAIL_LINES, timestamps=True
        )
        lines, size = deque[str](), 0
        # The permission is optional, and the pod or its node may be gone.
        with suppress(KubeError):
            async with aclosing(stream):
                async for raw in stream:
                    stamp, _, rest = raw.partition(b" ")
                    # The kubelet's own errors come in the same stream, with no stamp.
                    if not stamp[:4].isdigit():
                        continue
                    if marked_attempt(text := _shorten(rest)) is not None:
                        lines, size = deque(), 0
                        continue
                    lines.append(f"{stamp[:40].decode(errors='replace')} {text}")
                    size += len(lines[-1])
                    while size > TAIL_BYTES:
                        size -= len(lines.popleft())
            self._read[pod.uid] = _Tail(pod, list(lines))


def _has_new_failure(state: State, pods: Iterable[Pod]) -> bool:
    return any(
        pod.stage is Stage.FAILED and pod.replica not in state.failed and not pod.deletion_deadline
        for pod in pods
    )


def _was_cut_off(state: State, pod: Pod) -> bool:
    """Its attempt has ended in a restart or in the job's failure."""
    restarted = state.phase.live and pod.attempt < state.attempt_of(pod.replica)
    return restarted or state.phase is Phase.FAILED


def _is_readable(pod: Pod) -> bool:
    has_run = pod.stage is not Stage.PENDING or pod.exit is not None
    silent = pod.unreachable_at is not None and pod.unreachable_at <= time.time()
    return has_run and pod.node is not None and not silent


def _shorten(line: bytes) -> str:
    """The end matters too: DeepSpeed puts an exit code after the whole command."""
    text, half = last_frame(line), _LONGEST_LINE // 2
    return text if len(text) <= _LONGEST_LINE else f"{text[:half]} ... {text[-half:]}"


def _entry(tail: _Tail, worth: Worth) -> Entry:
    lines = tail.lines
    start, room = len(lines), KEPT_BYTES[worth]
    while start and (room := room - len(lines[start - 1]) - 1) >= 0:
        start -= 1
    kept = list(lines[start:])
    # Its peers' errors and its launcher's report can push a culprit's traceback out of the tail.
    if worth is Worth.CAUSE and start and (excerpt := read_failure(tail.text).excerpt):
        last = excerpt.rpartition("\n")[2][:200]
        at = max((index for index, line in enumerate(lines) if last in line), default=start)
        if at < start + _TRACEBACK_LINES:
            traceback = lines[max(0, at - _TRACEBACK_LINES) : min(at + 1, start)]
            gap = [f"{lines[at].partition(' ')[0]} [lines left out]"] if at + 1 < start else []
            kept = [*traceback, *gap, *kept]
    return Entry(LOG, tail.pod.attempt, str(tail.pod.replica), "\n".join(kept), worth)
