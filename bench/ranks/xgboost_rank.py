"""An XGBoost rank that does one all-reduce, then waits to be stopped. Rank 0 runs the tracker."""

import os
import signal
import socket

import numpy as np
from report import report
from xgboost import collective
from xgboost.tracker import RabitTracker

host, port = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
rank, world = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])

if rank == 0:
    tracker = RabitTracker(world, socket.gethostbyname(host), port, sortby="task")
    tracker.start()

collective.init(
    dmlc_tracker_uri=host, dmlc_tracker_port=port, dmlc_task_id=f"{rank:06}", dmlc_retry=6
)
assert collective.allreduce(np.ones(1), collective.Op.SUM)[0] == world
report(rank)
signal.pause()
