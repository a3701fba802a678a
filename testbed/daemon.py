"""A background program that logs to a file and, unless detached, ends with its parent."""

import subprocess
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

# The kernel signals a child when its parent *thread* ends, so one lasting thread starts them all.
_parent_thread = ThreadPoolExecutor(1, "testbed")


class Daemon:
    def __init__(
        self, argv: Sequence[str], log: Path, *, detached: bool = False, **options: Any
    ) -> None:
        def start() -> subprocess.Popen[bytes]:
            command = argv if detached else ["setpriv", "--pdeathsig", "KILL", *argv]
            options.setdefault("stdin", subprocess.DEVNULL)
            with log.open("ab") as output:
                return subprocess.Popen(
                    command, stdout=output, stderr=output, start_new_session=True, **options
                )

        log.parent.mkdir(exist_ok=True)
        self._log = log
        self.process = _parent_thread.submit(start).result()

    def wait_until(self, ready: Callable[[], bool], timeout: float = 180) -> None:
        deadline = time.monotonic() + timeout
        while not ready():
            if self.process.poll() is not None or time.monotonic() > deadline:
                ending = self._log.read_text(errors="replace")[-3000:]
                raise RuntimeError(f"{self._log.stem} did not start. {self._log} ends:\n{ending}")
            time.sleep(0.1)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
