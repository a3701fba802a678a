"""What the end of a replica's log says about its failure.

A log can hold the errors of several ranks, and their launcher's report. The launcher names the
process that exited first, which is often a victim: one that raises can take longer to exit than
one that lost it. So an error of a rank's own comes first, whatever the launcher says, and the
replica is a victim only if none of its processes has one.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from oarlock.model.failure import KILLED, Ended, Failure, LogSummary, Symptom, Waiter, is_signal
from oarlock.model.text import one_line
from .launchers import GONE_ON, LauncherReport, is_launchers, read_launcher
from .symptoms import DUMP_SIGNAL, classify, is_of_machine, symptom_of
from .tracebacks import FATAL, Line, Raised, find_errors, is_output, lines_of

EXCERPT_LINES = 20
EXCERPT_BYTES = 2048

# Errors that give their reason in the lines that follow.
_CONTINUED = re.compile(r"DistBackendError|NCCL error|^tensorflow\.|Graph execution error")
_WARNING = re.compile(r"\[?W\d{3,4} |NCCL WARN|WARNING|Warning")
# Hydra ends with a hint, and says what is wrong some lines before.
_HYDRA_HINT = "HYDRA_FULL_ERROR"
_HYDRA_ERROR = re.compile(r"Could not |Cannot find |Error |mismatched |no viable |missing EQUAL")


class _RankError(NamedTuple):
    raised: Raised
    symptom: Symptom
    # How many lines of ordinary output follow it.
    age: int


def read_failure(log: str, code: int | None = None) -> Failure:
    """`code` is the container's exit code, if it has one."""
    return summarize(log).failure(code)


def summarize(log: str) -> LogSummary:
    lines = lines_of(log, _first_sign(log))
    raised = find_errors(lines)
    report = read_launcher(lines, raised)
    errors = list(_last_errors(lines, raised, report))
    exited, signalled, killed = (_blame(errors, report, code) for code in (1, 143, KILLED))
    failure = _failure(lines, report, errors, *exited)
    if exited == signalled == killed:
        return LogSummary(failure, failure, failure)
    others = (_failure(lines, report, errors, *blamed) for blamed in (signalled, killed))
    return LogSummary(failure, *others)


def _first_sign(log: str) -> int:
    """Where the first stack or a launcher's first report may be, or else the end."""
    first = len(log)
    # "rocess" matches both "Process" and "process".
    for sign in ('File "', "rocess", "exit"):
        if (at := log.find(sign, 0, first)) >= 0:
            first = at
    return first


def _failure(
    lines: Sequence[Line],
    report: LauncherReport,
    errors: Sequence[_RankError],
    error: _RankError | None,
    ended: Ended | None,
) -> Failure:
    waiters = (Waiter(each.raised.rank, each.raised.where) for each in errors if each.symptom.waits)
    failure = Failure(
        rank=ended and ended.rank,
        local_rank=ended and ended.local_rank,
        exit_code=ended and ended.code,
        host=ended.host if ended else "",
        fatal=bool(report.failed),
        waiters=tuple(waiters),
        failed=tuple(report.failed),
        stopped=tuple(report.stopped),
        closing=report.closing,
    )
    if report.told_to_stop and not report.failed and (error is None or error.symptom.waits):
        told = replace(failure, symptom=Symptom.TOLD_TO_STOP, exit_code=report.told_to_stop)
        return replace(told, excerpt=_excerpt(lines))
    if error is None:
        own = lines[report.since : report.start]
        said = [line for line in own if line.rank in (None, failure.rank)]
        if report.failed:
            said = list(filter(is_output, said))
        shown = lines if report.start is None else [*said, lines[report.start]]
        excerpt = _excerpt(shown if said else lines)
        return replace(failure, error=one_line(_last_words(said), 240), excerpt=excerpt)
    found = error.raised
    shown = lines[found.start : found.end + 1]
    if not (found.innermost or found.where):
        shown = lines[: report.start if report.start and report.start > found.end else None]
    return replace(
        failure,
        symptom=error.symptom,
        error=one_line(found.error, 240),
        excerpt=_excerpt([line for line in shown if line.rank in (found.rank, None)]),
        rank=failure.rank if found.rank is None else found.rank,
        where=found.where,
        of_machine=is_of_machine(found.error),
        # PyTorch marks a traceback with its rank only if nothing has caught the exception.
        fatal=failure.fatal or bool(found.innermost and (found.rank is not None or not error.age)),
    )


def _last_words(lines: Sequence[Line]) -> str:
    texts = [line.text for line in reversed(lines) if re.search(r"\w", line.text)]
    if texts and _HYDRA_HINT in texts[0]:
        earlier = [text for text in texts[1 : 2 * GONE_ON] if not text.startswith(" ")]
        texts = [*filter(_HYDRA_ERROR.match, earlier), *earlier]
    return texts[0] if texts else ""


