"""How long the command line takes, from launch to exit."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from bench.figures import CONTENDERS, Contender, Figure, Target
from bench.jobs import PYTORCH, RANK_PROGRAMS, RANKS
from bench.operators import OARLOCK, free_port
from bench.run import Run

Launch = tuple[Sequence[str], Mapping[str, str]]

LOCAL_RUN = Figure(
    "oarlock run, 3 ranks (s); floor: by hand, peer: torchrun",
    (Target("floor", plus=0.7), Target("peer", label="torchrun")),
)
HELP = Figure("oarlock --help (s)", (Target(plus=0.3),))

_RANK = (str(RANK_PROGRAMS / "pytorch_rank.py"), "exit")


async def local_run(run: Run, _: None) -> None:
    _train(run, "floor")  # Warms the disk cache.
    for contender in CONTENDERS * run.repeats:
        with run.attempt(f"run, {contender}"):
            run.record(LOCAL_RUN, contender, _train(run, contender))


async def help_text(run: Run, _: None) -> None:
    folder, launch = run.new_folder("help"), ([OARLOCK, "--help"], dict[str, str]())
    _time([launch], folder)
    for _repeat in range(run.repeats):
        run.record(HELP, "oarlock", _time([launch], folder))


def _train(run: Run, contender: Contender) -> float:
    folder = run.new_folder("run")
    report = folder / "report"
    env = {"BENCH_REPORT": str(report), "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    launches = [(argv, env | dict(own)) for argv, own in _launches(contender, folder)]
    seconds = _time(launches, folder)
    if len(report.read_text().splitlines()) != RANKS:
        raise RuntimeError(f"not every rank finished exactly one all-reduce: see {folder}")
    return seconds


def _launches(contender: Contender, folder: Path) -> list[Launch]:
    command, port = [sys.executable, *_RANK], free_port()
    if contender == "floor":
        return [(command, PYTORCH.rendezvous(rank, "127.0.0.1", port)) for rank in range(RANKS)]
    if contender == "peer":
        torchrun = str(Path(sys.executable).with_name("torchrun"))
        flags = (f"--nproc-per-node={RANKS}", "--master-addr=127.0.0.1", f"--master-port={port}")
        return [([torchrun, *flags, *_RANK], {})]
    manifest = folder / "job.json"
    manifest.write_text(json.dumps(PYTORCH.job(PYTORCH.template("local", command), RANKS)))
    return [([OARLOCK, "run", str(manifest)], {})]


def _time(launches: Sequence[Launch], folder: Path) -> float:
    with (folder / "output.log").open("ab") as log:
        began = time.monotonic()
        # Waiting with a timeout would poll, and blur the time by up to 50 ms.
        processes = [
            subprocess.Popen(
                ["timeout", "120", *argv],
                cwd=folder,
                env={**os.environ, **env},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
            for argv, env in launches
        ]
        codes = [process.wait() for process in processes]
        seconds = time.monotonic() - began
    if any(codes):
        raise RuntimeError(f"exit codes {codes}: see {log.name}")
    return seconds
