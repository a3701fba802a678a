"""Keeps what one job's agents have said, and words their orders."""

from collections.abc import Iterator, Mapping

from oarlock.agent import protocol
from oarlock.diagnosis.failures import summarize
from oarlock.model.agent import SILENCE, Agent, Report
from oarlock.model.observation import Pod
from oarlock.model.plan import Leave, Plan, Release, Restart
from oarlock.model.text import last_lines


def with_report(known: Agent | None, report: Report, log: str) -> Agent:
    """This is the one time that `log` is read. An agent sends it once, so the result is kept."""
    answer = known.answer if known else None
    if report.request:
        answer = report
    if log:
        return Agent(report, summarize(log), last_lines(log), answer)
    if known and known.report.attempt == report.attempt:
        return Agent(report, known.log, known.last_lines, answer)
    return Agent(report, answer=answer)


def is_news(known: Agent | None, report: Report) -> bool:
    """A heartbeat is no news: timers look at those."""
    if known is None or report.request or report.log or report.at - known.report.at > SILENCE:
        return True
    return _gist(known.report) != _gist(report)


def orders(plan: Plan, peers: Mapping[str, str]) -> Iterator[tuple[Pod, protocol.Order]]:
    for action in plan.actions:
        match action:
            case Restart(pod, attempt, grace):
                yield pod, {"do": "restart", "attempt": attempt, "grace": grace}
            case Release(pod, attempt) if pod.has_agent:
                yield pod, {"do": "start", "attempt": attempt, "peers": peers[pod.replica.role]}
            case Leave(pod, attempt):
                yield pod, {"do": "leave", "attempt": attempt}


def _gist(report: Report) -> tuple[object, ...]:
    steps = report.steps
    has_numbers = steps and (steps.rate is not None, steps.loss is not None)
    return report.attempt, report.phase, has_numbers, report.note
