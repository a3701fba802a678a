"""Tell the benchmark, by the rank's own clock, that its first all-reduce is done."""

import os
import time
from pathlib import Path


def report(rank):
    with Path(os.environ["BENCH_REPORT"]).open("a") as file:
        file.write(f"{rank} {time.time()}\n")
