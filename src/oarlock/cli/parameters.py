"""The arguments and flags that several commands share."""

from enum import StrEnum
from typing import Annotated

from typer import Argument, Option


class JsonFormat(StrEnum):
    JSON = "json"


Jobs = Annotated[list[str] | None, Argument(metavar="JOB", help="NAME or KIND/NAME.")]
JobOrRun = Annotated[
    str | None,
    Argument(
        metavar="JOB",
        help="NAME, KIND/NAME or a local run's folder. By default, the last run made here.",
    ),
]
Files = Annotated[
    list[str] | None,
    Argument(metavar="FILE", help="Manifests: files, folders, or - for standard input."),
]
FileFlags = Annotated[
    list[str] | None,
    Option("--filename", "-f", metavar="FILE", help="A manifest, as kubectl takes it."),
]
Namespace = Annotated[
    str | None, Option("--namespace", "-n", metavar="NAME", help="The namespace.")
]
KubeContext = Annotated[
    str | None, Option("--context", metavar="NAME", help="The kubeconfig context.")
]
AllNamespaces = Annotated[
    bool, Option("--all-namespaces", "-A", help="The jobs of every namespace.")
]
Kubeconfig = Annotated[str | None, Option(metavar="FILE", help="In place of $KUBECONFIG.")]
GangScheduler = Annotated[
    str, Option(metavar="NAME", help="volcano, or the name of a scheduler-plugins scheduler.")
]
JsonOutput = Annotated[JsonFormat | None, Option("--output", "-o", help="For programs.")]
