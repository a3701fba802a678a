"""Paddle: collective mode with workers alone, parameter-server mode with masters as servers."""

from dataclasses import dataclass

from oarlock.frameworks.framework import Framework, Team
from oarlock.model.replica import Addresses, Env, OwnAddress, Replica


@dataclass(frozen=True, kw_only=True)
class Paddle(Framework):
    job_name: str

    @property
    def leader(self) -> Replica:
        return self.members("master", "worker")[0]

    def team(self) -> Team:
        workers = self.members("worker")
        return Team(
            self.leader,
            goal=workers or self.members("master"),
            servers=("master",) if workers else (),
            gates=self.behind(self.leader),
        )

    def env(self, replica: Replica, addresses: Addresses) -> Env:
        env: dict[str, str | OwnAddress] = {
            "PYTHONUNBUFFERED": "1",
            "PADDLE_JOB_ID": self.job_name,
            "PADDLE_NNODES": str(self.total),
        }
        host = addresses.host(self.leader)
        if replica == self.leader:
            # A launcher hosts the rendezvous only when it is given its own IP.
            env["POD_IP_DUMMY"], host = OwnAddress(), "$(POD_IP_DUMMY)"
        env["PADDLE_MASTER"] = f"{host}:{addresses.port(self.leader)}"
        if "master" in self.sizes:
            env["PADDLE_SERVER_NUM" if replica.role == "master" else "PADDLE_TRAINER_NUM"] = "1"
        return env
