"""Prints the seconds of a plain copy of 1 GB, of its snapshot and, after a kill, of its restore.

A third is weights and the rest is Adam's state, which a restore must put into new memory.
"""

import os
import signal
import time

import torch

import oarlock
from oarlock.agent.library.keeping import keeper

# A snapshot after each step, and no write beside it.
keeper.MEETING_SHARE = keeper.SNAPSHOT_SHARE = keeper.MIN_BETWEEN_WRITES = 1e9
torch.set_num_threads(1)
model = torch.nn.ParameterList(torch.rand(2**22) for _ in range(20))
optimizer = torch.optim.Adam(model.parameters(), fused=True)
kept = oarlock.keep(model, optimizer)


def tensors_of(optimizer):
    return [each for state in optimizer.state.values() for each in state.values()]


began = time.perf_counter()
for step in kept.steps(10):
    between = time.perf_counter() - began
    if os.environ["OARLOCK_ATTEMPT"] != "0":
        began = time.perf_counter()
        copies = [each.clone() for each in tensors_of(optimizer)]
        print("new", time.perf_counter() - began, "restore", between, "at", step)
        break
    if step == 0:
        sum(each.sum() for each in model).backward()
        optimizer.step()
        optimizer.zero_grad()
        tensors = [each.detach() for each in (*model, *tensors_of(optimizer))]
        copies = [each.clone() for each in tensors]
    began = time.perf_counter()
    for copy, tensor in zip(copies, tensors, strict=True):
        copy.copy_(tensor)
    # The first two snapshots get their memory.
    if step == 1:
        print("first", between)
    if step == 4:
        print("copy", time.perf_counter() - began, "snapshot", between, flush=True)
        os.kill(os.getpid(), signal.SIGKILL)
    began = time.perf_counter()
