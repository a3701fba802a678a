"""Reads an agent's report. It comes from inside a user's pod, so nothing in it is trusted."""

import math
from ipaddress import ip_address
from typing import Any

import orjson

from oarlock.agent import protocol
from oarlock.diagnosis.tracebacks import TAIL_BYTES
from oarlock.model.agent import Rank, Report, Steps
from oarlock.model.replica import Replica
from oarlock.model.state import _read_loss as read_loss
from oarlock.model.text import one_line, printable

MAX_RANKS = 256
MAX_FRAMES = 40
MAX_GROUPS = 32

_PHASES = (protocol.WAITING, protocol.RUNNING, protocol.FAILED, protocol.LEAVING)
_MAX_AGE = 1e9
_MAX_COUNT = 2**53


class BadReport(Exception):
    pass


def read_report(line: bytes, replica: Replica, now: float) -> Report:
    """Raises BadReport. Unknown fields are ignored, and long texts and lists are cut."""
    if len(line) > protocol.MAX_REPORT_BYTES:
        raise BadReport(f"it is longer than {protocol.MAX_REPORT_BYTES} bytes")
    try:
        return _report(orjson.loads(line), replica, now)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise BadReport(one_line(repr(error), 100)) from None


def _report(said: Any, replica: Replica, now: float) -> Report:
    end, steps = said.get("exit"), said.get("steps")
    if said["phase"] not in _PHASES or (said["phase"] == protocol.FAILED and not end):
        raise ValueError("phase")
    return Report(
        at=now,
        attempt=_count(said["attempt"]),
        phase=said["phase"],
        since=now - _number(said.get("age", 0)),
        address=str(ip_address(_text(said["address"]))) if said.get("address") else None,
        exit_code=_count(end["code"]) % 256 if end else None,
        exit_at=now - _number(end["age"]) if end else None,
        exit_reason=_text(end.get("reason", "")) if end else "",
        log=_log(said["log"]) if "log" in said else "",
        quiet=_number(said.get("quiet", 0)),
        still=_number(said.get("still", 0)),
        longest_gap=_number(said.get("gap", 0)),
        steps=_steps(steps, now) if steps else None,
        waits=tuple((_count(n), _number(share)) for n, share in said.get("waits", ())[:MAX_RANKS]),
        ranks=tuple(_rank(rank, replica) for rank in said.get("ranks", ())[:MAX_RANKS]),
        look=_text(said.get("look") or ""),
        note=_text(said.get("note", "")),
    )


def _steps(said: Any, now: float) -> Steps:
    last = _number(said["last"])
    return Steps(
        count=_count(said["count"]),
        first_at=now - max(_number(said["first"]), last),
        last_at=now - last,
        rate=_number(said["rate"]) if said.get("rate") else None,
        total=_count(said["total"]) if said.get("total") else None,
        loss=read_loss(_text(said["loss"])) if said.get("loss") else None,
    )


def _rank(said: Any, replica: Replica) -> Rank:
    groups = list(said.get("groups", {}).items())[:MAX_GROUPS]
    return Rank(
        replica,
        number=None if said.get("rank") is None else _count(said["rank"]),
        where=_text(said.get("where", "")),
        stack=tuple(map(_text, said.get("stack", ())[-MAX_FRAMES:])),
        collective=_text(said.get("collective", "")),
        groups={_text(name): _count(count) for name, count in groups},
        stopped=bool(said.get("stopped")),
        silent=bool(said.get("silent")),
        idle=_number(said.get("idle", 0)),
    )


def _count(value: object) -> int:
    if type(value) is not int or not 0 <= value <= _MAX_COUNT:
        raise ValueError("a count")
    return value


def _number(value: float) -> float:
    if not math.isfinite(value):
        raise ValueError("a number")
    return min(max(value, 0.0), _MAX_AGE)


def _text(value: str) -> str:
    return one_line(value[:400], 200) if value != "" else ""


def _log(value: str) -> str:
    # A progress bar rewrites its line; only the last state of each counts.
    lines = (line.rstrip().rpartition("\r")[2] for line in value[-TAIL_BYTES:].split("\n"))
    return printable("\n".join(filter(None, lines)))
