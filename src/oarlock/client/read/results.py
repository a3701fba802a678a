"""What `why` and a job's last lines say of its results."""

import re
from collections.abc import Iterator, Mapping

from oarlock.model.cause import Cause
from oarlock.model.job import Job
from oarlock.model.replica import Replica
from oarlock.model.results import CODE, NO_RESULTS, OWN_CLAIMS, VOLUME_FULL, Made, folder_name
from oarlock.model.state import AttemptEnd, Phase, State

_NO_SPACE = re.compile(r"No space left on device|Disk quota exceeded|failed writing file")
_SHARED_MEMORY = re.compile(r"\bshm\b|shared memory|</torch_")
_MISSING = re.compile(
    r"FileNotFoundError|No such file|does not exist|does not appear to have a file"
    r"|[Cc]an't find a valid checkpoint|No valid checkpoint|Incorrect path_or_model_id"
)
_PATH = re.compile(r"""['"]([^'"\s]+)['"]|\b(?:at|in|directory \()\s*([\w./-]+)""")
# Ranks that resume from different steps call different collectives.
_OUT_OF_STEP = re.compile(r"CheckpointException|EnforceNotMet|[Mm]ismatch|preamble|UnpicklingError")
_WAITS = (Cause.STALLED, Cause.PEER_TIMEOUT, Cause.LEFT_EARLY)
_SHARE_ONE = (
    "Give the job a ReadWriteMany claim with --results CLAIM, so that all replicas work in one"
    " folder, as they do in a local run."
)


def where(job: Job) -> str:
    """A job's folder on a shared claim, as `oarlock cp` takes it."""
    return f"pvc/{job.settings.results}:{folder_name(job.name, job.uid)}"


def shares_folder(job: Job) -> bool:
    return job.settings.results not in (None, NO_RESULTS, OWN_CLAIMS)


def about_results(job: Job, state: State, made: Mapping[Replica, Made], job_arg: str) -> str:
    """`made` is what the containers that have ended said of their folders."""
    fetch = f"`oarlock fetch {job_arg}`"
    if job.settings.results in (None, NO_RESULTS):
        if state.phase.live:
            return f"Its working directory goes with its pods: {fetch} copies it while they run."
        return "Its working directory went with its pods. To keep it, submit with --results."
    stay = f"stay in {where(job)}" if shares_folder(job) else "are deleted with the job"
    if not (state.phase.final and made):
        return f"{fetch} brings the files that it has made. They {stay}."
    names = tuple(sorted({name for each in made.values() for name in each.names}))
    files = sum(each.files for each in made.values())
    size = sum(each.bytes for each in made.values())
    if files:
        return f"It made {Made(files, size, 0, names)}. {fetch} brings them. They {stay}."
    return f"{fetch} brings any files that it made. {min(made)} saw none when it ended."


def likely_causes(
    job: Job, state: State, made: Mapping[Replica, Made], last_words: str
) -> Iterator[tuple[str, str]]:
    """The evidence and the advice, where the job's storage seems to be why it failed.

    `last_words` is how its failed containers' logs end.
    """
    if state.phase is Phase.SUCCEEDED or state.cause is Cause.TRAINING:
        return
    end = state.last_end
    said = f"{end.message}\n{end.log}" if end else ""
    has_volume = job.settings.results not in (None, NO_RESULTS)
    is_full = VOLUME_FULL in said + last_words
    if has_volume and (is_full or (_NO_SPACE.search(said) and not _SHARED_MEMORY.search(said))):
        fact = "The results volume is full." if is_full else "The results volume may be full."
        if shares_folder(job):
            yield fact, f"Remove files from the claim {job.settings.results}, or enlarge it."
        else:
            now = job.settings.results_size
            yield fact, f"Keep fewer checkpoints, or raise --results-size, which is {now}."
    elif len(job.replicas) > 1 and not shares_folder(job):
        stalled_anew = state.cause is Cause.STALLED and state.attempt > 0
        if end and (path := _missing_path(said)) and _may_be_elsewhere(path, end, job, made):
            yield f"Each replica has its own folder, so {path} may be in another's.", _SHARE_ONE
        elif stalled_anew or (end and _resumed_apart(end, said)):
            fact = (
                "Each replica has its own folder, so after the restart only some may have found a"
                " checkpoint, and the ranks went on from different steps."
            )
            yield fact, _SHARE_ONE


def _missing_path(log: str) -> str | None:
    """A path in the working directory that the log says is missing."""
    for line in filter(_MISSING.search, reversed(log.splitlines())):
        if "can't open file" in line:
            return None  # The script itself.
        for quoted, bare in _PATH.findall(line):
            path: str = (quoted or bare).removeprefix(f"{CODE}/")
            if not path.startswith(("/", "~")) and (quoted or re.search(r"\w[./]\w", bare)):
                return path.removeprefix("./")
    return None


def _may_be_elsewhere(path: str, end: AttemptEnd, job: Job, made: Mapping[Replica, Made]) -> bool:
    """Unless every other replica has said that it has no such file or folder."""
    others = [made.get(replica) for replica in job.replicas if replica != end.replica]
    top = path.partition("/")[0][:60]
    return any(not each or top in each.names or len(each.names) >= 8 for each in others)


def _resumed_apart(end: AttemptEnd, said: str) -> bool:
    return end.attempt > 0 and (end.cause in _WAITS or bool(_OUT_OF_STEP.search(said)))
