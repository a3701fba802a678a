"""`oarlock run`: the signals, the screen and the exit status around local runs."""

import asyncio
import signal
import sys
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from oarlock.cli import parameters as p
from oarlock.cli.comparison import how_to_compare, print_comparison
from oarlock.cli.job_flags import JobFlags, load_jobs, pairs
from oarlock.cli.screen import Screen
from oarlock.cli.streams import ExitCode, as_list, note, print_json, warn
from oarlock.client.errors import JobNotFound
from oarlock.client.local.folder_reader import FolderReader, short_path
from oarlock.client.local.runs import LocalRuns, host_paths
from oarlock.client.read.diagnosis import rank_notes
from oarlock.client.read.status import job_state, status_of
from oarlock.client.source.loading import Bundle
from oarlock.local import terminal
from oarlock.local.preflight import Options
from oarlock.model.job import Json
from oarlock.model.replica import Replica, name_some
from oarlock.model.state import Phase

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def run(
    ctx: typer.Context,
    flags: JobFlags,
    attach: Annotated[
        str | None,
        Option(metavar="REPLICA", help="Give one, such as master-0, the terminal: for a debugger."),
    ] = None,
    mapping: Annotated[
        list[str] | None,
        Option(
            "--map",
            metavar="CONTAINER_PATH=HOST_PATH",
            help="Use a path of this machine for one in the image or a volume. Repeatable.",
        ),
    ] = None,
    run_dir: Annotated[
        Path | None, Option(metavar="FOLDER", help="Keep logs, volumes and status here.")
    ] = None,
    parallel: Annotated[
        int | None, Option(min=1, metavar="N", help="Run N jobs at a time. A sweep's default is 1.")
    ] = None,
    output: Annotated[
        p.JsonFormat | None,
        Option("--output", "-o", help="Print the final job object, and all else on stderr."),
    ] = None,
) -> None:
    """Run jobs on this machine, as processes.

    \b
      oarlock run job.yaml
      oarlock run --nodes 3 -- python train.py
      oarlock run --sweep lr=0.1,0.01 -- python train.py --lr {lr}

    Exits 0 if every job succeeded, 1 if not, 2 if nothing was started, 130 if interrupted.
    """
    path_map = host_paths(pairs(mapping, "--map", "CONTAINER_PATH=HOST_PATH"))
    if attach and output:
        ctx.fail("--attach and --output both need standard output: drop one of them")
    if attach:
        # A replica that waits at a prompt is not hung, nor are the peers that wait for it.
        flags.no_agent = True
    bundle = load_jobs(ctx, flags, "run")
    replica = _attached_replica(bundle, attach) if attach else None
    options = Options(run_dir, path_map, flags.max_restarts, replica)
    parallel = parallel or (1 if bundle.sweep else None)
    raise typer.Exit(_run_here(bundle, options, parallel, as_json=bool(output)))


def _attached_replica(bundle: Bundle, name: str) -> Replica:
    """The replica of that name or rank."""
    job = bundle.only_job().workload.job
    for replica in job.replicas:
        if name.lower() in (str(replica), str(job.rank(replica))):
            return replica
    message = f"the job has no {name!r}: its replicas are {name_some(job.replicas, 8)}"
    raise typer.BadParameter(message, param_hint="--attach")


def _run_here(bundle: Bundle, options: Options, parallel: int | None, *, as_json: bool) -> int:
    screen = Screen(sys.stderr if as_json else sys.stdout)
    runs = LocalRuns(bundle, options, screen.show_event)
    warn(runs.warnings)
    for label, job in runs.jobs.items():
        screen.expect(label, job.workload.job.sizes)
    interrupted = False

    def stop(*, may_kill: bool) -> None:
        nonlocal interrupted
        if may_kill or not interrupted:
            interrupted = True
            runs.interrupt()

    async def execute() -> dict[str, Json]:
        loop = asyncio.get_running_loop()
        for signum in _STOP_SIGNALS:
            # Under nohup, a hang-up is meant to be ignored. A closing terminal sends two.
            if signum is not signal.SIGHUP or signal.getsignal(signum) != signal.SIG_IGN:
                loop.add_signal_handler(signum, partial(stop, may_kill=signum is not signal.SIGHUP))
        screen.on_closed = lambda: stop(may_kill=False)
        # The live table would draw over a prompt.
        async with nullcontext() if options.attach else screen:
            return await runs.execute(parallel)

    with terminal.lent() if options.attach else nullcontext():
        finals = asyncio.run(execute())
    screen.on_closed = lambda: None
    for label, final in finals.items():
        if bundle.sweep and job_state(final).phase is Phase.SUCCEEDED:
            continue  # The table has all that there is to say.
        made = asyncio.run(_about_results(runs.folder(label))) if bundle.shipped else []
        footer = [*rank_notes(final), *made, f"Run folder: {short_path(runs.folder(label))}"]
        screen.conclude(label, job_state(final), "\n".join(footer))
    if as_json:
        jobs = list(finals.values())
        print_json(jobs[0] if len(jobs) == 1 else as_list(jobs))
    elif bundle.sweep and finals:
        print()
        print_comparison(map(status_of, finals.values()))
    if len(finals) < len(runs.jobs):
        note(runs.which_started(finals))
    elif bundle.sweep and not options.folder:
        note(how_to_compare(bundle.sweep))
    succeeded = [final for final in finals.values() if job_state(final).phase is Phase.SUCCEEDED]
    if len(succeeded) == len(runs.jobs):
        return ExitCode.OK
    return ExitCode.INTERRUPTED if interrupted else ExitCode.FAILED


async def _about_results(folder: Path) -> list[str]:
    with suppress(JobNotFound):  # The folder could not be written.
        if sentence := await FolderReader(folder).about_results():
            return [sentence]
    return []
