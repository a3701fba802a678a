"""The lines of a container's log, as the kubelet gives them with `timestamps=true`."""

import re
from typing import NamedTuple, Self

from oarlock.agent.protocol import ATTEMPT_MARK
from .text import last_frame, parse_time

_MARK = re.compile("([0-9]{1,9})".join(map(re.escape, ATTEMPT_MARK.split("{}"))))
_LONGEST_STAMP = 40


class StampedLine(NamedTuple):
    # RFC 3339, of a fixed width, so stamps sort as text.
    stamp: str
    text: str

    @classmethod
    def parse(cls, raw: bytes) -> Self | None:
        """None for the kubelet's own errors, which come in the same stream with no stamp."""
        stamp, _, rest = raw.partition(b" ")
        if not stamp[:4].isdigit():
            return None
        return cls(stamp[:_LONGEST_STAMP].decode(errors="replace"), last_frame(rest))

    def __str__(self) -> str:
        return f"{self.stamp} {self.text}"

    @property
    def time(self) -> float | None:
        try:
            return parse_time(self.stamp)
        except ValueError:
            return None


def marked_attempt(text: str) -> int | None:
    """The attempt that begins with this line. The agent prints one at each restart in place."""
    return int(mark[1]) if (mark := _MARK.fullmatch(text)) else None
