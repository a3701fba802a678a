"""Prints the mean milliseconds of a step that holds the GIL for 10 ms of its own CPU time.

A fixed amount of work would drift with the machine's speed, by far more than the agent costs.
"""

import time

import torch

optimizer, steps = torch.optim.SGD(torch.nn.Linear(8, 1).parameters(), lr=0.01), 500
optimizer.step()
began = time.perf_counter()
for _ in range(steps):
    until = time.thread_time() + 0.01
    while time.thread_time() < until:
        pass
    optimizer.step()
print("ms", (time.perf_counter() - began) * 1000 / steps)
