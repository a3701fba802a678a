"""TensorFlow: everything is in TF_CONFIG."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from oarlock.frameworks.framework import Framework, Team
from oarlock.model.job import Gate, Quorum
from oarlock.model.replica import Addresses, Env, Replica


def endpoints(replicas: Iterable[Replica], at: Addresses) -> list[str]:
    return [f"{at.qualified_host(each)}:{at.port(each)}" for each in replicas]


def tf_config(cluster: Mapping[str, object], task: str, index: int, **more: str) -> Env:
    config = {"cluster": cluster, "task": {"type": task, "index": index}, **more}
    return {"TF_CONFIG": json.dumps(config, separators=(",", ":"))}


@dataclass(frozen=True)
class TensorFlow(Framework):
    all_workers: bool = False
    dynamic: bool = False

    def team(self) -> Team:
        chiefs, workers = self.members("chief", "master"), self.members("worker")
        others = self.members("evaluator", "ps")
        goal = chiefs or (workers if self.all_workers else workers[:1]) or others[:1]
        # A name that is looked up before it exists stays unknown for as long as DNS caches it.
        peers = self.members("ps") if self.dynamic else (*chiefs, *workers, *self.members("ps"))
        gate = Gate(peers, until_started=False)
        minimum = (Quorum.all_of((*chiefs, *others)), Quorum(frozenset(workers), bool(workers)))
        return Team(
            goal[0],
            goal,
            servers=("ps",),
            gates=dict.fromkeys(self.sizes, gate) if peers and self.total > 1 else {},
            minimum=minimum if self.dynamic else None,
            rejoins=self.dynamic or "ps" in self.sizes,
            expendable=("worker",) if self.dynamic else (),
            resizable=self.dynamic,
        )

    def env(self, replica: Replica, addresses: Addresses) -> Env:
        if self.total == 1:
            return {}
        role, index = replica
        if not self.dynamic:
            cluster = {
                each: endpoints(self.members(each), addresses) for each in sorted(self.sizes)
            }
            return tf_config(cluster, role, index, environment="cloud")
        # Workers come and go, so each is told of itself alone.
        sparse: dict[str, object] = {"worker": {}}
        for listed in self.sizes.keys() & {"ps", role} - {"worker"}:
            sparse[listed] = endpoints(self.members(listed), addresses)
        if role == "worker":
            sparse[role] = {str(index): endpoints([replica], addresses)[0]}
        return tf_config(dict(sorted(sparse.items())), role, index)
