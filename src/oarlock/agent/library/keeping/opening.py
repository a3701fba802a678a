"""The start of a loop: its name, its link to the agent, and its folder."""

from __future__ import annotations

import os
import sys
from typing import Any

from . import identity, link
from .errors import CannotKeep
from .link import Link
from .ranks import Ranks
from .store import Store

REPEATED = (
    "nothing is kept, since the script trains several times alike, and a restart could not tell "
    "which state is whose"
)

# Where no agent knows them: this process's loops that have no name, and those that have one.
_unnamed: list[str] = []
_named: list[str] = []


def has_agent() -> bool:
    return link.VARIABLE in os.environ


def open_store(
    own: dict[str, Any], label: str = "", folder: str | None = None, output: str | None = None
) -> tuple[Store, Link | None]:
    """`own` is this rank's identity. The script chose `label` and `folder`, or else `output`."""
    ranks = Ranks()
    # What a script imports on the way is no difference between its loops.
    key = label or identity.digest({**own, "code": None})
    agent = open_link(key, label) if has_agent() else None
    answer = agent.answer if agent else _number(key, label)
    name = f"{identity.script()}-{label or answer.get('number')}"
    every = ranks.gather([name, answer.get("error"), answer.get("repeats")])
    if error := next((error for _, error, _ in every if error), None):
        raise CannotKeep(error)
    name = every[0][0]
    if ranks.count == 1 and (place := _place_among_replicas()):
        name += f"-{place}"

    def lasts(path: str) -> bool:
        return _lasts(path, answer.get("volumes"))

    if not folder:
        results = os.environ.get("OARLOCK_RESULTS")
        is_own = output and not (results and (not lasts(output) or _is_within(output, results)))
        # Named for the job, since another must not go on from these. An upload skips "_kept".
        top = f"{output}/_kept" if is_own else results and f"{results}/.oarlock/kept"
        folder = f"{top}/{answer['job']}" if top and answer.get("job") else None
        folder = answer.get("folder") or folder
    store = Store(ranks, agent, name, own, folder, bool(folder and lasts(folder)))
    if any(repeats for _, _, repeats in every):
        # The earlier loop's snapshots go too, since a restart may skip that loop.
        store.discard()
        store.notes.set("snapshot", REPEATED + ("" if output else ". Give each loop its own name="))
    return store, agent


def open_link(key: str = "", label: str = "") -> Link | None:
    """A process that cannot reach the agent, as in a sandbox, goes on as if it had none."""
    launched = "TORCHELASTIC_RUN_ID" in os.environ
    try:
        return Link(
            os.environ[link.VARIABLE],
            script=identity.script(),
            lane=os.environ.get("LOCAL_RANK") or _rank_in_group(),
            # The workers that one torchrun starts again are the same loop.
            run=os.getppid() if launched else os.getpid(),
            key=key,
            name=label,
            python=sys.executable,
        )
    except OSError as error:
        os.write(2, f"oarlock: cannot reach the agent, so memory is not used: {error}\n".encode())
        return None


def _number(key: str, label: str) -> dict[str, Any]:
    """As the agent would answer."""
    earlier = _named if label else _unnamed
    if not (repeats := key in earlier):
        earlier.append(key)
    return {"number": earlier.index(key), "repeats": repeats}


def _rank_in_group() -> str:
    distributed = sys.modules["torch"].distributed
    joined = distributed.is_available() and distributed.is_initialized()
    return str(distributed.get_rank() if joined else 0)


def _place_among_replicas() -> str:
    """Processes that train apart may share a folder, and must not share a name in it."""
    numbers = [os.environ.get(name, "0") for name in ("OARLOCK_RANK", "RANK", "LOCAL_RANK")]
    return "-".join(n for n in numbers if n.isdecimal()) if set(numbers) != {"0"} else ""


def _lasts(path: str, volumes: dict[str, bool] | None) -> bool:
    """`volumes` says for each mount whether it outlives the pod. On a laptop, everything does."""
    if volumes is None:
        return True
    around = [mount for mount in volumes if _is_within(path, mount)]
    return bool(around) and volumes[max(around, key=len)]


def _is_within(path: str, folder: str) -> bool:
    path, folder = os.path.realpath(path), os.path.realpath(folder)
    return os.path.commonpath([path, folder]) == folder
