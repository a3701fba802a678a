"""Reads an agent's report. Unknown fields are ignored, and long texts and lists are cut."""

import orjson
from pydantic import TypeAdapter

from oarlock.agent import protocol
from oarlock.model.agent import Report
from oarlock.model.replica import Replica
from oarlock.model.text import one_line

_REPORT = TypeAdapter(Report)


class BadReport(Exception):
    pass


def read_report(line: bytes, replica: Replica, now: float) -> Report:
    """Raises BadReport. The time and the replica are not the agent's to say."""
    if len(line) > protocol.MAX_REPORT_BYTES:
        raise BadReport(f"it is longer than {protocol.MAX_REPORT_BYTES} bytes")
    try:
        said = orjson.loads(line)
        ranks = [rank | {"replica": replica} for rank in said.get("ranks", ())]
        report = _REPORT.validate_python(said | {"at": now, "ranks": ranks}, context=now)
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
        raise BadReport(one_line(str(error), 100)) from None
    if report.phase == protocol.FAILED and not report.exit:
        raise BadReport("it has failed, and gives no exit code")
    return report
