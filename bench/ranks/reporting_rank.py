"""Prints the share of its CPU time, in percent, that reporting took: in calls and on its thread."""

import time

import oarlock

STEPS, STEP_SECONDS = 5000, 0.001

oarlock.report(loss=1.0)
others_before = time.process_time() - time.thread_time()
in_calls = 0.0
for step in range(STEPS):
    until = time.thread_time() + STEP_SECONDS
    while time.thread_time() < until:
        pass
    # Two readings in a row give the cost of the clock itself.
    first, second = time.thread_time(), time.thread_time()
    oarlock.report(loss=1 / (step + 1), accuracy=step / STEPS)
    in_calls += time.thread_time() - second - (second - first)
on_thread = time.process_time() - time.thread_time() - others_before
print("COST", 100 * (in_calls + on_thread) / (STEPS * STEP_SECONDS))
