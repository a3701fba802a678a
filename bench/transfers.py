"""`fetch` and `cp` beside `kubectl exec … tar`, on the same claim of a real kubelet."""

import asyncio
import json
import os
import random
import shutil
import subprocess
import time
from pathlib import Path

from bench.figures import Contender, Figure, Target
from bench.jobs import PYTORCH
from bench.operators import OARLOCK, operating
from bench.run import Run
from bench.training import Site
from testbed.environments import environment

_MIB = 2**20
# By name: how many files, and the bytes of each.
_LOADS = {"50,000 files of 4 KiB": (50_000, 4096), "5 GB": (5, 10**9)}
_TIME = (Target("floor", 1.3),)
_MEMORY = (Target(plus=150),)
_EXEC = "kubectl exec -i -c pytorch holder-master-0 --"


async def copy(run: Run, site: Site) -> None:
    """`fetch` and kubectl use the job's own pod. `cp` includes the start of its helper."""
    folder = run.new_folder("transfers")
    (volume := folder / "volume").mkdir()
    site.node.load_image(PYTORCH.image, environment(PYTORCH.framework))
    async with operating(run.operators["oarlock"], site.node, site.api, site.node.kubeconfig):
        await asyncio.to_thread(_measure, run, site, folder, volume)


def _measure(run: Run, site: Site, folder: Path, volume: Path) -> None:
    def timed(line: str) -> tuple[float, float]:
        """Its seconds, and its largest process in MiB."""
        os.sync()
        began = time.perf_counter()
        process = subprocess.Popen(line, shell=True, cwd=folder, env=site.node.env, stdout=2)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise RuntimeError(f"failed: {line}")
        return time.perf_counter() - began, usage.ru_maxrss / 1024

    site.node.kubectl("create", "-f", "-", input=_claim(volume))
    (folder / "code").mkdir()
    (folder / "code/empty").touch()
    flags = f"--name holder --code code --results transfers --image {PYTORCH.image} --no-agent"
    flags += " --cpu 1"
    timed(f"{OARLOCK} submit {flags} -- sleep 7200 && {OARLOCK} wait holder --for Running")
    timed(f"{_EXEC} sh -c 'until [ -e empty ]; do sleep 0.1; done'")
    (remote,) = volume.iterdir()
    on_claim = f"pvc/transfers:{remote.name}"
    for load, (count, size) in _LOADS.items():
        is_large = size > _MIB
        count, size = (count, run.scaled(size)) if is_large else (run.scaled(count), size)
        _fill(remote / "data", count, size)
        down = f"mkdir here && {_EXEC} tar -cf - data </dev/null | tar -xf - -C here"
        up = f"tar -cf - -C here data | {_EXEC} tar -xf -"
        turns: list[tuple[str, Contender, str]] = [
            ("fetch", "floor", down),
            ("fetch", "oarlock", f"{OARLOCK} fetch holder data --to here"),
            ("cp from a claim", "floor", down),
            ("cp from a claim", "oarlock", f"{OARLOCK} cp {on_claim}/data here/data"),
            ("cp to a claim", "floor", up),
            ("cp to a claim", "oarlock", f"{OARLOCK} cp here/data {on_claim}/data"),
        ]
        for what, contender, line in turns:
            is_upload = what == "cp to a claim"
            shutil.rmtree(remote / "data" if is_upload else folder / "here", ignore_errors=True)
            seconds, memory = timed(line)
            copied = (remote if is_upload else folder / "here").glob("data/*/*")
            if sum(path.stat().st_size for path in copied) != count * size:
                raise RuntimeError(f"files are missing after: {line}")
            run.record(Figure(f"{what}, {load} (s); floor: kubectl", _TIME), contender, seconds)
            if contender == "oarlock":
                run.record(Figure(f"{what}, {load}: peak RSS (MiB)", _MEMORY), contender, memory)
        shutil.rmtree(remote / "data")
    timed(f"{OARLOCK} delete holder")


def _fill(folder: Path, count: int, size: int) -> None:
    noise = random.Random(0).randbytes(min(size, _MIB))
    for number in range(count):
        (path := folder / str(number // 500) / f"{number}.bin").parent.mkdir(
            parents=True, exist_ok=True
        )
        with path.open("wb") as file:
            file.writelines(noise[: size - start] for start in range(0, size, _MIB))


def _claim(folder: Path) -> str:
    named = {"apiVersion": "v1", "metadata": {"name": "transfers"}}
    common = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
    room = {"storage": "20Gi"}
    volume = common | {"capacity": room, "hostPath": {"path": str(folder)}}
    claim = common | {"resources": {"requests": room}, "volumeName": "transfers"}
    items = [
        named | {"kind": "PersistentVolume", "spec": volume},
        named | {"kind": "PersistentVolumeClaim", "spec": claim},
    ]
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
