"""A loop with every kind of state: dropout, batch norm, a shuffle, augmentation and a scheduler.

Variables vary it. DIE_AT kills the first rank in that step, and NAN_AT spoils a weight there.
"""

import hashlib
import os
import random
import signal
import time

import numpy
import torch
import torch.distributed as dist
from torch import nn
from torch.utils import data

import oarlock


def option(name, default=0):
    return type(default)(os.environ.get(name, default))


STEPS, RANK, WORLD = option("STEPS", 24), option("RANK"), option("WORLD_SIZE", 1)
KIND, ACCUMULATE = option("KIND", "ddp"), option("ACCUMULATE", 1)


class Points(data.Dataset):
    rows = torch.randn(8 * 5 * WORLD, 16, generator=torch.Generator().manual_seed(1))

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        noise = 0.1 * random.random() * numpy.random.rand() * torch.randn(16)
        return self.rows[index] + noise, self.rows[index, :4].sin()


class Stream(data.IterableDataset):
    """Draws its order as it goes, from the stream that dropout draws from too."""

    def __iter__(self):
        for _ in range(8 * 5):
            yield Points()[int(torch.randint(len(Points.rows), ()))]


class Stateful:
    def __init__(self):
        self.taken = 0

    def __iter__(self):
        while self.taken < 5:
            self.taken += 1
            yield data.default_collate([Points()[self.taken * 3 + n] for n in range(8)])
        self.taken = 0

    def state_dict(self):
        return {"taken": self.taken}

    def load_state_dict(self, state):
        self.taken = state["taken"]


def make_loader(kind):
    if kind == "stateful":
        return Stateful()
    if kind == "stream":
        return data.DataLoader(Stream(), 8)
    if kind == "torchdata":
        from torchdata.stateful_dataloader import StatefulDataLoader

        return StatefulDataLoader(Points(), 8, shuffle=True)
    if kind == "unseeded":
        return data.DataLoader(Points(), 8, sampler=random.SystemRandom().sample(range(40), 40))
    sampler = data.DistributedSampler(Points()) if WORLD > 1 else data.RandomSampler(Points())
    return data.DataLoader(Points(), 8, sampler=sampler, num_workers=option("WORKERS"))


if WORLD > 1:
    dist.init_process_group("gloo")
torch.manual_seed(0)
width = option("WIDTH", 48)
network = nn.Sequential(
    *(nn.Linear(16, width), nn.BatchNorm1d(width), nn.ReLU(), nn.Dropout(0.2)),
    *(nn.Linear(width, width), nn.ReLU(), nn.Dropout(0.2), nn.Linear(width, 4)),
)
model = network
if KIND == "fsdp":
    from torch.distributed.fsdp import fully_shard

    mesh = dist.init_device_mesh("cpu", (WORLD,))
    fully_shard(network[4], mesh=mesh)
    fully_shard(network, mesh=mesh)
elif WORLD > 1:
    model = nn.parallel.DistributedDataParallel(network)
for seed in (torch.manual_seed, random.seed, numpy.random.seed):
    seed(100 + RANK)

rate = option("RATE", 0.01)
if KIND == "zero":
    from torch.distributed.optim import ZeroRedundancyOptimizer

    optimizers = [ZeroRedundancyOptimizer(model.parameters(), torch.optim.AdamW, lr=rate)]
else:
    optimizers = [
        torch.optim.AdamW(network[:4].parameters() if KIND == "two" else model.parameters(), rate),
        *([torch.optim.SGD(network[4:].parameters(), rate, 0.9)] if KIND == "two" else []),
    ]
scheduler = torch.optim.lr_scheduler.LambdaLR(optimizers[0], lambda n: numpy.cos(n / 400))
# Its scale grows until the gradients overflow, and then steps are skipped.
scaler = torch.amp.GradScaler("cpu", 2.0**120, 16.0, 0.01, 2, enabled=bool(option("SCALER")))
seen = {"losses": 0.0}

kept = oarlock.keep(
    *(model, *optimizers, scheduler, scaler, seen),
    loader=make_loader(option("LOADER", "")),
    folder=os.environ.get("FOLDER"),
    version=os.environ.get("VERSION"),
)
for step, (inputs, targets) in kept.steps(STEPS, start=option("START")):
    if RANK == 0:
        print("step", step)
        if step == option("DIE_AT", -1):
            os.kill(os.getpid(), signal.SIGKILL)
    is_last = (step + 1) % ACCUMULATE == 0
    if step % ACCUMULATE == 0:
        model.zero_grad()
    if KIND == "fsdp":
        model.set_requires_gradient_sync(is_last)
    elif WORLD > 1:
        model.require_backward_grad_sync = is_last
    loss = (model(inputs) - targets).square().mean()
    scaler.scale(loss).backward()
    seen["losses"] += loss.item()
    if is_last:
        for optimizer in optimizers:
            scaler.step(optimizer)
        scaler.update()
        scheduler.step()
    if step == option("NAN_AT", -1):
        network[0].weight.data[0, 0] = float("nan")
    time.sleep(option("PAUSE", 0.0))

digest = hashlib.sha256(repr(seen).encode())
for value in model.state_dict().values():
    digest.update(
        (value.full_tensor() if hasattr(value, "full_tensor") else value).numpy().tobytes()
    )
os.write(1, f"rank {RANK} weights {digest.hexdigest()[:16]}\n".encode())
if WORLD > 1:
    dist.barrier()
