"""usage: one_rank_goes_wrong.py MISTAKE RANK SECONDS. That rank makes the mistake at step 3."""

import ctypes
import os
import signal
import sys
import time
from datetime import timedelta

import torch
import torch.distributed as dist

mistake, culprit, seconds = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])


def load_batch():
    match mistake:
        case "raise":
            return {"input_ids": 1}["labels"]
        case "block":
            time.sleep(1e6)
        case "stop":
            os.kill(os.getpid(), signal.SIGSTOP)
        case "segv":
            ctypes.string_at(0)
        case "cudaoom":
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")
        case "oom":
            return [torch.ones(50_000_000) for _ in range(12)]
        case "pdb":
            breakpoint()
        case "exit0":
            sys.exit(0)
    return None


# The ranks may start far apart. Only the steps have the short timeout.
dist.init_process_group("gloo")
group = dist.new_group(timeout=timedelta(seconds=seconds))
for step in range(6):
    goes_wrong = step == 3 and dist.get_rank() == culprit
    if goes_wrong:
        load_batch()
    if goes_wrong and mistake == "skip":
        dist.barrier(group)
    else:
        dist.all_reduce(torch.ones(1), group=group)
dist.destroy_process_group()
