"""`python -m soak`: exits with 1 if an invariant broke."""

import asyncio
import shlex
import shutil
import subprocess
import sys
import tempfile
from typing import Annotated

import typer

from soak.jobs import OPT_IN
from soak.run import soak
from testbed.apiserver import ApiServer

OARLOCK = shlex.join([sys.executable, "-m", "oarlock"])

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def main(
    faults: Annotated[int, typer.Option(min=1, help="How many to inject.")] = 2000,
    seed: Annotated[int, typer.Option(help="Chooses the faults. Their timing still varies.")] = 0,
    oarlock: Annotated[str, typer.Option(help="The command to test, if not this one.")] = OARLOCK,
) -> None:
    """Inject random faults into jobs on a real API server, and check the operator's answers."""
    command, folder = shlex.split(oarlock), tempfile.mkdtemp(prefix="oarlock-soak-")
    crds = subprocess.check_output([*command, "manifests", "--crds", *OPT_IN], text=True)
    with ApiServer(folder) as server:
        server.kubectl("apply", "--filename=-", input=crds)
        server.wait_for_crds()
        outcome = asyncio.run(soak(server, [*command, "operator"], faults, seed))
    for name, count in outcome.faults.most_common():
        print(f"{count:6}  {name}")
    for violation in outcome.violations:
        print(f"BROKEN: {violation}")
    totals = f"{outcome.faults.total()} faults, {outcome.pods} pods"
    in_place = f"{outcome.starts_in_place.total()} commands started again in place"
    print(f"{totals}, {in_place}, {len(outcome.violations)} violations")
    if outcome.violations:
        sys.exit(f"The logs are in {folder}")
    shutil.rmtree(folder)


if __name__ == "__main__":
    app(prog_name="python -m soak")
