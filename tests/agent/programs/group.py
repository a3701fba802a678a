"""What the programs of hangs and of pauses share: ranks that train, on gloo or as under NCCL."""

import os
import sys
import time

import like_nccl
import torch
import torch.distributed as dist


class Sgd(torch.optim.Optimizer):
    """PyTorch's own import its compiler, which would take most of a test's time."""

    def add_param_group(self, group):
        self.param_groups.append(group)

    def step(self):
        pass


def fork_ranks(per_pod):
    """Returns the rank and the world's size. The ranks of a pod share one import of PyTorch."""
    torch.set_num_threads(1)
    if "OMPI_COMM_WORLD_RANK" in os.environ:
        return int(os.environ["OMPI_COMM_WORLD_RANK"]), int(os.environ["OMPI_COMM_WORLD_SIZE"])
    first, size = int(os.environ["RANK"]) * per_pod, int(os.environ["WORLD_SIZE"]) * per_pod
    if per_pod == 1:
        return first, size
    for rank in range(first, first + per_pod):
        if os.fork() == 0:
            return rank, size
    codes = (os.wait()[1] for _ in range(per_pod))
    sys.exit(1 if any(codes) else 0)


def join(backend, rank, size):
    address, port = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
    if backend == "gloo":
        dist.init_process_group("gloo", f"tcp://{address}:{port}", rank=rank, world_size=size)
        return
    store = dist.TCPStore(address, port, size, is_master=rank == 0)
    like_nccl.start(dist.TCPStore(address, port))
    dist.init_process_group(like_nccl.NAME, store=store, rank=rank, world_size=size)


def step(groups=(None,), holding_gil=False):
    time.sleep(0.02)
    for group in groups:
        dist.all_reduce(torch.ones(1), group=group)
    optimizer.step()
    like_nccl.synchronize(holding_gil)


weight = torch.nn.Parameter(torch.zeros(1))
optimizer = Sgd([weight], {})
