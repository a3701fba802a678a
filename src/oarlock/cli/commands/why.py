"""`oarlock why` and `oarlock stacks`, which explain a cluster job or a local run."""

from dataclasses import asdict

from oarlock.cli import parameters as p
from oarlock.cli.cluster_flags import ClusterFlags
from oarlock.cli.screen import print_lines
from oarlock.cli.streams import note, print_json
from oarlock.client.find import open_job
from oarlock.client.read.diagnosis import diagnosis_lines
from oarlock.client.read.report import stack_lines


async def why(
    job: p.JobOrRun = None,
    filename: p.FileFlags = None,
    output: p.JsonOutput = None,
    *,
    target: ClusterFlags,
) -> None:
    """Say why a job is stuck or has failed, and what to do."""
    async with open_job(target, job, filename or [], notify=note) as reader:
        diagnosis = await reader.why()
    if output:
        fields = asdict(diagnosis)
        del fields["status"]["manifest"]
        print_json(fields)
    else:
        print_lines(diagnosis_lines(diagnosis))


async def stacks(
    job: p.JobOrRun = None, output: p.JsonOutput = None, *, target: ClusterFlags
) -> None:
    """Print every rank's stack, with like ones folded together.

    It needs the agent. Of a job that has ended, it prints the last stacks that were kept.
    """
    async with open_job(target, job, notify=note) as reader:
        found = await reader.stacks()
    if output:
        print_json(asdict(found))
    else:
        print_lines(stack_lines(found))
