"""What keeping steps costs and saves, in local runs."""

import asyncio
import os
import re
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

from bench.agent import CRASH_INTERVAL
from bench.figures import Contender, Figure, Target
from bench.jobs import RANK_PROGRAMS, RANKS
from bench.operators import OARLOCK
from bench.run import Run
from testbed.environments import environment

SNAPSHOT = Figure("Keep: a snapshot of 1 GB (s); floor: a plain copy", (Target("floor", 2),))
RESTORE = Figure("Keep: its restore (s); floor: a plain copy", (Target("floor", 3),))
NEW = Figure("Keep: a plain copy of Adam's two thirds into new memory, as a restore needs (s)")
FIRST = Figure("Keep: the first snapshot of 1 GB, into new memory (s)")
LOST = Figure(
    "Keep: time lost with a crash each minute (%); floor: own checkpoints; peer: torchft",
    (Target(plus=2),),
)
# The model, its ranks, and the seconds of one sample.
COSTS = (("tiny", RANKS, 20), ("distilgpt2", 1, 100))

_PATIENCE = 300
# torchft listens on every address, and gives its peers the host's name.
_OWN_NETWORK = (
    *("unshare", "--net", "--uts", "sh", "-c"),
    *('hostname localhost && ip link set lo up && exec "$@"', "sh"),
)


async def gigabyte(run: Run, _: None) -> None:
    flags = ["--max-restarts=1"]
    for _repeat in range(run.repeats):
        with _running(run, _local(flags, sys.executable, "kept_gigabyte.py")) as folder:
            await _printed(folder, r"restore \S+ at 4")
            seconds = {
                name: float((await _printed(folder, rf"{name} ([\d.]+)"))[0])
                for name in ("copy", "new", "first", "snapshot", "restore")
            }
        run.record(FIRST, "oarlock", seconds["first"])
        run.record(NEW, "floor", seconds["new"])
        for figure, name in ((SNAPSHOT, "snapshot"), (RESTORE, "restore")):
            run.record(figure, "floor", seconds["copy"])
            run.record(figure, "oarlock", seconds[name])


async def cost(run: Run, _: None) -> None:
    for name, ranks, period in COSTS:
        python = sys.executable if name == "tiny" else environment("huggingface") / "bin/python"
        argv = _local([f"--nodes={ranks}"], python, "kept_cost.py", name, str(period))
        with _running(run, argv) as folder:
            patience = _PATIENCE + period * (run.repeats + 1)
            shares = await _printed(folder, r"share (\S+)", run.repeats, patience)
            start = float((await _printed(folder, r"start (\S+)"))[0])
        steady = Figure(f"Keep: its share of a healthy job's time, {name} (%)", (Target(plus=1),))
        for share in shares[: run.repeats]:
            run.record(steady, "oarlock", float(share))
        run.record(Figure(f"Keep: the same in its first {period} s, {name} (%)"), "oarlock", start)


async def goodput(run: Run, _: None) -> None:
    flags = [f"--nodes={RANKS}", "--preload=torch,torch._dynamo", "--max-restarts=99"]
    await _crash(run, "oarlock", _local(flags, sys.executable, "kept_goodput.py", "keep"))
    await _crash(run, "floor", _local(flags, sys.executable, "kept_goodput.py", "checkpoint"))
    python = str(environment("torchft") / "bin/python")
    launcher, program = (str(RANK_PROGRAMS / n) for n in ("torchft_group.py", "kept_goodput.py"))
    await _crash(run, "peer", [*_OWN_NETWORK, python, launcher, python, program, "torchft"])


def lost_shares(log: str, crashes: Sequence[float]) -> list[float]:
    """For each period between crashes, the percentage that went to no step which stayed done.

    A step that stood still in a crash counts as one of the usual length, and one that not all ranks
    took part in counts for their share.
    """
    done: list[tuple[float, ...]] = []
    for row in (tuple(map(float, line.split())) for line in log.splitlines()):
        while done and done[-1][0] >= row[0]:
            done.pop()
        done.append(row)
    usual = statistics.median(took for _, _, took, _ in done)
    useful = [(at, share * (took if took < 10 * usual else usual)) for _, at, took, share in done]
    return [
        100 * (1 - sum(seconds for at, seconds in useful if begin < at <= end) / (end - begin))
        for begin, end in pairwise(crashes)
    ]


async def _crash(run: Run, contender: Contender, argv: list[str]) -> None:
    """A period ends with a crash, so that it shows what that takes back."""
    with _running(run, argv) as folder:
        await _printed(folder, r"^200 ", name="steps")
        await asyncio.sleep(15)  # The next attempt is being preloaded.
        crashes = []
        for number in range(run.repeats + 1):
            await asyncio.sleep(CRASH_INTERVAL if number else 0)
            (victim,) = await _printed(folder, r"\d+", name=f"pid-{RANKS - 1}")
            (folder / f"pid-{RANKS - 1}").unlink()  # The next crash waits for its successor.
            crashes.append(time.time())
            os.kill(int(victim), signal.SIGKILL)
        await asyncio.sleep(5)
        logged = len(await _printed(folder, "\n", name="steps"))
        await _printed(folder, "\n", logged + 1, name="steps")
    for share in lost_shares((folder / "steps").read_text(), crashes):
        run.record(LOST, contender, share)


def _local(flags: list[str], python: str | Path, program: str, *words: str) -> list[str]:
    return [OARLOCK, "run", *flags, "--", str(python), str(RANK_PROGRAMS / program), *words]


@contextmanager
def _running(run: Run, argv: list[str]) -> Iterator[Path]:
    folder = run.new_folder("keep")
    env = {"BENCH_FOLDER": str(folder), "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    with (folder / "output.log").open("w") as log:
        process = subprocess.Popen(
            argv,
            cwd=folder,
            env=os.environ | env,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        yield folder
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


async def _printed(
    folder: Path,
    pattern: str,
    count: int = 1,
    patience: float = _PATIENCE,
    name: str = "output.log",
) -> list[str]:
    path = folder / name
    async with asyncio.timeout(patience):
        while True:
            found = re.findall(pattern, path.read_text(), re.M) if path.exists() else []
            if len(found) >= count:
                return found
            await asyncio.sleep(1)
