"""`oarlock validate` and `oarlock render`, which read manifests and need no cluster."""

import sys
from typing import Annotated

import typer
from typer import Option

from oarlock.cli import parameters as p
from oarlock.cli.job_flags import JobFlags, load_jobs
from oarlock.cli.streams import note, warn
from oarlock.client.source.loading import Bundle, load, title
from oarlock.manifest.writer import to_yaml
from oarlock.model.cluster import ClusterConfig
from oarlock.pods.build import Builder


def validate(ctx: typer.Context, files: p.Files = None, filename: p.FileFlags = None) -> None:
    """Check manifests, and name every problem.

    Each problem comes with its file, line and field. Exits 0 if there are only warnings, else 2.
    """
    sources = [*(files or ()), *(filename or ())]
    if not sources:
        ctx.fail("give a manifest: a file, a folder, or - for standard input")
    bundle = load(sources, runtimes=True)
    _warn_about(bundle, "checked")
    for document in (*bundle.runtimes, *(job.document for job in bundle.jobs)):
        print(f"{title(document.body)} is valid")


def render(
    ctx: typer.Context,
    flags: JobFlags,
    namespace: p.Namespace = None,
    gang_scheduler_name: p.GangScheduler = "",
    job: Annotated[
        bool, Option("--job", help="Print the job itself, to grow a manifest from.")
    ] = False,
) -> None:
    """Print the objects that the operator would create.

    \b
      oarlock render job.yaml
      oarlock render --job --nodes 3 --image IMAGE -- python train.py
    """
    bundle = load_jobs(ctx, flags, "export" if job else "render", namespace)
    _warn_about(bundle, "rendered")
    if bundle.generated:
        note(
            "the Secrets behind --code, --requirements and -e NAME are not printed, as only"
            " `submit` makes them: give it those flags with the manifest"
        )
    if job:
        sys.stdout.write(to_yaml([loaded.document.body for loaded in bundle.jobs]))
        return
    config = ClusterConfig(gang_scheduler=gang_scheduler_name)
    builders = (Builder(loaded.workload, config) for loaded in bundle.jobs)
    sys.stdout.write(to_yaml([obj for builder in builders for obj in builder.everything()]))


def _warn_about(bundle: Bundle, verb: str) -> None:
    warn(bundle.warnings)
    if titles := ", ".join(title(document.body) for document in bundle.companions):
        note(f"not jobs, so not {verb}: {titles}")
