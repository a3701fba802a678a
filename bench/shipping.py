"""What `--code` adds to a job's start, from the launch of `oarlock submit`."""

import asyncio
import json
import os
import random
import time

from bench.figures import Contender, Figure, Target
from bench.jobs import PYTORCH, RANK_PROGRAMS, RANKS, with_env
from bench.operators import OARLOCK, operating, remove_job
from bench.run import Run
from bench.training import PATIENCE, Site
from oarlock.kube.resources import Json
from testbed.environments import environment

START = Figure(
    "submit --code, 5 MiB, to first all-reduce (s); floor: no --code", (Target("floor", 1.2),)
)

_FILES, _FILE_BYTES = 320, 16 * 1024


async def start(run: Run, site: Site) -> None:
    node = site.node
    node.load_image(PYTORCH.image, environment(PYTORCH.framework))
    async with operating(run.operators["oarlock"], node, site.api, node.kubeconfig):
        await _start(run, site, "warm-up", ships=True)
        for repeat in range(run.repeats):
            contenders: tuple[Contender, ...] = ("floor", "oarlock")
            for contender in contenders:
                seconds = await _start(run, site, f"{contender}-{repeat}", contender == "oarlock")
                run.record(START, contender, seconds)


async def _start(run: Run, site: Site, name: str, ships: bool) -> float:
    folder, noise = run.new_folder(name), random.Random(name)
    (code := folder / "code").mkdir()
    # The worst case: it does not compress, and the cluster has not seen it before.
    for number in range(_FILES):
        (code / f"{number}.bin").write_bytes(noise.randbytes(_FILE_BYTES))
    (report := folder / "report").touch()
    (folder / "job.json").write_text(json.dumps(_job(f"ship-{name}", str(folder))))
    began = time.time()
    command = await asyncio.create_subprocess_exec(
        *(OARLOCK, "submit", "job.json", *(["--code=code"] if ships else ())),
        cwd=folder,
        env=os.environ | {"KUBECONFIG": str(site.node.kubeconfig)},
        stdout=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.PIPE,
    )
    _, errors = await command.communicate()
    if command.returncode:
        raise RuntimeError(errors.decode())
    try:
        async with asyncio.timeout(PATIENCE):
            while len(lines := report.read_text().splitlines()) < RANKS:  # noqa: ASYNC110
                await asyncio.sleep(0.2)
    finally:
        await remove_job(site.api, PYTORCH.resource, f"ship-{name}")
    return max(float(line.split()[1]) for line in lines) - began


def _job(name: str, folder: str) -> Json:
    template = PYTORCH.template(name, ["python", str(RANK_PROGRAMS / "pytorch_rank.py"), "train"])
    template["spec"]["volumes"] = [{"name": "report", "hostPath": {"path": folder}}]
    template["spec"]["containers"][0]["volumeMounts"] = [{"name": "report", "mountPath": folder}]
    env = {"BENCH_REPORT": f"{folder}/report", "OMP_NUM_THREADS": "1"}
    return PYTORCH.job(with_env(template, env), RANKS)
