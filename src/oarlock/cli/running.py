"""`oarlock run`: the signals, the screen and the exit status around local runs."""

import asyncio
import signal
import sys
from functools import partial

from oarlock.cli import exits
from oarlock.cli.screen import open_screen
from oarlock.cli.streams import one_or_list, print_json, warn
from oarlock.cli.summary import summary
from oarlock.client.folders import short_path
from oarlock.client.loading import Bundle
from oarlock.client.local_runs import LocalRuns
from oarlock.client.status import job_state
from oarlock.local.options import Options
from oarlock.model.job import Json
from oarlock.model.state import Phase

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def run_here(bundle: Bundle, options: Options, *, as_json: bool) -> int:
    screen = open_screen(sys.stderr if as_json else sys.stdout)
    runs = LocalRuns(bundle, options, screen.hear)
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
        for each in _STOP_SIGNALS:
            # Under nohup, a hang-up is meant to be ignored. A closing terminal sends two.
            if each is not signal.SIGHUP or signal.getsignal(each) != signal.SIG_IGN:
                loop.add_signal_handler(each, partial(stop, insist=each is not signal.SIGHUP))
        screen.on_closed = lambda: stop(insist=False)
        async with screen:
            return await runs.execute()

    finals = asyncio.run(execute())
    screen.on_closed = lambda: None
    for label, final in finals.items():
        screen.conclude(
            summary(label, job_state(final), f"Run folder: {short_path(runs.folder(label))}")
        )
    if as_json:
        print_json(one_or_list(list(finals.values())))
    if all(job_state(final).phase is Phase.SUCCEEDED for final in finals.values()):
        return exits.OK
    return exits.INTERRUPTED if interrupted else exits.FAILED
