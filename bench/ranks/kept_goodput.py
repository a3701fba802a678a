"""python kept_goodput.py keep|checkpoint: a rank with steps of 20 ms.

The first rank logs each step: its number, when it ended and what it took. `checkpoint` saves one
each five minutes.
"""

import itertools
import os
import sys
import time
from pathlib import Path

import torch

way, rank, folder = sys.argv[1], int(os.environ["RANK"]), Path(os.environ["BENCH_FOLDER"])
torch.set_num_threads(1)
network = torch.nn.Sequential(torch.nn.Linear(32, 128), torch.nn.ReLU(), torch.nn.Linear(128, 1))
optimizer = torch.optim.AdamW(network.parameters())


def state():
    return {"model": network.state_dict(), "optimizer": optimizer.state_dict()}


def load(saved):
    network.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])


def with_checkpoints(path=folder / "checkpoint.pt"):
    first, saved_at = 0, time.time()
    if path.exists():
        load(saved := torch.load(path))
        first = saved["step"]
    for step in itertools.count(first):
        if rank == 0 and time.time() > saved_at + 300:
            torch.save({**state(), "step": step}, path.with_suffix(".new"))
            path.with_suffix(".new").replace(path)
            saved_at = time.time()
        yield step


torch.distributed.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(network)
if way == "keep":
    import oarlock

    steps = oarlock.keep(model, optimizer, folder=folder / "kept").steps(10**9)
else:
    steps = with_checkpoints()

(folder / f"pid-{rank}").write_text(str(os.getpid()))
with (folder / "steps").open("a", buffering=1) as log:
    for step in steps:
        began = time.time()
        optimizer.zero_grad()
        time.sleep(0.02)
        model(torch.rand(64, 32)).square().mean().backward()
        optimizer.step()
        if rank == 0:
            print(step, time.time(), time.time() - began, file=log)
