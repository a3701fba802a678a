"""Where a pod has its shipped code and its results. Stored jobs and volumes hold these names.

`client/source/setup.sh` is the other side: it unpacks the code, keeps the log, and says what the
job made.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from .job import Job, Json
from .text import counted, listed, one_line

ARCHIVE, CODE, PACKAGES = "/oarlock/archive", "/oarlock/code", "/oarlock/packages"
CODE_VOLUME = "oarlock-code"
# What comes before a command that has shipped code.
SETUP = ["sh", f"{ARCHIVE}/setup.sh", CODE, PACKAGES]

# The values of `oarlock/results` that name no claim: one for each replica, and an emptyDir.
OWN_CLAIMS, NO_RESULTS = "own", "none"
MAX_OWN_CLAIMS = 16
# On the claim that a namespace's jobs share, with the value "default".
DEFAULT_LABEL = "oarlock/results"
# On a replica's own claim: its job's UID, the replica, and the node that had it last.
JOB_LABEL, REPLICA_LABEL, NODE_ANNOTATION = "oarlock/results-of", "oarlock/replica", "oarlock/node"
# On a job, with its UID, once its results have been fetched.
FETCHED = "oarlock/fetched"

# The working directory, where it outlives the pod, and whether all replicas see the same one.
FOLDER_VARIABLE, SHARED_VARIABLE = "OARLOCK_RESULTS", "OARLOCK_RESULTS_SHARED"
# The file that gets a copy of the container's output. Empty for none.
LOG_VARIABLE = "OARLOCK_LOG"
# In the working directory: REPLICA/ATTEMPT.log for each pod, and what setup.sh knows.
LOGS, SETUP_STATE = ".oarlock/logs", ".oarlock/setup"
# The time of every shipped file. A wheel cannot be built from files older than 1980.
SHIPPED_AT = 946_684_800
# setup.sh ends a failed container's log with this.
VOLUME_FULL = "the results volume is full"

_MADE = re.compile(r"\n?^oarlock-made (\d{1,18}) (\d{1,18}) (\d{1,9})((?:/[^/\n]+)*)\n?\Z", re.M)


class Made(NamedTuple):
    """What a working directory held besides the shipped code, when a container ended."""

    files: int
    bytes: int
    # How many pods have left a log there.
    logs: int
    # Some of the files and folders at its top.
    names: tuple[str, ...]

    def __str__(self) -> str:
        where = f" ({listed(self.names, 4)})" if self.names else ""
        return f"{counted(self.files, 'file')}, {size(self.bytes)}{where}"


def split_message(message: str) -> tuple[str, Made | None]:
    """A termination message without the line that setup.sh adds to it, and what that line says."""
    if not (line := _MADE.search(message)):
        return message, None
    names = tuple(sorted(one_line(name, 60) for name in line[4].split("/")[1:]))
    return message[: line.start()], Made(int(line[1]), int(line[2]), int(line[3]), names)


def termination_messages(pod: Json) -> list[str]:
    statuses = pod.get("status", {}).get("containerStatuses", ())
    ended = (status.get("state", {}).get("terminated") for status in statuses)
    return [end["message"] for end in ended if end and end.get("message")]


def size(count: int) -> str:
    for unit, scale in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if count >= scale:
            return f"{count / scale:.1f}".removesuffix(".0") + f" {unit}"
    return counted(count, "byte")


def folder_name(job_name: str, job_uid: str) -> str:
    """A job's folder on its volume. The UID keeps it apart from another job of that name."""
    return f"{job_name}-{job_uid[:8]}".rstrip("-")


def own_claim_name(job: Job, replica: object, number: int = 0) -> str:
    """`number` counts the claims that the replica has left behind on lost nodes."""
    return f"{folder_name(job.name, job.uid)}-{replica}" + (f"-{number}" if number else "")


def code_volume(pod_spec: Json) -> Json | None:
    return next((v for v in pod_spec.get("volumes", ()) if v["name"] == CODE_VOLUME), None)


def works_in_code(job: Job) -> bool:
    """Whether the job has --code. With --requirements alone, its pods work elsewhere."""
    for role in job.roles.values():
        main = role.main_container(role.template["spec"])
        # A TrainJob has no workingDir, and keeps a log unless it says otherwise.
        keeps_log = {"name": LOG_VARIABLE, "value": ""} not in main.get("env", ())
        is_there = main.get("workingDir") == CODE or job.settings.results == NO_RESULTS
        is_wrapped = main.get("command", [])[: len(SETUP)] == SETUP
        if code_volume(role.template["spec"]) and (is_there or (is_wrapped and keeps_log)):
            return True
    return False


def mounted_in_code(container: Json) -> dict[str, str]:
    """The volumes that are mounted below the working directory, by their relative paths."""
    paths = {m["mountPath"].rstrip("/"): m["name"] for m in container.get("volumeMounts", ())}
    below = f"{CODE}/"
    return {path.removeprefix(below): v for path, v in paths.items() if path.startswith(below)}


def setup_words(command: Sequence[str]) -> int:
    """How many words of a command only prepare for the user's own."""
    return len(SETUP) if list(command[: len(SETUP)]) == SETUP else 0


def without_setup(command: Sequence[str]) -> list[str]:
    """The command as its user wrote it."""
    return list(command[setup_words(command) :])
