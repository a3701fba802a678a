"""python torchft_group.py COMMAND...: torchft's lighthouse, and three ranks that start again."""

import os
import subprocess
import sys

from torchft.coordination import LighthouseServer

# By default, the others would wait for 5 s for one that has died.
lighthouse = LighthouseServer("127.0.0.1:0", 1, join_timeout_ms=100, heartbeat_timeout_ms=500)


def start(rank):
    env = {"RANK": str(rank), "TORCHFT_LIGHTHOUSE": lighthouse.address()}
    return subprocess.Popen(sys.argv[1:], env=os.environ | env)


ranks = {process.pid: (rank, process) for rank in range(3) for process in [start(rank)]}
while True:
    rank, _ = ranks.pop(os.wait()[0])
    process = start(rank)
    ranks[process.pid] = rank, process
