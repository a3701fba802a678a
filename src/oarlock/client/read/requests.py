"""What a user can ask of a live job, on a cluster or in a local run: its stacks, or a restart."""

import asyncio
import time
import uuid
from collections.abc import Iterator

from oarlock.client.errors import Error
from oarlock.client.read.reader import JobReader
from oarlock.client.read.report import StyledLine
from oarlock.client.read.status import job_state
from oarlock.model.stacks import (
    RESTART_REQUEST,
    STACKS_REQUEST,
    Stack,
    Stacks,
    restart_request,
    stacks_in,
)
from oarlock.model.text import counted, format_time, listed

ANSWER_TIMEOUT = 30.0

_POLL_SECONDS = 0.25


async def restart(reader: JobReader) -> None:
    state = job_state(reader.job)
    metadata = reader.job["metadata"]
    if not state.phase.live:
        raise Error(f"{metadata['name']} is {state.phase}, so it has no attempt to restart")
    await reader.ask(RESTART_REQUEST, restart_request(metadata.get("uid", ""), state.attempt))


async def stacks(reader: JobReader) -> Stacks:
    """Every rank's stack now. Of a job that does not run, the last that were kept."""
    state = job_state(reader.job)
    name = reader.job["metadata"]["name"]
    if not state.phase.live:
        if kept := stacks_in(await reader.archive()):
            return kept[-1]
        raise Error(f"{name} is {state.phase}, and no stacks were kept of it")
    request = uuid.uuid4().hex
    deadline = time.monotonic() + ANSWER_TIMEOUT
    await reader.ask(STACKS_REQUEST, request)
    while time.monotonic() < deadline:
        await asyncio.sleep(_POLL_SECONDS)
        for answer in stacks_in(await reader.archive()):
            if answer.request == request:
                if not answer.stacks:
                    raise Error(f"{name} has no stacks to show. {answer.message}")
                return answer
    raise Error(
        f"no stacks of {name} came within {ANSWER_TIMEOUT:g} s: check that an operator serves it,"
        " and may create and update ConfigMaps"
    )


def stack_lines(stacks: Stacks) -> Iterator[StyledLine]:
    why = "" if stacks.request else ", when it stalled"
    yield StyledLine(f"Attempt {stacks.attempt} at {format_time(stacks.at)}{why}", "dim")
    if stacks.message:
        yield StyledLine(stacks.message)
    for stack in stacks.stacks:
        yield StyledLine("")
        yield StyledLine(_who(stack) + (f": {stack.state}" if stack.state else ""), "bold")
        yield from (StyledLine(f"  {frame}", "dim", prose=False) for frame in stack.frames)
        yield StyledLine(f"  at {stack.where}" if stack.where else "  no Python stack", prose=False)


def _who(stack: Stack) -> str:
    replicas = listed(stack.replicas, 6)
    if not stack.ranks:
        return replicas
    if len(stack.ranks) > 8:
        return f"{counted(len(stack.ranks), 'rank')} ({replicas})"
    noun = "Ranks" if len(stack.ranks) > 1 else "Rank"
    return f"{noun} {', '.join(map(str, stack.ranks))} ({replicas})"
