"""`python -m testbed`: a one-node cluster and the frameworks, for work by hand."""

import os
import shutil
import tempfile
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from testbed.cluster import control_plane_programs
from testbed.environments import ENVIRONMENTS, environment
from testbed.node import Node

FOLDER = Path(os.environ.get("OARLOCK_TESTBED") or Path(tempfile.gettempdir(), "oarlock-testbed"))

app = typer.Typer(
    help="A one-node Kubernetes for tests. OARLOCK_TESTBED names its folder.",
    add_completion=False,
    no_args_is_help=True,
)


@app.command()
def up(dns_cache: bool = True) -> None:
    """Start the cluster, as root, and print the variables that lead kubectl and pytest to it."""
    node = Node(FOLDER, dns_cache)
    if FOLDER.exists() and any(FOLDER.iterdir()):
        _refuse(f"{FOLDER} is not empty: run `down`, or set OARLOCK_TESTBED to another folder")
    try:
        node.start(detached=True)
    except PermissionError as error:
        _refuse(str(error))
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
    _running_node().load_image(name, _environment(framework))


@app.command()
def environments(names: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Install these frameworks, or all of them, and print where each one is."""
    for name in names or ENVIRONMENTS:
        print(f"{name:12}{_environment(name)}", flush=True)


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
