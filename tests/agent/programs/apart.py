"""apart.py HOW SECONDS: makes steps for so long, and meets its peers as HOW says."""

import os
import socket
import sys
import time

import torch
import torch.distributed as dist

how, seconds = sys.argv[1], float(sys.argv[2])
rank, master = int(os.environ["RANK"]), os.environ["MASTER_ADDR"]
weight = torch.ones(1, requires_grad=True)
optimizer = torch.optim.SGD([weight], lr=0.1)


def train(seconds):
    began = time.monotonic()
    while time.monotonic() - began < seconds:
        weight.sum().backward()
        optimizer.step()
        time.sleep(0.05)


if how == "late":  # It warms up, and then prepares its data for a long time.
    train(1)
    time.sleep(seconds)
    seconds = 1
if how in ("group", "late"):
    dist.init_process_group("gloo")
    dist.barrier()
elif how == "file":  # Neither MASTER_PORT nor, for more than a moment, any other.
    dist.init_process_group("gloo", init_method=f"file://{sys.argv[3]}", rank=rank, world_size=2)
    dist.barrier()
    dist.destroy_process_group()
elif how == "rpc":
    dist.rpc.init_rpc(f"node{rank}", rank=rank, world_size=2)
elif how == "socket" and rank == 0:
    peer = socket.create_server((master, int(sys.argv[3]))).accept()
elif how == "socket":
    while (peer := socket.socket()).connect_ex((master, int(sys.argv[3]))):
        time.sleep(0.1)
elif how == "own-group":
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
train(seconds)
if how == "rpc":
    dist.rpc.shutdown()
