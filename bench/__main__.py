"""`python -m bench`: measure, then print one table."""

import shlex
import shutil
import signal
import tempfile
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import orjson
import typer
import uvloop

from bench import operators, report, scenarios, training
from bench.figures import Contender
from bench.run import Run

NAMES = [each.name for each in scenarios.SCENARIOS]

app = typer.Typer(add_completion=False)


class Switch(StrEnum):
    on = "on"
    off = "off"


@app.command()
def main(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[SCENARIO]...", help=f"By default all: {', '.join(NAMES)}."),
    ] = None,
    peer: Annotated[
        str | None,
        typer.Option(
            help="The command line of another operator for PyTorchJobs, which reads KUBECONFIG."
            f" An init container that needs nslookup can use {training.NSLOOKUP_IMAGE}."
        ),
    ] = None,
    peer_crds: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="Its CRDs, if Oarlock's will not do."),
    ] = None,
    oarlock: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="Measure this command's operator instead."),
    ] = None,
    repeats: Annotated[int, typer.Option(min=1, help="Runs behind each median.")] = 3,
    peer_repeats: Annotated[
        int, typer.Option(min=0, help="Runs of the peer's recoveries, which take minutes.")
    ] = 1,
    large_repeats: Annotated[int, typer.Option(min=1, help="Runs of the x10 scenarios.")] = 1,
    large_peer: Annotated[
        bool, typer.Option("--large-peer", help="Put the peer through x10 and idle too.")
    ] = False,
    dns_cache: Annotated[Switch, typer.Option(help="CoreDNS's 30 s cache.")] = Switch.on,
    scale: Annotated[
        float, typer.Option(min=0.001, help="Multiplies the loads' sizes, for a quick try.")
    ] = 1,
    json: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Also write every sample here.")
    ] = None,
) -> None:
    """Measure the floor, Oarlock and a peer side by side. Those on a kubelet need root.

    Exits with 1 if a measurement failed. A missed target is a result, not a failure.
    """
    if unknown := sorted(set(names or ()) - set(NAMES)):
        raise typer.BadParameter(f"no scenario is called {unknown[0]}: choose from {NAMES}")
    if json and not json.parent.is_dir():
        raise typer.BadParameter(f"{json.parent} is not a folder", param_hint="--json")
    peer_argv = _command_line(peer) if peer else None
    folder = Path(tempfile.mkdtemp(prefix="oarlock-bench-"))
    competing: dict[Contender, operators.Operator] = {"oarlock": operators.oarlock(folder, oarlock)}
    if peer_argv:
        competing["peer"] = operators.peer(peer_argv, peer_crds)
    run = Run(
        folder=folder,
        operators=competing,
        repeats=repeats,
        peer_repeats=peer_repeats,
        large_repeats=large_repeats,
        large_peer=large_peer,
        dns_cache=dns_cache is Switch.on,
        scale=scale,
    )
    notes = [
        f"Medians. Runs counts the samples of floor/Oarlock/peer. The DNS cache is {dns_cache}.",
        "The operator runs on the Python of its image; the commands, on the one named above.",
        f"never: no all-reduce within {training.PATIENCE} s,"
        f" or {training.PATIENCE_WITH_HUNG} s with hung survivors.",
    ]
    if peer:
        notes.append(f"Peer: {peer} (its recoveries were run {peer_repeats} x)")
    if oarlock:
        notes.append(f"The operator is that of {oarlock}, on its own Python.")
    if scale != 1:
        notes.append(f"SCALED: the loads were {scale:g} x the sizes named, so no target applies.")

    def save() -> None:
        if json:
            document = report.as_json(run.results, notes)
            json.write_bytes(orjson.dumps(document, option=orjson.OPT_INDENT_2))

    # However the run is stopped, clusters are taken down and the table is printed.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        uvloop.run(scenarios.measure(run, scenarios.select(names or ()), save))
    finally:
        report.print_table(run.results, notes)
        save()
    if run.results.failures:
        typer.echo(f"The logs are in {run.folder}", err=True)
        raise typer.Exit(1)
    shutil.rmtree(run.folder)


def _command_line(text: str) -> list[str]:
    try:
        argv = shlex.split(text)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--peer") from None
    if not argv or not shutil.which(argv[0]):
        raise typer.BadParameter(f"{text!r} does not start with a program", param_hint="--peer")
    return argv


if __name__ == "__main__":
    app(prog_name="python -m bench")
