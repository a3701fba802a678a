"""What a training process and its agent say to each other. The agent reads this too.

A message is JSON, and may carry one descriptor. The image's Oarlock may be older or newer than the
agent, so fields can be added, and nothing else changes without a new VERSION.

    open     A loop begins. The answer has its `number`, whether it `repeats`, and the pod's facts.
    slots    Send the slots of this `owner`, and count later ones as its too.
    hold     Hold this slot.
    status   What is kept, where, and what stands in the way.
"""

from __future__ import annotations

import array
import json
import mmap
import os
import socket
import struct
import time
from contextlib import suppress
from typing import Any

VERSION = 1
# The agent's address and, after a colon, the token that it asks for.
VARIABLE = "OARLOCK_KEEP"

# A page that both share, so that a step costs no system call and the last outlives a SIGKILL.
# The process writes the steps done, and when the first and the last of its own ended.
PROGRESS = struct.Struct("qdd")
# The agent sets this byte once it has given up the slots.
GIVEN_UP = 64

_MAX_MESSAGE = 65_536


def send(connection: socket.socket, message: dict[str, Any], descriptor: int | None = None) -> None:
    passed = array.array("i", [] if descriptor is None else [descriptor])
    rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, passed)] if passed else []
    connection.sendmsg([json.dumps(message).encode()], rights, socket.MSG_NOSIGNAL)


def receive(connection: socket.socket) -> tuple[dict[str, Any], int | None]:
    """Raises OSError when the other side has gone."""
    space = socket.CMSG_LEN(4)
    data, rights, _, _ = connection.recvmsg(_MAX_MESSAGE, space, socket.MSG_CMSG_CLOEXEC)
    if not data:
        raise ConnectionResetError("the other side has gone")
    return json.loads(data), array.array("i", rights[0][2])[0] if rights else None


def new_memory() -> int:
    """A file in memory with no name. Unlike /dev/shm, only the container's limit bounds it."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create("oarlock-keep")
    import ctypes  # Conda's Pythons are built for a C library that lacked the function.

    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"oarlock-keep", 1)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


class Link:
    """The process's end. Raises OSError if the agent does not answer."""

    def __init__(self, setting: str, **about: Any) -> None:
        address, _, token = setting.partition(":")
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._socket.settimeout(60)
        self._socket.connect(f"\0{address}")
        page = new_memory()
        try:
            os.ftruncate(page, mmap.PAGESIZE)
            self._page = mmap.mmap(page, mmap.PAGESIZE)
            send(self._socket, {"do": "open", "version": VERSION, "token": token, **about}, page)
        finally:
            os.close(page)
        self.answer = receive(self._socket)[0]
        self._first_at = 0.0

    @property
    def given_up(self) -> bool:
        return bool(self._page[GIVEN_UP])

    def slots(self, owner: str) -> list[int]:
        send(self._socket, {"do": "slots", "owner": owner})
        found = []
        while (descriptor := receive(self._socket)[1]) is not None:
            found.append(descriptor)
        return found

    def hold(self, descriptor: int) -> None:
        send(self._socket, {"do": "hold"}, descriptor)

    def tell(self, **status: Any) -> None:
        with suppress(OSError):
            send(self._socket, {"do": "status", **status})

    def stepped(self, step: int) -> None:
        now = time.monotonic()
        self._first_at = self._first_at or now
        PROGRESS.pack_into(self._page, 0, step, self._first_at, now)

    def close(self) -> None:
        self._socket.close()
