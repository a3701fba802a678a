"""A small real training, for `showcase`. Its argument says what the last rank does at step 60."""

import json
import os
import sys
import time
import urllib.request
from collections.abc import Iterator

import torch
import torch.distributed as dist

mishap, steps = sys.argv[1], int(sys.argv[2])
dist.init_process_group("gloo")
rank, attempt = dist.get_rank(), int(os.environ["OARLOCK_ATTEMPT"])
is_unlucky = rank == dist.get_world_size() - 1 and (attempt == 0 or mishap == "fail")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)


def batches() -> Iterator[torch.Tensor]:
    for step in range(steps):
        time.sleep(0.1)
        if is_unlucky and step == 60 and mishap == "hang":
            time.sleep(1e6)
        if is_unlucky and step == 60 and mishap in ("crash", "fail"):
            raise ValueError("shard <b>17</b> is damaged")
        yield torch.randn(256, 8)


def report(**metrics: float) -> None:
    """As Hugging Face's Trainer does."""
    status = {"metrics": [{"name": name, "value": str(n)} for name, n in metrics.items()]}
    if url := os.environ.get("KUBEFLOW_TRAINER_SERVER_URL"):
        urllib.request.urlopen(url, json.dumps({"trainerStatus": status}).encode()).close()


for step, inputs in enumerate(batches(), 1):
    loss = torch.nn.functional.mse_loss(model(inputs), inputs.sum(1, keepdim=True))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 5 == 0:
        print(f"step {step} loss {loss.item():.4f}")
        if rank == 0:
            report(current_step=step, total_steps=steps, loss=loss.item())
