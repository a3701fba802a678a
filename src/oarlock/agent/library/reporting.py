"""`oarlock.report`: a call only notes its numbers, and a thread posts the latest to the agent."""

from __future__ import annotations

import atexit
import json
import os
import re
import socket
import sys
import threading
from contextlib import suppress
from typing import Any, Mapping

URL_VARIABLE = "KUBEFLOW_TRAINER_SERVER_URL"
MAX_NAMES, MAX_NAME_LENGTH = 32, 64

# The variable may name a server of the user's instead.
_AGENT_URL = re.compile(r"http://127\.0\.0\.1:(\d+)/status")
_INTERVAL, _TIMEOUT = 1.0, 2.0


class _Reporter:
    def __init__(self) -> None:
        self.latest: dict[str, Any] = {}
        self.calls = 0
        self._closing = threading.Event()
        self._thread: threading.Thread | None = None

    def admit(self, name: object) -> None:
        if not isinstance(name, str) or not name.strip() or not name.isprintable():
            raise ValueError(f"oarlock.report: {name!r:.80} is no name: use printable text")
        if len(name) > MAX_NAME_LENGTH:
            raise ValueError(
                f"oarlock.report: the name {name[:20]!r}... has {len(name)} characters:"
                f" shorten it to {MAX_NAME_LENGTH}"
            )
        if len(self.latest) >= MAX_NAMES:
            raise ValueError(
                f"oarlock.report: {name!r} is one name more than the {MAX_NAMES} that a job may"
                " report: use the same names at every step"
            )

    def start(self) -> None:
        if not (url := _AGENT_URL.fullmatch(os.environ.get(URL_VARIABLE, ""))):
            return
        self._thread = threading.Thread(
            target=self._serve, args=[int(url[1])], name="oarlock-report", daemon=True
        )
        with suppress(RuntimeError):  # The interpreter is ending.
            self._thread.start()
            atexit.register(self._close)
            # A process that multiprocessing has forked ends without atexit.
            if util := sys.modules.get("multiprocessing.util"):
                util.Finalize(None, self._close, exitpriority=0)

    def _serve(self, port: int) -> None:
        """It looks by itself, since waking it would cost a step more than all the rest."""
        posted, is_last = 0, False
        while True:
            if (calls := self.calls) != posted:
                with suppress(Exception):  # Neither a lost agent nor a failed device is our error.
                    self._post(port)
                    posted = calls
            if is_last:
                return
            is_last = self._closing.wait(_INTERVAL)

    def _post(self, port: int) -> None:
        metrics = [{"name": k, "value": str(float(v))} for k, v in self.latest.copy().items()]
        body = json.dumps({"trainerStatus": {"metrics": metrics}, "reports": self.calls}).encode()
        with socket.socket() as agent:
            agent.settimeout(_TIMEOUT)
            agent.connect(("127.0.0.1", port))
            agent.sendall(
                b"POST /status HTTP/1.0\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)
            )
            agent.recv(1)

    def _close(self) -> None:
        """The last numbers are often the result."""
        if self._thread and self is _reporter:
            self._closing.set()
            self._thread.join(_TIMEOUT)


def report(numbers: Mapping[str, Any] | None = None, /, **named: Any) -> None:
    """Give the job's latest numbers, such as `report(loss=loss)` or `report({"val/f1": f1})`.

    A value is a number, or a tensor that holds one. The call never waits, and sends nothing without
    the agent. Raises ValueError for over 32 names or one of over 64 characters, and TypeError for a
    value that is no number.
    """
    reporter = _reporter
    latest = reporter.latest
    for name, value in {**numbers, **named}.items() if numbers else named.items():
        if name not in latest:
            reporter.admit(name)
        latest[name] = value if type(value) is float else _number(name, value)
    reporter.calls += 1
    if reporter.calls == 1:
        reporter.start()


def _number(name: str, value: Any) -> Any:
    try:
        if hasattr(value, "detach"):
            value = value.detach()
            # Reading it would wait for the device, so the thread reads a copy.
            if value.device.type != "cpu" and value.numel() == 1:
                return value.clone()
        if not isinstance(value, (str, bytes)):
            return float(value)
    except (TypeError, ValueError, RuntimeError, OverflowError):
        pass
    raise TypeError(f"oarlock.report: {name} must be one number, not {value!r:.60}")


def _begin_anew() -> None:
    """A thread does not survive a fork."""
    global _reporter
    _reporter = _Reporter()


_reporter = _Reporter()
os.register_at_fork(after_in_child=_begin_anew)
