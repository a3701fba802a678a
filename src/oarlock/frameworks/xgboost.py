"""XGBoost, whose master runs the tracker; and LightGBM, which runs as an XGBoostJob."""

from dataclasses import dataclass

from oarlock.model.replica import Addresses, Env, Replica
from .framework import Framework
from .pytorch import PyTorch


class XGBoost(Framework):
    def env(self, replica: Replica, addresses: Addresses) -> Env:
        env = {**PyTorch(self.sizes).group_env(replica, addresses), "PYTHONUNBUFFERED": "1"}
        if workers := self.members("worker"):
            env["WORKER_PORT"] = str(addresses.port(workers[0]))
            env["WORKER_ADDRS"] = ",".join(map(addresses.host, workers))
        return env


@dataclass(frozen=True)
class XGBoostCollective(Framework):
    """With the variables of `xgboost.collective`. The first replica runs the tracker."""

    workers_per_replica: int = 1

    def env(self, replica: Replica, addresses: Addresses) -> Env:
        return {
            "DMLC_TRACKER_URI": addresses.host(self.leader),
            "DMLC_TRACKER_PORT": str(addresses.port(self.leader)),
            "DMLC_TASK_ID": str(replica.index),
            "DMLC_NUM_WORKER": str(self.total * self.workers_per_replica),
        }
