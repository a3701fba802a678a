"""One run of a container: a main process in a session of its own, and all that it starts."""

import asyncio
import contextlib
import errno
import os
import signal
import subprocess
import threading
import time
from collections.abc import Mapping

from oarlock.model.results import setup_words
from . import terminal
from .agent import AgentLink
from .launch import Launch
from .reaper import Reaper, sweep
from .transcript import Transcript

_CHUNK = 65_536
# Enough to drain a full pipe. The bound stops a descendant that still writes from blocking us.
_CHUNKS_IN_A_PIPE = 17


class Process:
    """A thread waits for its exit: asyncio's subprocesses need signals, or every pipe closed."""

    def __init__(
        self,
        launch: Launch,
        share: Mapping[str, str],
        reaper: Reaper,
        transcript: Transcript,
        attached: bool = False,
        agent: AgentLink | None = None,
    ) -> None:
        """Raises OSError or ValueError if it cannot start."""
        program = launch.program()
        if program is None:
            raise FileNotFoundError(errno.ENOENT, "no such executable", launch.argv[0])
        self._reaper, self._transcript, self._tag = reaper, transcript, os.urandom(4).hex()
        self._attached = attached
        ours, theirs = terminal.output_channel() if attached else os.pipe()
        self._pipe = os.fdopen(ours, "rb", buffering=0)
        argv, at = list(launch.argv), setup_words(launch.command_line)
        argv[at:at] = agent.argv if agent else ()
        try:
            self._popen = subprocess.Popen(
                argv,
                executable=None if agent and not at else program,
                env={**launch.env, **share, reaper.mark: self._tag, **(agent.env if agent else {})},
                pass_fds=[agent.theirs.fileno()] if agent else (),
                cwd=launch.cwd,
                stdin=None if attached else subprocess.DEVNULL,
                stdout=theirs,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except BaseException:
            self._pipe.close()
            raise
        finally:
            os.close(theirs)
        reaper.watch(self._popen.pid)
        self._loop = asyncio.get_running_loop()
        self._exited = asyncio.Event()
        self._exited_at = 0.0
        os.set_blocking(self._pipe.fileno(), False)
        self._loop.add_reader(self._pipe.fileno(), self._read)
        threading.Thread(target=self._await_exit, daemon=True).start()

    def signal(self, number: signal.Signals) -> None:
        """As in a container, only the main process gets it."""
        with contextlib.suppress(PermissionError):
            self._popen.send_signal(number)

    def catch_up(self) -> None:
        """Read all that it has printed so far."""
        for _ in range(_CHUNKS_IN_A_PIPE):
            if self._pipe.closed or not self._read():
                break

    def continue_in(self, transcript: Transcript) -> None:
        self._transcript.close()
        self._transcript = transcript

    async def ending(self) -> tuple[int, float]:
        """The exit code and time of the main process, once all that it printed has been read."""
        try:
            await self._exited.wait()
            self.catch_up()
            self._transcript.close()
        finally:
            self._loop.remove_reader(self._pipe.fileno())
            self._pipe.close()
        code = self._popen.returncode
        return code if code >= 0 else 128 - code, self._exited_at

    async def kill_the_rest(self) -> list[int]:
        """Kill what the main process left running. Returns the PIDs that survived SIGKILL."""
        session = self._popen.pid
        survivors = await asyncio.to_thread(sweep, self._reaper.mark, self._tag, [session])
        self._reaper.forget(session)
        return survivors

    def _read(self) -> bool:
        try:
            data = os.read(self._pipe.fileno(), _CHUNK)
        except BlockingIOError:
            return False
        except OSError:  # How a pseudo-terminal ends.
            data = b""
        if self._attached:
            terminal.show(data)
        if data:
            self._transcript.feed(data)
        else:
            self._loop.remove_reader(self._pipe.fileno())
        return bool(data)

    def _await_exit(self) -> None:
        self._popen.wait()
        # The earliest exit is blamed for a failure, so take the time here: the loop may be busy.
        self._exited_at = time.time()
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._exited.set)
