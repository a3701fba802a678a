"""Prints the mean milliseconds of a step that holds the GIL for a loop of the given length."""

import sys
import time

import torch

optimizer = torch.optim.SGD(torch.nn.Linear(8, 1).parameters(), lr=0.01)
loop, steps = range(int(sys.argv[1])), 300
began = time.perf_counter()
for _ in range(steps):
    for _ in loop:
        pass
    optimizer.step()
print("ms", (time.perf_counter() - began) * 1000 / steps)