def _blame(
    errors: Sequence[_RankError], report: LauncherReport, code: int | None
) -> tuple[_RankError | None, Ended | None]:
    """The error and the exit that best explain the replica's end. They are of one process."""

    def exit_of(error: _RankError) -> Ended | None:
        rank = error.raised.rank
        for ended in report.failed:
            if rank is not None and ended.rank == rank:
                return ended
        unclaimed = [ended for ended in report.failed if ended.rank not in marked]
        if rank is None and unclaimed:
            # With errors of both sorts and no marks, nothing tells whose exit came first.
            mixed = len({other.symptom.waits for other in errors if other.raised.rank is None}) > 1
            return Ended(unclaimed[0].code) if mixed else unclaimed[0]
        if unclaimed and unclaimed[0].rank is None:
            return Ended(unclaimed[0].code, rank)
        # The launcher stopped the process on its way out.
        return Ended(1, rank) if report.failed else None

    marked = {error.raised.rank for error in errors} - {None}
    for error in errors:
        ended = exit_of(error)
        if not error.symptom.may_be_a_victims and _can_explain(
            error, ended.code if ended else code
        ):
            return error, ended
    waiting = [error for error in errors if error.symptom.may_be_a_victims]
    waiting.sort(
        key=lambda error: (error.symptom is not Symptom.TIMED_OUT, not error.symptom.waits)
    )
    waiting_ranks = {error.raised.rank for error in waiting}
    for ended in report.failed:
        if ended.rank is not None and ended.rank in waiting_ranks:
            explained = ended.code != KILLED
        else:
            could_be_its = waiting and (None in waiting_ranks or ended.rank is None)
            explained = bool(could_be_its) and ended.by_exception
        if not explained:
            return None, ended
    return (waiting[0], exit_of(waiting[0])) if waiting else (None, None)


def _can_explain(error: _RankError, code: int | None) -> bool:
    if not is_signal(code):
        return True
    uncaught = error.raised.rank is not None and code != KILLED
    return uncaught or error.raised.error.startswith(FATAL)


def _last_errors(
    lines: Sequence[Line], raised: list[Raised], report: LauncherReport
) -> Iterator[_RankError]:
    """The last error of each process, oldest first, unless the program went on after it."""
    quiet_from = len(lines) if report.start is None else report.start
    ordinary = [index < quiet_from and is_output(line) for index, line in enumerate(lines)]
    for found in raised:
        ordinary[found.end] = False
    printed = list(accumulate(ordinary))
    taken = {found.end for found in raised}
    # NCCL, JAX and TensorFlow log a fatal message and abort, with no exception.
    messages = [
        Raised(line.rank, index, index, line.text)
        for index, line in enumerate(lines)
        if printed[-1] - printed[index] <= GONE_ON and index not in taken
        if not line.text.startswith(" ") and symptom_of(line.text) is not Symptom.OWN_ERROR
        if not _WARNING.search(line.text)
    ]
    handled = {id(found.context) for found in raised}
    # Unmarked errors are those of several processes only under a launcher.
    several = bool(report.failed or report.closing)
    last: dict[object, _RankError] = {}
    for found in sorted((*messages, *raised), key=_strength):
        age = printed[-1] - printed[found.end]
        uncaught = found.rank is not None and found.innermost
        stale = found.end < report.since or (age > GONE_ON and not uncaught)
        if not (stale or id(found) in handled or is_launchers(found)):
            error = _RankError(*_root_of(found, lines), age)
            apart = several and found.rank is None
            last[(error.symptom.waits, bool(found.innermost)) if apart else found.rank] = error
    if any(error.raised.innermost or error.symptom.waits for error in last.values()):
        # Beside those, a line that only looks like an error is most likely a part of one.
        last = {key: error for key, error in last.items() if _is_firm(error)}
    yield from sorted(last.values(), key=lambda error: error.raised.end)


def _strength(found: Raised) -> tuple[bool, bool, bool, int]:
    """A traceback tells more than a message, and that more than what any rank prints as it ends."""
    is_vague = DUMP_SIGNAL.search(found.error) or symptom_of(found.error) is Symptom.AMBIGUOUS
    return bool(found.innermost), not found.error.startswith(FATAL), not is_vague, found.end


def _is_firm(error: _RankError) -> bool:
    """Whether the error has a stack other than an abort's, a rank, or a known form."""
    found = error.raised
    has_stack = found.innermost or (found.where and not found.error.endswith("Aborted"))
    known = error.symptom is not Symptom.OWN_ERROR or "watchdog thread terminated" in found.error
    return bool(has_stack or known or found.rank is not None)


def _root_of(found: Raised, lines: Sequence[Line]) -> tuple[Raised, Symptom]:
    """Of a chain of exceptions the last counts, unless a lost peer began or merely ended it."""
    chain = [found]
    while (context := chain[-1].context) and len(chain) < GONE_ON:
        chain.append(context)
    # multiprocessing raises a worker's exception again in its parent.
    if len(chain) > 1 and chain[1].error == found.error and chain[1].where:
        del chain[0]
    symptoms = [(link, _classify(link, lines)) for link in chain]
    root, symptom = symptoms[-1]
    if symptom is not Symptom.OWN_ERROR:
        return root, symptom
    if symptoms[0][1].waits and not root.where:
        return symptoms[0]  # A library's own handling, such as a refused connection to the store.
    return next(pair for pair in symptoms if not pair[1].waits)


def _classify(found: Raised, lines: Sequence[Line]) -> Symptom:
    texts = [found.error]
    if _CONTINUED.search(found.error):
        following = lines[found.end + 1 : found.end + 3 * GONE_ON]
        texts += (line.text for line in following if line.rank == found.rank)
    return classify(texts, found.innermost)


def _excerpt(lines: Sequence[Line]) -> str:
    texts = [line.text for line in lines if re.search(r"\w", line.text)][-EXCERPT_LINES:]
    while len(texts) > 1 and sum(map(len, texts)) > EXCERPT_BYTES:
        del texts[0]
    return "\n".join(texts)
