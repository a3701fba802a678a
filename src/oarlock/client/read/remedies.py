"""What to do about a job: a remedy from the table of causes, or one that names a node."""

import time
from collections import Counter
from collections.abc import Iterator

from oarlock.client.source.job_secrets import INIT_CONTAINER
from oarlock.model.cause import Cause, Trait
from oarlock.model.job import FROM_FLAGS, Json
from oarlock.model.state import State
from oarlock.model.text import printable
from .status import job_kind, job_model

# A failure is still the news for this long, unless the job has made a step since.
_RECENT = 600.0
_QUEUED = (
    "Kueue starts the job when its queue has room. `kubectl describe workloads{n}` says what it"
    " lacks. Do not resume the job yourself."
)


def remedies(job: Json, state: State, job_arg: str, namespace: str | None) -> Iterator[str]:
    if namespace and state.cause is Cause.SUSPENDED and job_kind(job).queue(job):
        yield _QUEUED.format(n=f" -n {namespace}")
        return
    last = state.last_end
    container = last.container if last and state.reports(last) else ""
    if last and (state.cause.has(Trait.OUTCOME) or is_crash_loop(state)):
        yield remedy(last.cause, job, job_arg, namespace, container)
        if is_crash_loop(state) or (state.cause is Cause.RETRIES_USED and _recurs(state)):
            return
    lost_node = state.cause is Cause.NODE_UNREACHABLE
    by_name = _about_unreachable_node(job, state) if lost_node else None
    yield by_name or remedy(state.cause, job, job_arg, namespace, container)


def is_crash_loop(state: State) -> bool:
    """Whether the job runs again after a failure, and has yet to get further than it did then."""
    last, training = state.last_end, state.training
    has_failed = last and not last.cause.has(Trait.PLANNED | Trait.DISRUPTION)
    if not (last and has_failed and state.cause is Cause.TRAINING):
        return False
    is_no_further = training.counted_to <= last.at if training else state.streak > 1
    return is_no_further and time.time() < last.at + _RECENT


def _recurs(state: State) -> bool:
    """Whether more retries would fail in the same way."""
    *earlier, last = state.history
    is_again = earlier and last.line and all(end.line == last.line for end in earlier)
    return last.cause.has(Trait.RECURS) or bool(is_again)


def remedy(
    cause: Cause, job: Json, job_arg: str, namespace: str | None = None, container: str = ""
) -> str:
    """With no namespace, the job is a local run. `container` is the one that the cause is about."""
    about = cause.about
    if about.setup and _is_about_setup(job, container):
        text = about.setup
    elif about.flags and FROM_FLAGS in (job["metadata"].get("labels") or {}):
        text = about.flags
    else:
        text = about.remedy if namespace else about.local or about.remedy
    return text.format(job=job_arg, n=f" -n {namespace}" if namespace else "")


def _is_about_setup(job: Json, container: str) -> bool:
    """Where the container is not known, the job must have no other init container."""
    if container or not (model := job_model(job)):
        return container == INIT_CONTAINER
    specs = (role.template["spec"] for role in model.roles.values())
    names = {init["name"] for spec in specs for init in spec.get("initContainers", ())}
    return names == {INIT_CONTAINER}


def suspect_node(state: State) -> tuple[str, str] | None:
    """The evidence and the advice, if at least two failures point at a node, and most at one."""
    ends = (end for end in state.history if end.suspects_node or end.cause.has(Trait.NODE_FAULT))
    nodes = Counter(printable(end.node) for end in ends if end.node)
    for node, failures in nodes.most_common(1):
        if failures >= 2 and 2 * failures > nodes.total():
            share = "The" if failures == nodes.total() else f"{failures} of the"
            return (
                f"{share} last {nodes.total()} failures were on the node {node}.",
                f"Suspect {node}: see `kubectl describe node"
                f" {node}`, and `kubectl cordon {node}` to keep new pods off it.",
            )
    return None


def _about_unreachable_node(job: Json, state: State) -> str | None:
    """The remedy for NodeUnreachable, with commands that can be run as they stand."""
    recorded = state.last_end.node if state.last_end else None
    if not (node := printable(state.unreachable_node or recorded or "")):
        return None
    inspect = f"The program is not at fault. See `kubectl describe node {node}`."
    if state.phase.final:
        return f"{inspect} Under restartPolicy OnFailure, the job would restart at no cost."
    if not state.waits_for_node:
        return inspect
    metadata = job["metadata"]
    kind = job_kind(job)
    target = f"{kind.plural}.{kind.group} {metadata['name']} -n {metadata['namespace']}"
    return (
        f"{inspect} To give up on it and restart elsewhere, run"
        f" `kubectl annotate --overwrite {target} oarlock/node-timeout=30s`, or"
        f" `kubectl delete node {node}` if it is gone for good. A node that is only cut off may"
        " still run its ranks, and write checkpoints."
    )
