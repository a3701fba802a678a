"""TensorFlow: everything is in TF_CONFIG."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from oarlock.model.job import Gate, Quorum
from oarlock.model.replica import Addresses, Env, Replica
from .framework import Framework, Traits

TASK_TYPES = ("chief", "evaluator", "master", "ps", "worker")


@dataclass(frozen=True)
class TensorFlow(Framework):
    all_workers: bool = False
    dynamic: bool = False
    # The role that plays each of TensorFlow's task types, in the order of TF_CONFIG.
    roles: Mapping[str, str] = field(default_factory=lambda: {task: task for task in TASK_TYPES})
    environment: str | None = "cloud"

    @cached_property
    def leader(self) -> Replica:
        return self._tasks("chief", "master", "worker", "evaluator", "ps")[0]

    @property
    def succeeds_when(self) -> Quorum:
        workers = self._tasks("worker") if self.all_workers else ()
        return Quorum.all_of(self._tasks("chief", "master") or workers or [self.leader])

    @property
    def runs_when(self) -> tuple[Quorum, ...]:
        if not self.dynamic:
            return super().runs_when
        workers = self._tasks("worker")
        others = self._tasks("chief", "master", "evaluator", "ps")
        return Quorum.all_of(others), Quorum(frozenset(workers), min(len(workers), 1))

    @cached_property
    def gates(self) -> Mapping[str, Gate]:
        # A name that is looked up before it exists stays unknown for as long as DNS caches it.
        # Workers that only talk to parameter servers need not wait for each other.
        types = ("ps",) if self.traits.rejoins else ("chief", "master", "worker", "ps")
        peers = self._tasks(*types)
        gate = Gate(peers, until_started=False)
        return dict.fromkeys(self.sizes, gate) if peers and self.total > 1 else {}

    @cached_property
    def traits(self) -> Traits:
        return Traits(
            servers=[self.roles["ps"]],
            expendable=[self.roles["worker"]] if self.dynamic else [],
            independent=[self.roles["evaluator"]],
            rejoins=self.dynamic or self.roles["ps"] in self.sizes,
            resizable=self.dynamic,
        )

    def env(self, replica: Replica, addresses: Addresses) -> Env:
        if self.total == 1:
            return {}

        def endpoint(peer: Replica) -> str:
            return f"{addresses.qualified_host(peer)}:{addresses.port(peer)}"

        own = {role: task for task, role in self.roles.items()}.get(replica.role, replica.role)
        cluster: dict[str, object] = {
            task: list(map(endpoint, self.members(role)))
            for task, role in self.roles.items()
            if role in self.sizes and (not self.dynamic or task in {"ps", own} - {"worker"})
        }
        config = {"cluster": cluster, "task": {"type": own, "index": replica.index}}
        if self.dynamic:
            # Workers come and go, so each is told of itself alone.
            cluster["worker"] = {str(replica.index): endpoint(replica)} if own == "worker" else {}
        more = {"environment": self.environment} if self.environment and not self.dynamic else {}
        return {"TF_CONFIG": json.dumps(config | more, separators=(",", ":"))}

    def _tasks(self, *types: str) -> tuple[Replica, ...]:
        return self.members(*(self.roles[task] for task in types if task in self.roles))
