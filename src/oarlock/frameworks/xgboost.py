"""XGBoost, whose master runs the tracker; and LightGBM, which runs as an XGBoostJob."""

from dataclasses import dataclass

from oarlock.frameworks.framework import Framework
from oarlock.frameworks.pytorch import process_group_env
from oarlock.model.replica import Addresses, Env, Replica


@dataclass(frozen=True)
class XGBoost(Framework):
    def env(self, replica: Replica, addresses: Addresses) -> Env:
        rank = 0 if replica == self.leader else replica.index + 1
        env = {
            **process_group_env(self.leader, rank, self.total, addresses),
            "PYTHONUNBUFFERED": "1",
        }
        if workers := self.members("worker"):
            env["WORKER_PORT"] = str(addresses.port(workers[0]))
            env["WORKER_ADDRS"] = ",".join(map(addresses.host, workers))
        return env
