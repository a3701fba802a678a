"""What a launcher says of the processes that it started. Its own exit code hides theirs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from signal import Signals

from oarlock.model.failure import Ended
from .tracebacks import Line, Raised, is_output

# After this many lines of a program's output, it has evidently gone on.
GONE_ON = 20

# Every line that a pattern below matches has one of these, which is far quicker to look for.
_HINT = re.compile("rocess|xit|local_rank|signal|Primary job")
_STOPS = (128 + Signals.SIGTERM, 128 + Signals.SIGKILL)
_FIRST_FAILURE = re.compile(
    r"failed \(exitcode: (?P<code>-?\d{1,3})\) local_rank: (?P<local>\d{1,4})"
)
_CLOSING = re.compile(r"Sending process (\d{1,9}) closing signal")
_SUMMARY_RANK = re.compile(r" +rank +: (\d{1,7}) \(local_rank: (\d{1,4})\)")
_SUMMARY_EXIT = re.compile(r" +exitcode +: (-?\d{1,3}) \(pid: (\d{1,9})\)")
_TOLD_TO_STOP = re.compile(
    r"Received (?:Signals\.)?(\w{1,9}) death signal|Process \d+ got signal: (\d\d?)"
)
_MPI_NOTE = re.compile(r"Primary job +terminated normally|\w+ detected that one or more processes")
_MPI_RANK = re.compile(r" +Process name: \[\S+,(\d{1,7})\]$")
_MPI_EXIT = re.compile(r" +Exit code: +(\d{1,3})$")
# Reports of one line: torchrun's, DeepSpeed's, Open MPI's, and torch.multiprocessing's three.
_ONE_LINE = [
    re.compile(pattern)
    for pattern in (
        _FIRST_FAILURE,
        r"\] exits with return code = (?P<code>-?\d{1,3})$",
        r"noticed that process rank (?P<rank>\d{1,7}) .{0,40}on node (?P<host>\S{1,253}) exited on"
        r" signal (?P<signal>\d\d?)",
        r"Exception: process (?P<local>\d{1,4}) terminated with signal (?P<signal>\w{1,9})",
        r"Exception: process (?P<local>\d{1,4}) terminated with exit code (?P<code>\d{1,3})",
        r"^-- Process (?P<local>\d{1,4}) terminated with the following error",
    )
]
_SUBPROCESS = re.compile(
    r"returned non-zero exit status (?P<code>\d{1,3})|died with <Signals\.(?P<signal>\w{1,9})"
)
_OWN_EXCEPTIONS = re.compile(
    r"torch\.[\w.]+\.(ChildFailedError|SignalException|Process(Raised|Exited)Exception)"
)


@dataclass(slots=True)
class LauncherReport:
    # The lines that matter: a launcher that restarts its processes leaves older failures behind.
    since: int = 0
    # The first line in which the launcher speaks of a failure.
    start: int | None = None
    # The processes that ended by themselves, the first of them first, and those that it stopped.
    failed: list[Ended] = field(default_factory=list)
    stopped: list[Ended] = field(default_factory=list)
    # How many the launcher has asked to stop. Older versions of torchrun do not say which.
    closing: int = 0
    # The exit code that stands for the signal which the launcher itself got.
    told_to_stop: int | None = None


def is_launchers(raised: Raised) -> bool:
    """Whether this exception says only that another process has ended."""
    by_accelerate = "CalledProcessError" in raised.error and not raised.where
    return by_accelerate or bool(_OWN_EXCEPTIONS.match(raised.error))


def read_launcher(lines: Sequence[Line], errors: Sequence[Raised]) -> LauncherReport:
    report = LauncherReport(since=_last_round(lines))
    closed: set[str] = set()
    summary: list[Ended] = []
    rank = local_rank = None
    for index in range(report.since, len(lines)):
        text = lines[index].text
        if not _HINT.search(text):
            continue
        if found := _CLOSING.search(text):
            closed.add(found[1])
        elif found := _TOLD_TO_STOP.search(text):
            report.told_to_stop = _signal_code(found[1] or found[2])
        elif found := _SUMMARY_RANK.match(text):
            rank, local_rank = int(found[1]), int(found[2])
        elif found := _SUMMARY_EXIT.match(text):
            ended = Ended(_exit_code(found[1]), rank, local_rank)
            first = _is_root_cause(lines, index)
            # The signals that it sent may lie before the part of the log that we have.
            was_sent = found[2] in closed if report.failed else not first and ended.code in _STOPS
            if was_sent and (ended.code <= 128 or ended.code in _STOPS):
                report.stopped.append(ended)
            else:
                summary.insert(0 if first else len(summary), ended)
            continue
        elif found := _MPI_RANK.match(text):
            rank = int(found[1])
        elif rank is not None and (found := _MPI_EXIT.match(text)):
            report.failed.append(Ended(int(found[1]), rank))
        elif found := next(filter(None, (form.search(text) for form in _ONE_LINE)), None):
            report.failed.append(_ended(found))
        else:
            found = _MPI_NOTE.match(text)
        if found and report.start is None and found.re is not _SUMMARY_RANK:
            report.start = index
    report.failed = summary or report.failed[:1]
    report.closing = len(closed)
    for raised in filter(is_launchers, errors):
        if not report.failed and (found := _SUBPROCESS.search(raised.error)):
            report.failed.append(_ended(found))
        if raised.end >= report.since and (report.start is None or raised.start < report.start):
            report.start = raised.start
    return report


def _is_root_cause(lines: Sequence[Line], index: int) -> bool:
    return any(line.text.startswith("Root Cause") for line in lines[max(0, index - 6) : index])


def _last_round(lines: Sequence[Line]) -> int:
    """Where the output of the processes that torchrun started last begins."""
    ends = [index + 1 for index, line in enumerate(lines) if _FIRST_FAILURE.search(line.text)]
    if ends and sum(map(is_output, lines[ends[-1] :])) > GONE_ON:
        summarised = any(_SUMMARY_EXIT.match(line.text) for line in lines[ends[-1] :])
        if not summarised:
            return ends[-1]
    return ends[-2] if len(ends) > 1 else 0


def _ended(report: re.Match[str]) -> Ended:
    parts = report.groupdict()
    code = _signal_code(parts["signal"]) if parts.get("signal") else _exit_code(parts.get("code"))
    rank, local_rank = (int(parts[name]) if name in parts else None for name in ("rank", "local"))
    return Ended(code, rank, local_rank, parts.get("host", ""))


def _exit_code(text: str | None) -> int:
    code = int(text or 1)
    return code if code >= 0 else 128 - code


def _signal_code(name: str) -> int:
    return 128 + (int(name) if name.isdecimal() else Signals.__members__.get(name, Signals.SIGTERM))
