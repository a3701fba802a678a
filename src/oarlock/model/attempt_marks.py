"""The line by which the agent parts the attempts in the log of a container that it restarts."""

import re

from oarlock.agent.protocol import ATTEMPT_MARK

_MARK = re.compile("([0-9]{1,9})".join(map(re.escape, ATTEMPT_MARK.split("{}"))))


def marked_attempt(line: str) -> int | None:
    """The attempt that begins with this line, if any does."""
    return int(mark[1]) if (mark := _MARK.fullmatch(line)) else None
