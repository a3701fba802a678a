"""The socket by which a local run talks to the agent of one container."""

import asyncio
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import orjson

from oarlock import agent
from oarlock.agent import protocol
from oarlock.model.agent import BadReport, Report, read_report
from oarlock.model.job import Json
from oarlock.model.replica import Replica

PYTHON = sys.executable

_START = str(Path(agent.__file__).with_name("start.py"))


class AgentLink:
    """The agent inherits `theirs`. `argv` and `env` put it in front of a command."""

    def __init__(self, replica: Replica, settings: Json, hear: Callable[[Report], None]) -> None:
        self._replica, self._hear = replica, hear
        self._buffer = b""
        self._ours, self.theirs = socket.socketpair()
        self._ours.setblocking(False)
        config = orjson.dumps(settings | {"fd": self.theirs.fileno()}).decode()
        self.argv = [PYTHON, "-I", "-S", _START]
        self.env = {protocol.CONFIG_VARIABLE: config}
        asyncio.get_running_loop().add_reader(self._ours, self._read)

    def send(self, order: protocol.Order) -> None:
        # An agent that does not read goes silent, and the lifecycle then deletes its pod.
        with suppress(OSError):
            self._ours.send(orjson.dumps(order) + b"\n")

    def close(self) -> None:
        """Takes in the agent's last report."""
        while self._read():
            pass
        asyncio.get_running_loop().remove_reader(self._ours)
        self._ours.close()
        self.theirs.close()

    def _read(self) -> bool:
        try:
            data = self._ours.recv(protocol.MAX_REPORT_BYTES)
        except OSError:
            return False
        *lines, self._buffer = (self._buffer + data).split(b"\n")
        for line in lines:
            with suppress(BadReport):
                self._hear(read_report(line, self._replica, time.time()))
        return bool(data)
