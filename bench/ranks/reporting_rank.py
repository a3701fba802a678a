"""Prints what reporting adds to a step, in percent: the call, and the thread that posts."""

import statistics
import time

import oarlock

STEPS, STEP_SECONDS = 5000, 0.001

oarlock.report(loss=1.0)
others_before = time.process_time() - time.thread_time()
calls = []
for step in range(STEPS):
    until = time.perf_counter() + STEP_SECONDS
    while (began := time.perf_counter()) < until:
        pass
    oarlock.report(loss=1 / (step + 1), accuracy=step / STEPS)
    calls.append(time.perf_counter() - began)
on_thread = time.process_time() - time.thread_time() - others_before
# The median leaves out the calls during which the machine ran something else.
print("COST", 100 * (statistics.median(calls) + on_thread / STEPS) / STEP_SECONDS)
