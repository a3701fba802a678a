"""Programs that are installed once per user, however many processes ask at the same moment."""

import asyncio
import fcntl
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "oarlock"


@contextmanager
def locked(name: str) -> Iterator[None]:
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def installed(name: str, pins: Sequence[str], install: Callable[[Path], None]) -> Path:
    """Return the prefix `name`, installing it afresh unless it already holds exactly `pins`."""
    prefix = CACHE / name
    stamp, wanted = prefix / ".pins", "\n".join(pins)
    with locked(name):
        if not stamp.exists() or stamp.read_text() != wanted:
            shutil.rmtree(prefix, ignore_errors=True)
            install(prefix)
            stamp.write_text(wanted)
    return prefix


def conda_prefix(name: str, *pins: str) -> Path:
    """Return a prefix that holds these packages of conda-forge."""

    async def solve_and_install(prefix: Path) -> None:
        import rattler

        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], pins, virtual_packages=machine)
        await rattler.install(records, prefix, show_progress=False)

    def install(prefix: Path) -> None:
        # On a thread of its own, as the caller may already run an event loop.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(asyncio.run, solve_and_install(prefix)).result()

    return installed(name, pins, install)
