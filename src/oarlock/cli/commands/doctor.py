"""`oarlock doctor`."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Annotated

import typer
from typer import Option

from oarlock.cli import parameters as p
from oarlock.cli.screen import Painter
from oarlock.cli.streams import ExitCode, print_json
from oarlock.client.cluster.connection import Target
from oarlock.client.doctor import Level, Verdict, examine
from oarlock.model.text import counted, printable

_COLOURS = {"ok": "green", "note": "cyan", "warning": "yellow", "problem": "red"}
_INDENT = " " * 11


async def doctor(
    leaving: Annotated[
        bool, Option("--leaving", help="Check the way back to upstream's controllers.")
    ] = False,
    namespace: Annotated[
        str | None,
        Option("--namespace", "-n", metavar="NAME", help="Check the jobs of only this namespace."),
    ] = None,
    output: p.JsonOutput = None,
    context: p.KubeContext = None,
    kubeconfig: p.Kubeconfig = None,
) -> None:
    """Check a cluster and its jobs before a switch, or after.

    It changes nothing. Exits 1 if it finds a problem, and 0 despite warnings.
    """
    async with Target(namespace, context, kubeconfig).connect() as cluster:
        verdicts = await examine(cluster, namespace, leaving=leaving)
    if output:
        print_json([asdict(verdict) for verdict in verdicts])
    else:
        print(*_lines(verdicts), sep="\n")
    if any(verdict.level is Level.PROBLEM for verdict in verdicts):
        raise typer.Exit(ExitCode.FAILED)


def _lines(verdicts: Sequence[Verdict]) -> Iterator[str]:
    paint = Painter(sys.stdout).paint
    for topic in dict.fromkeys(verdict.topic for verdict in verdicts):
        yield paint(topic, "bold")
        about = (verdict for verdict in verdicts if verdict.topic == topic)
        for verdict in sorted(about, key=lambda verdict: -list(_COLOURS).index(verdict.level)):
            level = paint(f"{verdict.level:8}", _COLOURS[verdict.level])
            first, *rest = filter(None, [*verdict.jobs, verdict.message, verdict.advice])
            yield f"  {level} {printable(first)}"
            yield from (_INDENT + printable(line) for line in rest)
    levels = [verdict.level.value for verdict in verdicts]
    problems, warnings = (counted(levels.count(level), level) for level in ("problem", "warning"))
    yield f"\n{problems}, {warnings}."
