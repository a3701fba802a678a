"""An imitation of one pod's agent. Its link to the operator is real, and its command is not."""

import asyncio
import json
import random
import ssl
import time
from contextlib import suppress

from soak.checker import Checker
from soak.client import Json

AUDIENCE = "oarlock"
# Of every pod.
ADDRESS = "10.244.0.7"
_REDIAL_SECONDS = 0.2
# The longest that a command takes to end when it is told to.
_STOP_SECONDS = 0.6


def settings_of(pod: Json) -> Json:
    """Empty if the pod has no agent."""
    env = {each["name"]: each for each in pod["spec"]["containers"][0].get("env", ())}
    return json.loads(env["OARLOCK_AGENT"]["value"]) if "OARLOCK_AGENT" in env else {}


class Agent:
    def __init__(self, pod: Json, checker: Checker, chance: random.Random) -> None:
        self._name, self._uid = pod["metadata"]["name"], pod["metadata"]["uid"]
        self._settings = settings_of(pod)
        self._checker, self._random = checker, chance
        self.attempt: int = self._settings["attempt"]
        self.phase = "waiting"
        self._since = time.monotonic()
        # The command's exit code, and when it came.
        self._exit: tuple[int, float] | None = None
        # The attempt that follows, while the command is being stopped.
        self.next_attempt: int | None = None
        self._link: asyncio.StreamWriter | None = None
        self._cut_until = 0.0
        self._tasks = asyncio.TaskGroup()
        self._told_to_leave = asyncio.Event()

    async def run(self, certificate: str, token: str) -> int:
        """Returns the container's exit code, if the operator tells the agent to leave."""
        async with self._tasks:
            chores = self._beat(), self._dial(ssl.create_default_context(cadata=certificate), token)
            running = [self._tasks.create_task(chore) for chore in chores]
            await self._told_to_leave.wait()
            for task in running:
                task.cancel()
        return self._exit[0] if self._exit else 143

    def see_gate(self, peers: str | None) -> None:
        """A pod's first attempt needs no order, once its gate is open."""
        if peers != "" and (self.attempt, self.phase) == (self._settings["attempt"], "waiting"):
            self._start()

    def crash(self, code: int) -> None:
        self._checker.see_exit(self._name, crashed=True)
        self.phase, self._exit = "failed", (code, time.monotonic())
        self._report()

    def cut_link(self, seconds: float) -> bool:
        if not self._link:
            return False
        self._cut_until = time.monotonic() + seconds
        self._link.transport.abort()
        return True

    def leave(self) -> None:
        """As after SIGTERM. The command runs on until the kubelet ends the container."""
        self.phase = "leaving"
        self._report()

    def die(self) -> None:
        self._checker.see_exit(self._name)
        self.cut_link(float("inf"))
        self.phase, self._link = "leaving", None

    def _start(self) -> None:
        self._checker.see_start(self._name)
        self.phase = "running"
        self._report()

    def _obey(self, order: Json) -> None:
        verb, attempt = order["do"], order.get("attempt", -1)
        if self.phase == "leaving":
            return
        if verb == "start" and (attempt, self.phase) == (self.attempt, "waiting"):
            if self.next_attempt is None:
                self._start()
        elif verb == "leave" and attempt >= self.attempt:
            self.leave()
            self._told_to_leave.set()
        elif verb == "restart" and attempt > self.attempt:
            if self.next_attempt is None:
                self._tasks.create_task(self._stop_command())
            self.next_attempt = max(attempt, self.next_attempt or 0)

    async def _stop_command(self) -> None:
        if self.phase == "running":
            await asyncio.sleep(self._random.uniform(0, _STOP_SECONDS))
        if self.phase == "leaving":
            return
        assert self.next_attempt
        self.attempt, self.next_attempt = self.next_attempt, None
        self.phase, self._since, self._exit = "waiting", time.monotonic(), None
        self._checker.see_restart(self._name, self.attempt)
        self._report()

    async def _dial(self, context: ssl.SSLContext, token: str) -> None:
        host, _, port = self._settings["operator"].rpartition(":")
        while True:
            with suppress(OSError):
                orders, link = await asyncio.open_connection(
                    host, int(port), ssl=context, server_hostname=AUDIENCE
                )
                try:
                    self._link = link
                    self._send({"version": 1, "token": token})
                    self._report()
                    async for line in orders:
                        if line.strip() and (order := json.loads(line))["uid"] == self._uid:
                            self._obey(order)
                finally:
                    self._link = None
                    link.transport.abort()
            await asyncio.sleep(max(self._cut_until - time.monotonic(), _REDIAL_SECONDS))

    async def _beat(self) -> None:
        while True:
            await asyncio.sleep(1)
            self._report()

    def _report(self) -> None:
        now = time.monotonic()
        age = now - self._since
        said: Json = {"attempt": self.attempt, "phase": self.phase, "age": age}
        said["address"] = ADDRESS
        if self.phase != "waiting":
            said |= {"quiet": 0.1, "still": 0.1, "gap": 0.1}
            said["steps"] = {"count": 1 + int(age * 10), "first": age, "last": 0, "rate": 10}
        if self._exit:
            said["exit"] = {"code": self._exit[0], "age": now - self._exit[1], "reason": "Error"}
        self._send(said)

    def _send(self, message: Json) -> None:
        if self._link and not self._link.is_closing():
            self._link.write(json.dumps(message).encode() + b"\n")
