"""A rank of DistributedDataParallel, with steps of about 10 ms and a checkpoint every 2 s."""

import os
import threading
import time
from pathlib import Path

from report import report

if left_over := os.environ.get("BENCH_LEFT_OVER"):
    Path(left_over).mkdir()

stepped = threading.Event()


def show_life():
    """So that a short hang timeout does not end the imports."""
    while not stepped.wait(1):
        print("starting", flush=True)


threading.Thread(target=show_life, daemon=True).start()

import torch  # noqa: E402

torch.distributed.init_process_group("gloo")
rank = torch.distributed.get_rank()
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
checkpoint = Path(os.environ["BENCH_REPORT"]).with_name("checkpoint")
step, saved_at = int(checkpoint.read_text().split()[0]) if checkpoint.exists() else 0, time.time()

while True:
    time.sleep(0.01)
    optimizer.zero_grad()
    model(torch.ones(4, 8)).sum().backward()
    optimizer.step()
    step += 1
    if not stepped.is_set():
        stepped.set()
        report(rank)
    if rank == 0 and time.time() > saved_at + 2:
        saved_at = time.time()
        checkpoint.with_suffix(".new").write_text(f"{step} {saved_at}")
        checkpoint.with_suffix(".new").replace(checkpoint)
