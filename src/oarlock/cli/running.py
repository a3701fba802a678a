"""`oarlock run`: the signals, the screen and the exit status around local runs."""

import asyncio
import signal
import sys
from contextlib import nullcontext
from functools import partial

import typer

from oarlock.cli.screen import Screen
from oarlock.cli.streams import ExitCode, as_list, print_json, warn
from oarlock.client.local.folder_reader import short_path
from oarlock.client.local.runs import LocalRuns
from oarlock.client.read.ranks import rank_notes
from oarlock.client.read.status import job_state
from oarlock.client.source.loading import Bundle
from oarlock.local import terminal
from oarlock.local.options import Options
from oarlock.model.job import Json
from oarlock.model.replica import Replica, name_some
from oarlock.model.state import Phase

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def attached_replica(bundle: Bundle, name: str) -> Replica:
    """By its name or its rank."""
    job = bundle.only_job().workload.job
    for replica in job.replicas:
        if name.lower() in (str(replica), str(job.rank(replica))):
            return replica
    message = f"the job has no {name!r}: its replicas are {name_some(job.replicas, 8)}"
    raise typer.BadParameter(message, param_hint="--attach")


def run_here(bundle: Bundle, options: Options, *, as_json: bool) -> int:
    screen = Screen(sys.stderr if as_json else sys.stdout)
    runs = LocalRuns(bundle, options, screen.show_event)
    warn(runs.warnings)
    for label, job in runs.jobs.items():
        screen.expect(label, job.workload.job.sizes)
    interrupted = False

    def stop(*, insist: bool) -> None:
        nonlocal interrupted
        if insist or not interrupted:
            interrupted = True
            runs.interrupt()

    async def execute() -> dict[str, Json]:
        loop = asyncio.get_running_loop()
        for signum in _STOP_SIGNALS:
            # Under nohup, a hang-up is meant to be ignored. A closing terminal sends two.
            if signum is not signal.SIGHUP or signal.getsignal(signum) != signal.SIG_IGN:
                loop.add_signal_handler(signum, partial(stop, insist=signum is not signal.SIGHUP))
        screen.on_closed = lambda: stop(insist=False)
        # The live table would draw over a prompt.
        async with nullcontext() if options.attach else screen:
            return await runs.execute()

    with terminal.lent() if options.attach else nullcontext():
        finals = asyncio.run(execute())
    screen.on_closed = lambda: None
    for label, final in finals.items():
        footer = [*rank_notes(final), f"Run folder: {short_path(runs.folder(label))}"]
        screen.conclude(label, job_state(final), "\n".join(footer))
    if as_json:
        jobs = list(finals.values())
        print_json(jobs[0] if len(jobs) == 1 else as_list(jobs))
    if all(job_state(final).phase is Phase.SUCCEEDED for final in finals.values()):
        return ExitCode.OK
    return ExitCode.INTERRUPTED if interrupted else ExitCode.FAILED
