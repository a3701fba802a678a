"""What keeping has to say, in the log and in the job's status."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Literal

from .link import Link

# The status has room for one note, and shows that of the first topic here.
Topic = Literal["snapshot", "memory", "folder", "resume", "exactness", "lasting"]
_TOPICS: tuple[Topic, ...] = ("snapshot", "memory", "folder", "resume", "exactness", "lasting")


class Notes:
    def __init__(self, link: Link | None, rank: int) -> None:
        self._link, self._rank = link, rank
        self._notes: dict[Topic, str] = {}

    def say(self, text: str) -> None:
        """Of all ranks, which call this together, the first prints."""
        if self._rank == 0:
            with suppress(OSError):
                os.write(2, f"oarlock: {text}\n".encode(errors="replace"))

    def set(self, topic: Topic, text: str) -> None:
        """An empty text takes the note back."""
        if self._notes.get(topic, "") != text:
            self._notes[topic] = text
            if text:
                self.say(text)
            self.tell(note=next(filter(None, map(self._notes.get, _TOPICS)), ""))

    def tell(self, **status: object) -> None:
        if self._link:
            self._link.tell(**status)
