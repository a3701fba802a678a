"""Adds the exceptions that an agent sends as data to what a log says.

A log lacks an exception that went to a file, and the line of a segmentation fault.
"""

from collections.abc import Sequence
from dataclasses import replace

from oarlock.model.agent import Raised
from oarlock.model.failure import Failure, LogSummary, Symptom, Waiter
from .symptoms import classify, is_of_machine
from .tracebacks import FATAL

_EXCERPT_FRAMES = 12


def with_exceptions(log: LogSummary, raised: Sequence[Raised]) -> LogSummary:
    # An abort only follows what the log has, such as a watchdog's timeout.
    found = [
        (each, symptom_of_exception(each)) for each in raised if each.errors[0] != f"{FATAL}Aborted"
    ]
    if not found:
        return log
    error, symptom = min(found, key=lambda pair: pair[1].may_be_a_victims)
    exited = _with(log.exited, error, symptom)
    is_signal = error.errors[0].startswith(FATAL)
    return log._replace(exited=exited, signalled=exited if is_signal else log.signalled)


def symptom_of_exception(raised: Raised) -> Symptom:
    """Of a chain of exceptions the first counts, unless only the last is of a known kind."""
    innermost = raised.stack[-1] if raised.stack else ""
    root = classify(raised.errors[-1:], innermost)
    return classify(raised.errors[:1], innermost) if root is Symptom.OWN_ERROR else root


def _with(failure: Failure, raised: Raised, symptom: Symptom) -> Failure:
    if symptom.may_be_a_victims:
        if failure.symptom is not Symptom.UNKNOWN or failure.failed:
            return failure  # The log has all that the data does, and it has the other ranks too.
        failure = replace(failure, waiters=(Waiter(raised.rank, raised.where),) * symptom.waits)
    elif failure.where and failure.where == raised.where:
        rank = raised.rank if failure.rank is None else failure.rank
        return replace(failure, rank=rank, fatal=True)
    elif failure.is_victim and not failure.symptom.waits and failure.rank == raised.rank:
        return failure
    is_same_rank = failure.rank is None or failure.rank == raised.rank
    return replace(
        failure,
        symptom=symptom,
        error=raised.errors[0],
        excerpt="\n".join([*raised.stack[-_EXCERPT_FRAMES:], raised.errors[0]]),
        rank=raised.rank,
        where=raised.where,
        exit_code=failure.exit_code if is_same_rank else 1,
        fatal=True,
        of_machine=is_of_machine(raised.errors[0]),
    )
