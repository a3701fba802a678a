"""The commands that need no cluster."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from oarlock.cli import parameters as p
from oarlock.cli.job_flags import JobFlags, with_job_flags


@with_job_flags
def run(
    context: typer.Context,
    files: p.Files = None,
    filename: p.FileFlags = None,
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
    output: Annotated[
        p.JsonFormat | None,
        Option("--output", "-o", help="Print the final job object, and all else on stderr."),
    ] = None,
) -> None:
    """Run jobs on this machine, as processes.

    \b
      oarlock run job.yaml
      oarlock run --nodes 3 -- python train.py

    Exits 0 if every job succeeded, 1 if not, 2 if nothing was started, 130 if interrupted.
    """
    from oarlock.cli.job_source import load_jobs, pairs
    from oarlock.cli.running import attached_replica, run_here
    from oarlock.local.options import Options

    paths = pairs(mapping, "--map", "CONTAINER_PATH=HOST_PATH")
    path_map = {inside: Path(here).expanduser().absolute() for inside, here in paths.items()}
    if attach and output:
        context.fail("--attach and --output both need standard output: drop one of them")
    bundle = load_jobs(context, "run")
    replica = attached_replica(bundle, attach) if attach else None
    options = Options(run_dir, path_map, JobFlags.of(context).max_restarts, replica)
    raise typer.Exit(run_here(bundle, options, as_json=bool(output)))


def validate(context: typer.Context, files: p.Files = None, filename: p.FileFlags = None) -> None:
    """Check manifests, and name every problem.

    Each problem comes with its file, line and field. Exits 0 if there are only warnings, else 2.
    """
    from oarlock.cli.job_source import warn_about
    from oarlock.client.source.loading import load, title

    sources = [*(files or ()), *(filename or ())]
    if not sources:
        context.fail("give a manifest: a file, a folder, or - for standard input")
    bundle = load(sources, runtimes=True)
    warn_about(bundle, "checked")
    for document in (*bundle.runtimes, *(job.document for job in bundle.jobs)):
        print(f"{title(document.body)} is valid")


@with_job_flags
def render(
    context: typer.Context,
    files: p.Files = None,
    filename: p.FileFlags = None,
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
    from oarlock.cli.job_source import load_jobs, warn_about
    from oarlock.cli.streams import note
    from oarlock.manifest.writer import to_yaml
    from oarlock.model.cluster import ClusterConfig
    from oarlock.pods.build import Builder

    bundle = load_jobs(context, "export" if job else "render")
    warn_about(bundle, "rendered")
    if bundle.carried:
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


def manifests(
    context: typer.Context,
    crds: Annotated[bool, Option("--crds", help="Print the CRDs alone.")] = False,
    runtimes: Annotated[
        bool, Option("--runtimes", help="Print the stock runtimes of TrainJobs alone.")
    ] = False,
    image: Annotated[
        str | None, Option("--image", metavar="IMAGE", help="The operator's image.")
    ] = None,
    namespace: Annotated[
        str, Option("--namespace", "-n", metavar="NAME", help="Where the operator runs.")
    ] = "kubeflow",
    existing_namespace: Annotated[
        bool,
        Option(
            "--existing-namespace", help="Leave the Namespace out, so that it keeps its labels."
        ),
    ] = False,
    one_namespace: Annotated[
        bool,
        Option("--one-namespace", help="Watch, and get RBAC permissions in, only that namespace."),
    ] = False,
    enable_scheme: Annotated[
        list[str] | None,
        Option(metavar="KIND", help="Manage this kind, not every Kubeflow kind. Repeatable."),
    ] = None,
    add_scheme: Annotated[
        list[str] | None,
        Option(metavar="KIND", help="Manage this kind too, in place of its own controller."),
    ] = None,
    volcano_jobs: Annotated[
        bool,
        Option("--volcano-jobs", help="Manage Volcano Jobs too. This replaces Volcano's own CRD."),
    ] = False,
    gang_scheduler_name: p.GangScheduler = "",
    aggregate_roles: Annotated[
        bool,
        Option("--aggregate-roles", help="Let the roles admin, edit and view use training jobs."),
    ] = False,
    arg: Annotated[
        list[str] | None,
        Option("--arg", metavar="FLAG", help="Give the operator this flag too. Repeatable."),
    ] = None,
) -> None:
    """Print what installs Oarlock on a cluster.

    \b
      oarlock manifests --image IMAGE --existing-namespace | kubectl apply -f -
      oarlock manifests --crds | kubectl apply -f -
    """
    from oarlock.install.manifests import manifests as install_manifests
    from oarlock.kinds.registry import KINDS, kind_named
    from oarlock.kinds.trainer.stock import stock_runtimes
    from oarlock.manifest.writer import to_yaml

    if runtimes and (crds or image):
        context.fail("--runtimes goes alone: a cluster takes them only once it has their CRD")
    if runtimes:
        sys.stdout.write(to_yaml(stock_runtimes()))
        return
    if not crds and not image:
        context.fail("give the operator's --image IMAGE, or --crds for the CRDs alone")
    only = [name for given in enable_scheme or () for name in given.split(",")]
    added = [name for given in add_scheme or () for name in given.split(",")]
    for name in (*only, *added):
        if kind_named(name) is None:
            known = ", ".join(kind.title for kind in KINDS)
            flag = "--enable-scheme" if name in only else "--add-scheme"
            raise typer.BadParameter(f"{name!r} is none of {known}", param_hint=flag)
    if arg:
        from oarlock.install.flags import parse_flags

        parse_flags(arg)  # A bad one is better refused here than in a crash loop.
    named = set(map(kind_named, [*only, *added, *(["vcjob"] if volcano_jobs else [])]))
    objects = install_manifests(
        image=None if crds else image,
        namespace=namespace,
        existing_namespace=existing_namespace,
        one_namespace=one_namespace,
        kinds=[k for k in KINDS if k in named or not (only or k.opt_in)],
        gang_scheduler=gang_scheduler_name,
        aggregate_roles=aggregate_roles,
        extra_arguments=arg or (),
    )
    sys.stdout.write(to_yaml(objects))
