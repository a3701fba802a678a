"""What a local run tells its listener, on the thread that runs it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .observation import Pod
from .replica import Replica
from .state import State


class Output(NamedTuple):
    """One line from a container, without its end. It may hold terminal escapes."""

    replica: Replica
    # None for the sole main container.
    container: str | None
    attempt: int
    text: str
    # The line ended in a bare carriage return: a frame of a progress bar.
    partial: bool = False
    # When it was printed, if that was asked for and is known.
    at: float | None = None


@dataclass(frozen=True, slots=True)
class Notice:
    text: str
    warning: bool = False
    # The place in the manifest that it is about, if any.
    field: str = ""

    def __str__(self) -> str:
        return f"{self.field}: {self.text}" if self.field else self.text


class Snapshot(NamedTuple):
    """The job or one of its pods has changed."""

    state: State
    pods: Sequence[Pod]


Event = Output | Notice | Snapshot
Listener = Callable[[Event], None]
