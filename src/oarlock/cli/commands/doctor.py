"""`oarlock doctor`."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Annotated

import typer
from typer import Option

from oarlock.cli import parameters as p
from oarlock.cli.streams import ExitCode, is_terminal, print_json
from oarlock.client.cluster.connection import Target
from oarlock.client.doctor import Finding, Level, examine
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
        findings = await examine(cluster, namespace, leaving=leaving)
    if output:
        print_json([asdict(finding) for finding in findings])
    else:
        typer.echo("\n".join(_lines(findings)), color=is_terminal(sys.stdout))
    if any(finding.level is Level.PROBLEM for finding in findings):
        raise typer.Exit(ExitCode.FAILED)


def _lines(findings: Sequence[Finding]) -> Iterator[str]:
    for topic in dict.fromkeys(finding.topic for finding in findings):
        yield typer.style(topic, bold=True)
        about = (finding for finding in findings if finding.topic == topic)
        for finding in sorted(about, key=lambda finding: -list(_COLOURS).index(finding.level)):
            level = typer.style(f"{finding.level:8}", _COLOURS[finding.level])
            first, *rest = filter(None, [*finding.jobs, finding.message, finding.advice])
            yield f"  {level} {printable(first)}"
            yield from (_INDENT + printable(line) for line in rest)
    levels = [finding.level.value for finding in findings]
    problems, warnings = (counted(levels.count(level), level) for level in ("problem", "warning"))
    yield f"\n{problems}, {warnings}."
