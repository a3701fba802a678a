"""python kept_goodput.py keep|checkpoint|torchft: a rank with steps of 20 ms.

The first rank logs each step: its number, when it ended, what it took, and the share of the ranks
that took part. `checkpoint` saves one each five minutes.
"""

import itertools
import os
import sys
import time
from datetime import timedelta
from pathlib import Path

import torch

way, rank, folder = sys.argv[1], int(os.environ["RANK"]), Path(os.environ["BENCH_FOLDER"])
torch.set_num_threads(1)
network = torch.nn.Sequential(torch.nn.Linear(32, 128), torch.nn.ReLU(), torch.nn.Linear(128, 1))
optimizer = adam = torch.optim.AdamW(network.parameters())


def state():
    return {"model": network.state_dict(), "optimizer": adam.state_dict()}


def load(saved):
    network.load_state_dict(saved["model"])
    adam.load_state_dict(saved["optimizer"])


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


def average_gradients():
    """torchft 0.2.0's own wrapper fails an assertion on the survivors when a peer dies."""
    gradients = [each.grad for each in network.parameters()]
    flat = torch.nn.utils.parameters_to_vector(gradients)
    manager.allreduce(flat).wait()
    torch.nn.utils.vector_to_parameters(flat, gradients)


if way == "torchft":
    import torchft

    store = torch.distributed.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
    manager = torchft.Manager(
        torchft.ProcessGroupGloo(timeout=timedelta(seconds=5)),
        load,
        state,
        min_replica_size=1,
        rank=0,
        world_size=1,
        store_addr="127.0.0.1",
        store_port=store.port,
        replica_id=f"rank-{rank}",
    )
    model = network
    optimizer, steps = torchft.Optimizer(manager, adam), iter(manager.current_step, None)
else:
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
        if way == "torchft":
            average_gradients()
        optimizer.step()
        if rank == 0:
            share = manager.num_participants() / 3 if way == "torchft" else 1
            print(step, time.time(), time.time() - began, share, file=log)
