"""The copy of the container's output on a job's results volume.

The script that unpacks a job's code names the file, and is run again when the agent leaves, to say
what the job made. With no agent, that script stays as the first process and does both itself.
"""

from __future__ import annotations

import os
from contextlib import suppress


class KeptLog:
    def __init__(self) -> None:
        self._path = self._script = ""
        # None once a write has failed, as on a full volume.
        self._file: int | None = None

    def open(self, env: dict[str, str]) -> None:
        """Takes its variables out of `env`."""
        self._path, self._script = env.pop("OARLOCK_LOG", ""), env.pop("OARLOCK_SETUP", "")
        if self._path:
            with suppress(OSError):
                self._file = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)

    def add(self, data: bytes) -> None:
        try:
            while data and (file := self._file) is not None:
                data = data[os.write(file, data) :]
        except OSError as error:
            self._file = None
            said = f"oarlock: the log on the results volume ends here: {error.strerror}\n"
            with suppress(OSError):
                os.write(2, said.encode())

    def close(self, exit_code: int) -> None:
        if self._path and self._script:
            failed = str(int(self._file is None))
            argv = ["sh", self._script, "--ended", self._path, str(exit_code), failed]
            with suppress(OSError):
                os.waitpid(os.posix_spawnp("sh", argv, os.environ), 0)


KEPT_LOG = KeptLog()
