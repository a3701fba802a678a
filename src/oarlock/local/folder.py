"""What a run leaves on disk. This is a stored format: change it only with a new version.

run.json                                   the format's version, and the process that runs the job
job.json                                   the job, with its status
logs/<replica>/<attempt>/<container>.log   output, byte for byte
logs/<replica>/<attempt>/<container>.times when it was printed: see `log_files`. May be missing.
evidence/                                  see `archive`. May be missing.
volumes/                                   the pods' volumes, as folders
kept/                                      snapshots of a job that keeps its steps
code.tar.gz                                the code as it was shipped, if any
sweep-cancelled                            if it exists, the run's sweep starts no more trials
"""

import itertools
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import orjson
import psutil

from oarlock.model.archive import Entry, entries_in, with_entries
from oarlock.model.job import Json
from oarlock.model.replica import Replica

VERSION = 1
RUNS = Path(".oarlock/runs")


class NotARunFolder(Exception):
    """The message names the path and the remedy."""


class LogFile(NamedTuple):
    replica: Replica
    attempt: int
    container: str
    path: Path


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def open(cls, path: Path | str) -> Self:
        """Raises NotARunFolder."""
        folder = cls(Path(path))
        if folder._header()["version"] > VERSION:
            raise NotARunFolder(f"{path} was written by a later release: upgrade Oarlock")
        folder.job()
        return folder

    @classmethod
    def latest(cls, job_name: str | None = None) -> Self | None:
        """The run that began last in the current directory."""
        found = []
        for path in RUNS.glob("*"):
            with suppress(NotARunFolder):
                folder = cls.open(path)
                if job_name in (None, folder.job()["metadata"]["name"]):
                    found.append(folder)
        return max(found, key=lambda folder: folder._header()["beganAt"], default=None)

    @classmethod
    def create(cls, job: Json, path: Path | None = None) -> Self:
        """Start a run's folder at `path`, or at a new one under RUNS. Raises OSError."""
        folder = cls((path or _new_path(job["metadata"]["name"])).absolute())
        folder.path.mkdir(parents=True, exist_ok=True)
        header = {
            "version": VERSION,
            "beganAt": time.time(),
            "pid": os.getpid(),
            "pidStartedAt": psutil.Process().create_time(),
        }
        # Created exclusively: if two runs are given the same folder, the second fails.
        with (folder.path / "run.json").open("xb") as file:
            file.write(orjson.dumps(header, option=orjson.OPT_INDENT_2))
        folder.store(job)
        return folder

    @property
    def volumes(self) -> Path:
        return self.path / "volumes"

    @property
    def kept(self) -> Path:
        return self.path / "kept"

    @property
    def code(self) -> Path:
        return self.path / "code.tar.gz"

    @property
    def sweep_cancelled(self) -> Path:
        return self.path / "sweep-cancelled"

    @property
    def active(self) -> bool:
        """Whether the process that made it still lives."""
        header = self._header()
        try:
            process = psutil.Process(header["pid"])
            # The start time tells a reused PID apart. It shifts when the clock is adjusted.
            same = abs(process.create_time() - header["pidStartedAt"]) < 2
            return bool(same) and process.status() != psutil.STATUS_ZOMBIE
        except psutil.Error:
            return False

    def job(self) -> Json:
        return self._read("job.json", "apiVersion", "kind", "metadata")

    def store(self, job: Json) -> None:
        self._write("job.json", orjson.dumps(job, option=orjson.OPT_INDENT_2))

    def log_path(self, replica: Replica, attempt: int, container: str) -> Path:
        return self.path / "logs" / str(replica) / str(attempt) / f"{container}.log"

    def logs(self) -> list[LogFile]:
        found = []
        for path in self.path.glob("logs/*-*/*/*.log"):
            replica, attempt = path.parts[-3:-1]
            if attempt.isdecimal() and replica.rpartition("-")[2].isdecimal():
                found.append(LogFile(Replica.parse(replica), int(attempt), path.stem, path))
        return sorted(found)

    def archive(self) -> list[Entry]:
        return entries_in(self._evidence())

    def keep(self, entries: Iterable[Entry]) -> None:
        """Add to the archive, which has a file for each entry. Raises OSError."""
        before = self._evidence()
        after = with_entries(before, entries)
        (self.path / "evidence").mkdir(exist_ok=True)
        for name, text in after.items() - before.items():
            self._write(f"evidence/{name}", text.encode())
        for name in {entry.key for entry in entries_in(before)} - after.keys():
            (self.path / "evidence" / name).unlink(missing_ok=True)

    def _evidence(self) -> dict[str, str]:
        files = {}
        for path in sorted(self.path.glob("evidence/*")):
            with suppress(OSError):  # A run that is under way may just have dropped it.
                files[path.name] = path.read_bytes().decode(errors="replace")
        return files

    def _write(self, name: str, content: bytes) -> None:
        """A reader never sees half a file."""
        draft = self.path / "draft"
        draft.write_bytes(content)
        draft.replace(self.path / name)

    def _header(self) -> Json:
        return self._read("run.json", "version", "beganAt", "pid", "pidStartedAt")

    def _read(self, name: str, *keys: str) -> Json:
        try:
            content = orjson.loads((self.path / name).read_bytes())
            if isinstance(content, dict) and content.keys() >= set(keys):
                return content
            reason = "is damaged"
        except OSError as error:
            reason = f"cannot be read ({error.strerror})"
        except ValueError:
            reason = "is damaged"
        raise NotARunFolder(
            f"{self.path} is not a run folder, since its {name} {reason}: "
            f"give one that `oarlock run` made, by default under {RUNS}"
        )


def _new_path(job_name: str) -> Path:
    RUNS.mkdir(parents=True, exist_ok=True)
    stem = f"{job_name}-{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}"
    for number in itertools.count(1):
        path = RUNS / (stem if number == 1 else f"{stem}-{number}")
        with suppress(FileExistsError):
            path.mkdir()
            break
    return path
