"""XGBoost, whose master runs the tracker; and LightGBM, which runs as an XGBoostJob."""

from oarlock.frameworks.framework import Framework
from oarlock.frameworks.pytorch import PyTorch
from oarlock.model.replica import Addresses, Env, Replica


class XGBoost(Framework):
    def env(self, replica: Replica, addresses: Addresses) -> Env:
        env = {**PyTorch(self.sizes).group_env(replica, addresses), "PYTHONUNBUFFERED": "1"}
        if workers := self.members("worker"):
            env["WORKER_PORT"] = str(addresses.port(workers[0]))
            env["WORKER_ADDRS"] = ",".join(map(addresses.host, workers))
        return env
