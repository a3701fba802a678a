"""Notices PyTorch replicas that never connect to their master, and so each train alone.

The watch reads /proc, so it tells nothing on macOS. A connection that has closed stays listed for
a minute, so checks can be rare.
"""

import asyncio
import contextlib
from pathlib import Path

import psutil

_FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 10.0


class RendezvousWatch:
    def __init__(self, port: int) -> None:
        self._port = port
        self._met = False
        # Replicas that run something else, such as a shell, are not expected to meet.
        self._expected = False

    async def watch(self) -> None:
        pause = _FIRST_PAUSE
        while not self._met:
            await asyncio.sleep(pause)
            await asyncio.to_thread(self._check)
            pause = min(pause * 1.1, _LONGEST_PAUSE)

    def missed(self) -> bool:
        """Whether PyTorch has run, and nothing has connected to the master's port so far."""
        if self._expected and not self._met:
            self._check()
        return self._expected and not self._met

    def _check(self) -> None:
        if not self._expected:
            self._expected = any(map(self._runs_pytorch, psutil.Process().children(recursive=True)))
        if self._expected and self._has_connection():
            self._met = True

    def _runs_pytorch(self, process: psutil.Process) -> bool:
        with contextlib.suppress(OSError, psutil.Error):
            # Other runs' replicas may be children of this process too.
            if process.environ().get("MASTER_PORT") == str(self._port):
                return b"libtorch" in Path(f"/proc/{process.pid}/maps").read_bytes()
        return False

    def _has_connection(self) -> bool:
        ends = ((each.laddr, each.raddr) for each in psutil.net_connections("tcp"))
        return any(ours and theirs and self._port in (ours[1], theirs[1]) for ours, theirs in ends)
