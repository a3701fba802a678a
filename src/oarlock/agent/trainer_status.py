"""Kubeflow Trainer's progress protocol, served on loopback.

Hugging Face's Trainer posts its step and loss to it whenever the variables are set. It blocks
while it does, so the answer comes from here and never waits on the network. `oarlock.report` posts
the same, with a count of its calls.
"""

from __future__ import annotations

import json
import math
import os
import re
import socket
import threading
from contextlib import suppress
from typing import Any, Callable

from .protocol import MAX_NAME_LENGTH, MAX_NUMBERS

URL_VARIABLE = "KUBEFLOW_TRAINER_SERVER_URL"
# In `metrics`, it sets the names that a job chose apart from ours.
NUMBER = "number:"

_MAX_BODY = 64 * 1024
_HEAD = b"HTTP/1.0 %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
_STEPS = ("current_step", "total_steps")
# What the Trainer posts beside its results.
_BOOKKEEPING = re.compile(
    r"(current_)?epoch|learning_rate|grad_norm|total_flos|train_loss|num_(input_)?tokens(_seen)?"
    r"|.*_(runtime|per_second|time)"
)


class TrainerStatus:
    def __init__(self, count_steps: Callable[[], int] = lambda: 0) -> None:
        """`count_steps` gives the steps that this attempt has made."""
        self._count_steps = count_steps
        # The latest value of each metric that we show.
        self.metrics: dict[str, float] = {}
        self._server = socket.create_server(("127.0.0.1", 0))
        threading.Thread(target=self._serve, daemon=True).start()

    def variables(self, env: dict[str, str]) -> dict[str, str]:
        """What to add to `env`. A server that the user has named stays."""
        if URL_VARIABLE in env:
            return {}
        added = {
            URL_VARIABLE: f"http://127.0.0.1:{self._server.getsockname()[1]}/status",
            # Senders insist on a token.
            "KUBEFLOW_TRAINER_SERVER_TOKEN": os.path.join(os.path.dirname(__file__), "token"),
        }
        exempt = env.get("no_proxy") or env.get("NO_PROXY") or ""
        proxied = env.get("http_proxy") or env.get("HTTP_PROXY")
        if proxied and exempt != "*" and "127.0.0.1" not in exempt:
            added["no_proxy"] = f"{exempt},127.0.0.1".lstrip(",")
        return added

    def _serve(self) -> None:
        while True:
            with suppress(OSError), self._server.accept()[0] as client:
                client.settimeout(2)
                try:
                    status, body = b"200 OK", self._take(client)
                except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                    status, body = b"422 Unprocessable Entity", b"{}"
                client.sendall(_HEAD % (status, len(body)) + body)

    def _take(self, client: socket.socket) -> bytes:
        length = 0
        with client.makefile("rb") as request:
            while line := request.readline(8192).strip():
                name, _, value = line.partition(b":")
                if name.lower() == b"content-length":
                    length = int(value)
            if not 0 < length <= _MAX_BODY:
                raise ValueError(length)
            body = request.read(length)
        post = json.loads(body)
        status = post["trainerStatus"]
        numbers = dict(filter(None, map(_number, status.get("metrics") or ())))
        if "reports" in post:
            step = numbers.pop("step", post["reports"])
            if math.isfinite(step):
                self.metrics["reported_step"] = min(max(step, 1), 2**53)
        else:
            self.metrics["done"] = status.get("progressPercentage") == 100
            # The Trainer leaves a loss that is not finite out of its mean, which is then 0.
            if numbers.get("loss") == 0 and not math.isfinite(numbers.get("grad_norm", 0)):
                numbers["loss"] = math.nan
            numbers = {k: v for k, v in numbers.items() if not _BOOKKEEPING.fullmatch(k)}
        for key, number in numbers.items():
            self._keep(key, number)
        if "current_step" in self.metrics and "began" not in self.metrics:
            # The sender waits for the answer, so the two counts are of one moment.
            self.metrics["began"] = max(self.metrics["current_step"] - self._count_steps(), 0)
        return body

    def _keep(self, name: str, number: float) -> None:
        if name == "loss" or (name in _STEPS and 0 <= number <= 2**53):
            self.metrics[name] = number
        elif name not in _STEPS and len(name) <= MAX_NAME_LENGTH:
            count = sum(key.startswith(NUMBER) for key in list(self.metrics))
            if count < MAX_NUMBERS or NUMBER + name in self.metrics:
                self.metrics[NUMBER + name] = number


def _number(metric: dict[str, Any]) -> tuple[str, float] | None:
    """The protocol's values are text, and need not be numbers."""
    try:
        return str(metric["name"]), float(metric["value"])
    except ValueError:
        return None
