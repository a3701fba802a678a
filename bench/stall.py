"""What it costs the operator to explain a stall of many ranks in many groups."""

import time
from collections.abc import Iterator

import orjson

from bench.figures import Figure, Target
from bench.run import Run
from oarlock.diagnosis.stacks import describe, fold
from oarlock.diagnosis.waits import Waits
from oarlock.model.agent import read_report
from oarlock.model.job import Json
from oarlock.model.replica import Replica

RANKS, GROUPS, RANKS_PER_POD, CULPRIT = 2000, 200, 8, 1234

STALL = Figure(
    f"A stall of {RANKS:,} ranks in {GROUPS} groups: operator CPU (s)", (Target(plus=1),)
)

_SIZE = RANKS // GROUPS
_STACK = [
    f"/opt/venv/lib/python3.12/site-packages/torch/nn/module.py:{n} in call" for n in range(30)
]


async def explain(run: Run, _: None) -> None:
    """From the reports' bytes to the message and the folded stacks."""
    lines = list(_reports())
    for _repeat in range(run.repeats):
        began = time.process_time()
        reports = [read_report(line, Replica("worker", n), 0) for n, line in enumerate(lines)]
        waits = Waits(rank for report in reports for rank in report.ranks)
        message, folded = describe(waits), fold(waits)
        run.record(STALL, "oarlock", time.process_time() - began)
        if not (message.startswith(f"Rank {CULPRIT} ") and len(folded) == 3):
            raise RuntimeError(f"the stall was explained wrongly: {message}")


def _reports() -> Iterator[bytes]:
    for first in range(0, RANKS, RANKS_PER_POD):
        ranks = [_rank(number) for number in range(first, first + RANKS_PER_POD)]
        yield orjson.dumps({"attempt": 0, "phase": "running", "quiet": 60, "ranks": ranks})


def _rank(number: int) -> Json:
    """The culprit's group waits for it, and all the others for that group."""
    own = f"{number // _SIZE + 1}/{number // _SIZE * _SIZE}"
    waits_in = own if number // _SIZE == CULPRIT // _SIZE else "0/0"
    return {
        "rank": number,
        "where": "train.py:90 in loss.item()",
        "stack": _STACK,
        "groups": {"0/0": 50, own: 900},
        "sizes": {"0/0": RANKS, own: _SIZE},
        "pending": {} if number == CULPRIT else {waits_in: "all_reduce"},
        "doing": "works" if number == CULPRIT else "waits",
    }
