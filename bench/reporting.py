"""What `oarlock.report` costs a job that calls it 1,000 times a second."""

import asyncio
import sys

import oarlock
from bench.figures import Figure, Target
from bench.jobs import RANK_PROGRAMS
from bench.run import Run

COST = Figure("Reporting: added to a step of 1 ms (%)", (Target(plus=1),))


async def cost(run: Run, _: None) -> None:
    job = oarlock.command_job([sys.executable, str(RANK_PROGRAMS / "reporting_rank.py")])
    for _repeat in range(run.repeats):
        folder = run.new_folder("reporting") / "run"
        ended = await asyncio.to_thread(oarlock.run, job, run_dir=folder, on_log=None)
        if ended.status().numbers.keys() != {"loss", "accuracy"}:
            raise RuntimeError(f"the numbers did not arrive: {ended.why()}")
        *_lines, last = ended.logs()
        run.record(COST, "oarlock", float(last.text.split()[1]))
