"""`python -m testbed`: a cluster and the frameworks, for work by hand."""

import os
import shlex
import shutil
import signal
import tempfile
from contextlib import suppress
from enum import StrEnum, auto
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from testbed.cluster import control_plane_programs
from testbed.environments import ENVIRONMENTS, environment
from testbed.further_node import (
    MAX_FURTHER_NODES,
    FurtherNode,
    further_nodes_of,
    power_on,
    set_capacity,
)
from testbed.node import Node
from testbed.showcase import filled

FOLDER = Path(os.environ.get("OARLOCK_TESTBED") or Path(tempfile.gettempdir(), "oarlock-testbed"))

app = typer.Typer(
    help="A Kubernetes for tests. OARLOCK_TESTBED names its folder.",
    add_completion=False,
    no_args_is_help=True,
)


class Fault(StrEnum):
    ON = auto()
    OFF = auto()
    CUT = auto()
    JOIN = auto()
    FREEZE = auto()
    THAW = auto()


@app.command()
def up(
    dns_cache: bool = True,
    further_nodes: Annotated[int, typer.Option(min=0, max=MAX_FURTHER_NODES)] = 0,
) -> None:
    """Start the cluster, as root, and print the variables that lead kubectl and pytest to it.

    With further nodes, a silent one is NotReady after 15 s instead of 50.
    """
    node = Node(FOLDER, dns_cache, quick=further_nodes > 0)
    if FOLDER.exists() and any(FOLDER.iterdir()):
        _refuse(f"{FOLDER} is not empty: run `down`, or set OARLOCK_TESTBED to another folder")
    try:
        node.start(detached=True)
    except PermissionError as error:
        _refuse(str(error))
    power_on(*(FurtherNode(node, number + 1) for number in range(further_nodes)))
    print(f"export OARLOCK_TESTBED={node.folder} KUBECONFIG={node.kubeconfig}")
    print(f'export PATH="$PATH:{control_plane_programs()}"')


@app.command()
def down() -> None:
    """Stop the cluster and delete its folder."""
    if not (FOLDER / "container-spec.json").exists():
        _refuse(f"{FOLDER} holds no cluster")
    Node(FOLDER).stop()
    shutil.rmtree(FOLDER)


@app.command("exec", context_settings={"allow_interspersed_args": False})
def run_inside(command: list[str]) -> None:
    """Run a command on the cluster's network, with KUBECONFIG set and kubectl on PATH."""
    node = _running_node()
    argv = node.command(*command)
    os.execvpe(argv[0], argv, node.env)


@app.command()
def image(name: str, framework: Annotated[str, typer.Argument()] = "pytorch") -> None:
    """Load a stand-in for the image NAME, which gives FRAMEWORK's environment."""
    first = _running_node()
    for node in (first, *further_nodes_of(first)):
        if node.running:
            node.load_image(name, _environment(framework))


@app.command("node")
def change_node(
    fault: Fault, number: Annotated[int, typer.Argument(min=1, max=MAX_FURTHER_NODES)]
) -> None:
    """Add a node or power it on, power it off, cut or join its network, freeze or thaw it."""
    node = FurtherNode(_running_node(), number)
    if node.running == (fault is Fault.ON):
        _refuse(f"{node.name} is {'on' if node.running else 'off'}")
    getattr(node, fault)()


@app.command()
def capacity(node: str, resource: str, amount: int) -> None:
    """Say that a node has this much of a resource, as in `capacity node-1 nvidia.com/gpu 8`."""
    set_capacity(_running_node(), node, resource, amount)


@app.command()
def environments(names: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Install these frameworks, or all of them, and print where each one is."""
    for name in names or ENVIRONMENTS:
        print(f"{name:12}{_environment(name)}", flush=True)


@app.command()
def fill(folder: Path) -> None:
    """Run jobs in every state, in FOLDER and on the cluster if it is up, until Ctrl-C."""
    folder.mkdir(parents=True, exist_ok=True)
    node = Node(FOLDER) if Node(FOLDER).running else None
    with filled(folder.absolute(), node), suppress(KeyboardInterrupt):
        cluster = f" --kubeconfig {shlex.quote(str(node.kubeconfig))}" if node else ""
        print(f"cd {shlex.quote(str(folder))} && oarlock dashboard{cluster}", flush=True)
        signal.pause()


def _environment(name: str) -> Path:
    if name not in ENVIRONMENTS:
        _refuse(f"no environment is called {name}: choose from {', '.join(ENVIRONMENTS)}")
    return environment(name)


def _running_node() -> Node:
    node = Node(FOLDER)
    if not node.running:
        _refuse(f"no cluster runs in {FOLDER}: start one with `up`")
    return node


def _refuse(reason: str) -> NoReturn:
    typer.echo(reason, err=True)
    raise typer.Exit(2)


if __name__ == "__main__":
    app(prog_name="python -m testbed")
