"""The agent's connection: an inherited socket in a local run, and TLS to the operator."""

from __future__ import annotations

import json
import os
import socket
import threading
import time
from typing import Any, Callable

from . import protocol
from .processes import read

# The operator sends something more often than this, unless it is frozen or cut off.
SILENCE = 12.0

_TIMEOUT = 5.0
# A Service sends every other call to the standby, which refuses it. So try again soon at first.
_PAUSES = (0.02,) * 8 + (0.1, 0.2, 0.5)


class Link:
    """Dials on a thread of its own, and calls `wake` when it has a connection."""

    def __init__(self, config: dict[str, Any], wake: Callable[[], None]) -> None:
        self._config, self._wake = config, wake
        self._buffer = b""
        self.socket: socket.socket | None = None
        # When the runtime last showed that it listens.
        self.heard_at: float | None = None
        self._active_at = 0.0
        if "fd" in config:
            self.socket, self.heard_at = socket.socket(fileno=config["fd"]), time.monotonic()
            self.socket.set_inheritable(False)
        else:
            import ssl  # ssl is a quarter of the agent's memory, and a local run has no use for it.

            self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            self._context.load_verify_locations(config["ca"])
            self._redial(0)

    def send(self, message: protocol.ReportMessage) -> None:
        if not self.socket:
            return
        remote = "fd" not in self._config
        try:
            if remote and time.monotonic() - self._active_at > SILENCE:
                raise TimeoutError
            self.socket.settimeout(_TIMEOUT if remote else None)
            self.socket.sendall(json.dumps(message, separators=(",", ":")).encode() + b"\n")
        except OSError:
            self._drop()

    def await_listener(self) -> None:
        """A short command can end before the runtime has taken our call."""
        deadline = time.monotonic() + _TIMEOUT
        while not (self.socket and self.heard_at) and time.monotonic() < deadline:
            if self.socket:
                self.receive("")
            else:
                time.sleep(0.02)

    def keep_alive(self) -> None:
        """Call this while there is no time to `receive`, or the silence would end the link."""
        self._active_at = time.monotonic()

    def receive(self, uid: str) -> list[protocol.Order]:
        """The orders for the pod with this UID. Call it when the socket is readable."""
        assert self.socket
        self.socket.settimeout(0.01)  # What was readable may have been TLS's own.
        try:
            data = self.socket.recv(65_536)
        except socket.timeout:
            return []
        except OSError:
            data = b""
        if not data:
            self._drop()
            return []
        self.heard_at = self._active_at = time.monotonic()
        *lines, self._buffer = (self._buffer + data).split(b"\n")
        orders = (json.loads(line) for line in lines if line)
        return [order for order in orders if order.get("uid", "") == uid]

    def _drop(self) -> None:
        assert self.socket
        self.socket.close()
        self.socket, self._buffer = None, b""
        if "fd" not in self._config:
            # An operator that hangs up with no word has refused us, and may well do so again.
            self._redial(0.05 if self._active_at == self.heard_at else 1.0)

    def _redial(self, pause: float) -> None:
        threading.Thread(target=self._dial, args=(pause,), daemon=True).start()

    def _dial(self, pause: float) -> None:
        host, _, port = self._config["operator"].rpartition(":")
        pauses = iter(_PAUSES)
        while True:
            time.sleep(pause)
            try:
                plain = socket.create_connection((host.strip("[]"), int(port)), _TIMEOUT)
                plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                secure = self._context.wrap_socket(plain, server_hostname=protocol.AUDIENCE)
                # The kubelet renews the token, so it is read each time.
                hello = protocol.Hello(version=protocol.VERSION, token=read(self._config["token"]))
                secure.sendall(json.dumps(hello).encode() + b"\n")
            except OSError:
                pause = next(pauses, 0.5 + os.urandom(1)[0] / 512)
            else:
                self._active_at, self.socket = time.monotonic(), secure
                self._wake()
                return
