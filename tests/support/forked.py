"""`oarlock` as a process that is forked with its modules loaded, which saves a second of CPU.

Its timers are a tenth as long, but for the Lease's limits, which a busy machine needs in full.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import threading
from dataclasses import asdict
from pathlib import Path

from oarlock.cli import main
from oarlock.model.timing import TIMING

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    ["pytest", "oarlock.cli.app", "oarlock.client.api.job", "oarlock.operator.main"]
)


class Forked:
    """As much of `subprocess.Popen` as the tests use. Its streams are paths."""

    def __init__(self, args, env, stdout, stderr, stdin=os.devnull):
        self.args = [str(word) for word in args]
        for path in (stdout, stderr):
            path.touch()
        streams = stdin, stdout, stderr
        self._process = _FORKS.Process(target=_main, args=(self.args, env, streams), daemon=True)
        self._process.start()

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def send_signal(self, number):
        os.kill(self._process.pid, number)

    def kill(self):
        self._process.kill()


def run(*args, env, input="", check=False):
    """Like `subprocess.run`, with the output captured as text."""
    with tempfile.TemporaryDirectory() as folder:
        stdin, stdout, stderr = (Path(folder, name) for name in ("in", "out", "err"))
        stdin.write_text(input)
        status = Forked(args, env, stdout, stderr, stdin).wait()
        done = subprocess.CompletedProcess(args, status, stdout.read_text(), stderr.read_text())
    assert not (check and status), done.stderr
    return done


def _main(args, env, streams):
    for number, path in enumerate(streams):
        os.dup2(os.open(path, os.O_RDWR | os.O_APPEND), number)
    sys.stdin = os.fdopen(0)
    os.environ.clear()
    os.environ.update(env)
    for name, seconds in asdict(TIMING).items():
        if name not in ("lease_duration", "renew_deadline"):
            object.__setattr__(TIMING, name, seconds / 10)  # Modules have imported the value.
    threading.Thread(target=_end_with_the_tests, daemon=True).start()
    sys.exit(main(args))


def _end_with_the_tests():
    multiprocessing.parent_process().join()
    os._exit(1)
