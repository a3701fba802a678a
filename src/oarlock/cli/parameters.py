"""The arguments and flags that several commands share."""

from enum import StrEnum
from typing import Annotated

from typer import Argument, Option


class JsonFormat(StrEnum):
    JSON = "json"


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
Kubeconfig = Annotated[str | None, Option(metavar="FILE", help="In place of $KUBECONFIG.")]
GangScheduler = Annotated[
    str, Option(metavar="NAME", help="volcano, or the name of a scheduler-plugins scheduler.")
]

# In place of a manifest.
Nodes = Annotated[
    int | None, Option(min=1, metavar="N", help="Run COMMAND on N replicas; 1 by default.")
]
Name = Annotated[
    str | None,
    Option("--name", metavar="NAME", help="Name COMMAND's job; after its script by default."),
]
Image = Annotated[
    str | None, Option("--image", metavar="IMAGE", help="The image that COMMAND runs in.")
]
NprocPerNode = Annotated[
    int | None, Option(min=1, metavar="N", help="Processes that torchrun starts per node.")
]
Gpus = Annotated[int | None, Option(min=0, metavar="N", help="GPUs per node.")]
Env = Annotated[
    list[str] | None,
    Option("--env", "-e", metavar="NAME=VALUE", help="Set a variable for COMMAND. Repeatable."),
]
MaxRestarts = Annotated[
    int | None, Option(min=0, metavar="N", help="Restart after at most N failures.")
]
