"""A PyTorch rank. After its first all-reduce it does as its argument says.

exit:  ends.
train: goes on, and crashes when a peer is lost, as gloo makes it.
hang:  goes on, and when a peer is lost it blocks and ignores SIGTERM, as under NCCL.
"""

import signal
import sys
import time

import torch
import torch.distributed as dist
from report import report


def step():
    ones = torch.ones(1)
    dist.all_reduce(ones)
    assert ones.item() == dist.get_world_size()


mode = sys.argv[1]
dist.init_process_group("gloo")
step()
report(dist.get_rank())

if mode == "hang":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
try:
    while mode != "exit":
        time.sleep(0.1)
        step()
except RuntimeError:
    if mode == "hang":
        signal.pause()
    raise
dist.destroy_process_group()
