"""Records how real NCCL ranks wait and fail, to hold the tests' imitation against.

    python testbed/record_gpu.py FOLDER

It needs two GPUs, and a PyTorch and an Oarlock in this Python. For each case the folder gets the
run with its logs, `oarlock stacks`, `oarlock why`, and each rank's flight recorder.
"""

import os
import subprocess
import sys
import threading
import time
from datetime import timedelta
from importlib import import_module
from pathlib import Path
from typing import Any

# What rank 1 does at its tenth step, while rank 0 waits in `.item()`.
CASES = ("sleep", "barrier", "raise", "leave")
TIMEOUT = 40


def record(folder: Path, case: str) -> None:
    folder.mkdir(parents=True)
    oarlock, run = [sys.executable, "-m", "oarlock"], str(folder / "run")
    flags = ["--run-dir", run, "--nodes", "2", "--annotation", "oarlock/stall-after=10s"]
    command = [sys.executable, __file__, str(folder), case]
    with subprocess.Popen([*oarlock, "run", *flags, "--", *command]) as job:
        while job.poll() is None and not (folder / "recorder-0.json").exists():
            time.sleep(1)
        with (folder / "stacks.txt").open("w") as file:
            subprocess.run([*oarlock, "stacks", run], stdout=file)
    with (folder / "why.txt").open("w") as file:
        subprocess.run([*oarlock, "why", run], stdout=file)


def train(folder: Path, case: str) -> None:
    torch: Any = import_module("torch")
    dist, rank = torch.distributed, int(os.environ["RANK"])
    torch.cuda.set_device(rank % torch.cuda.device_count())
    dist.init_process_group("nccl", timeout=timedelta(seconds=TIMEOUT))
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1).cuda())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

    def dump() -> None:
        recorded = torch._C._distributed_c10d._dump_nccl_trace_json(True, True)
        (folder / f"recorder-{rank}.json").write_bytes(recorded)

    for step in range(20):
        if step == 10:
            threading.Timer(TIMEOUT / 2, dump).start()
        if (step, rank) == (10, 1):
            go_wrong(case, dist)
        loss = model(torch.ones(4, 8, device="cuda")).sum()
        loss.backward()
        optimizer.step()
        print(step, loss.item(), flush=True)


def go_wrong(case: str, dist: Any) -> None:
    if case == "sleep":
        time.sleep(3600)
    elif case == "barrier":
        dist.barrier()
    elif case == "raise":
        raise ValueError("bad batch")
    else:
        os._exit(0)


if __name__ == "__main__":
    if len(sys.argv) == 3:
        train(Path(sys.argv[1]), sys.argv[2])
    elif len(sys.argv) == 2:
        for each in CASES:
            record(Path(sys.argv[1], each).absolute(), each)
    else:
        sys.exit(__doc__)
