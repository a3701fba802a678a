"""A PyTorch loop with no checkpoint code, which a crash does not set back.

    oarlock run --nodes 3 -- python examples/keep.py
    oarlock run --nodes 3 --max-restarts 1 -- python examples/keep.py --crash-at 130

Both end with the same weights. On a cluster, the image needs only PyTorch:

    oarlock submit --code examples --nodes 3 --image IMAGE --max-restarts 3 -- python keep.py
"""

import argparse
import hashlib
import os
import signal
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

import oarlock

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=200)
parser.add_argument("--crash-at", type=int, help="the step in which the last rank is killed, once")
args = parser.parse_args()

dist.init_process_group("gloo")
rank, last_rank = dist.get_rank(), dist.get_world_size() - 1
torch.set_num_threads(1)
torch.manual_seed(0)
inputs = torch.randn(3000, 16)
points = TensorDataset(inputs, inputs @ torch.randn(16, 1) / 4)
loader = DataLoader(points, batch_size=32, sampler=DistributedSampler(points))
layers = nn.Linear(16, 64), nn.BatchNorm1d(64), nn.ReLU(), nn.Dropout(0.1), nn.Linear(64, 1)
model = nn.parallel.DistributedDataParallel(nn.Sequential(*layers))
optimizer = torch.optim.AdamW(model.parameters(), lr=0.003)
scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, args.steps)
torch.manual_seed(rank)

for step, (x, y) in oarlock.keep(model, optimizer, scheduler, loader=loader).steps(args.steps):
    loss = nn.functional.mse_loss(model(x + 0.01 * torch.randn_like(x)), y)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    scheduler.step()

    if rank == 0 and step % 20 == 0:
        print(f"step {step} loss {loss.item():.4f}")
    if (rank, step) == (last_rank, args.crash_at) and os.environ.get("OARLOCK_ATTEMPT") == "0":
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(0.02)  # The model is tiny; a pause leaves time to watch it.

if rank == 0:
    weights = nn.utils.parameters_to_vector(model.parameters()).tolist()
    print(f"weights {hashlib.sha256(repr(weights).encode()).hexdigest()[:12]}", flush=True)
dist.barrier()
# Under DDP, Gloo's threads outlive the group, and now and then abort an exiting interpreter.
os._exit(0)
