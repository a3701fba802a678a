"""Paddle: collective mode with workers alone, parameter-server mode with masters as servers."""

from dataclasses import dataclass
from functools import cached_property

from oarlock.model.job import Quorum
from oarlock.model.replica import Addresses, Env, OwnAddress, Replica
from .framework import Framework, Traits


@dataclass(frozen=True, kw_only=True)
class Paddle(Framework):
    job_name: str

    @property
    def succeeds_when(self) -> Quorum:
        return Quorum.all_of(self.members("worker") or self.members("master"))

    @cached_property
    def traits(self) -> Traits:
        return Traits(servers=["master"] if "worker" in self.sizes else [])

    def env(self, replica: Replica, addresses: Addresses) -> Env:
        env: dict[str, str | OwnAddress] = {
            "PYTHONUNBUFFERED": "1",
            "PADDLE_JOB_ID": self.job_name,
            "PADDLE_NNODES": str(self.total),
        }
        host = addresses.host(self.leader)
        if replica == self.leader:
            # A launcher hosts the rendezvous only when it is given its own IP.
            env["POD_IP_DUMMY"] = OwnAddress()
            host = "$(POD_IP_DUMMY)"
        env["PADDLE_MASTER"] = f"{host}:{addresses.port(self.leader)}"
        if "master" in self.sizes:
            env["PADDLE_SERVER_NUM" if replica.role == "master" else "PADDLE_TRAINER_NUM"] = "1"
        return env
