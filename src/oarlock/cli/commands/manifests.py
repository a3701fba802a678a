"""`oarlock manifests`."""

import sys
from typing import Annotated

import typer
from typer import Option

from oarlock.cli import parameters as p
from oarlock.install.flags import parse_flags
from oarlock.install.manifests import manifests as install_manifests
from oarlock.kinds.kind import Kind
from oarlock.kinds.registry import KINDS, parse_kinds
from oarlock.kinds.trainer.stock import stock_runtimes
from oarlock.kinds.volcano.kind import VOLCANO_JOB
from oarlock.manifest.writer import to_yaml


def manifests(
    ctx: typer.Context,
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
    create_namespace: Annotated[
        bool,
        Option(
            "--create-namespace/--existing-namespace",
            help="With the first, include the Namespace. One that exists would lose its labels.",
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
      oarlock manifests --image IMAGE | kubectl apply -f -
      oarlock manifests --crds | kubectl apply -f -
    """
    if runtimes and (crds or image):
        ctx.fail("--runtimes goes alone: a cluster takes them only once it has their CRD")
    if runtimes:
        sys.stdout.write(to_yaml(stock_runtimes()))
        return
    if not crds and not image:
        ctx.fail("give the operator's --image IMAGE, or --crds for the CRDs alone")
    only = _kinds(enable_scheme, "--enable-scheme")
    added = _kinds(add_scheme, "--add-scheme")
    if volcano_jobs:
        added.append(VOLCANO_JOB)
    if arg:
        parse_flags(arg)  # A bad one is better refused here than in a crash loop.
    objects = install_manifests(
        image=None if crds else image,
        namespace=namespace,
        create_namespace=create_namespace,
        one_namespace=one_namespace,
        kinds=[kind for kind in KINDS if kind in only + added or not (only or kind.opt_in)],
        gang_scheduler=gang_scheduler_name,
        aggregate_roles=aggregate_roles,
        extra_arguments=arg or (),
    )
    sys.stdout.write(to_yaml(objects))


def _kinds(values: list[str] | None, flag: str) -> list[Kind]:
    try:
        return [kind for value in values or () for kind in parse_kinds(value)]
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint=flag) from None
