"""python kept_cost.py tiny|distilgpt2 SECONDS: prints keeping's share of each such period.

That is the time between two steps, and the CPU time of writing in the background. Comparing two
runs could not show 1% on a machine that drifts by 30%. The first period pays for the memory.
"""

import os
import sys
import threading
import time

import torch
import torch.distributed as dist

import oarlock

name, period = sys.argv[1], float(sys.argv[2])
torch.set_num_threads(1)
dist.init_process_group("gloo")
if name == "tiny":
    layers = torch.nn.Linear(32, 128), torch.nn.ReLU(), torch.nn.Linear(128, 1)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers))
else:
    from transformers import GPT2Config, GPT2LMHeadModel

    model = GPT2LMHeadModel(GPT2Config(n_layer=6))
optimizer = torch.optim.AdamW(model.parameters(), fused=True)


def train():
    if name == "tiny":
        model(torch.rand(64, 32)).square().mean().backward()
    else:
        tokens = torch.randint(50_000, (1, 64))
        model(tokens, labels=tokens).loss.backward()
    optimizer.step()
    optimizer.zero_grad()


def timed_write(thread, run=threading.Thread.run):
    global spent
    run(thread)
    spent += time.thread_time() if thread.name == "oarlock-keep" else 0


threading.Thread.run = timed_write
spent, periods = 0.0, 0
began = ended = time.perf_counter()
for _ in oarlock.keep(model, optimizer, folder=os.environ["BENCH_FOLDER"]).steps(10**9):
    spent += time.perf_counter() - ended
    train()
    if (elapsed := time.perf_counter() - began) >= period:
        if dist.get_rank() == 0:
            print("share" if periods else "start", 100 * spent / elapsed, flush=True)
        spent, periods, began = 0.0, periods + 1, time.perf_counter()
    ended = time.perf_counter()
