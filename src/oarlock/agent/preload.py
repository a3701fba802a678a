"""The interpreter that waits for the next attempt, with its imports done. See probe's `preload`."""

from __future__ import annotations

import os
import re
from typing import Any

from . import processes
from .command import Command
from .probes import ProbeLink

# Python options under which it may not load the probe, and so would start the script at once.
_ISOLATING = re.compile(r"-[a-zA-Z]*[EIS][a-zA-Z]*")


class Preload:
    def __init__(self, argv: list[str], modules: list[str]) -> None:
        self.variables = {"OARLOCK_PRELOAD": ",".join(modules)} if modules else {}
        # Why nothing is preloaded, although that was asked for.
        self.why_not = _why_not(argv) if modules else ""
        self._parked: Command | None = None
        # What a cold script changed, with the module that it imported next.
        self._changed: dict[str, str] = {}
        # What each parked interpreter has said: the first, and under torchrun its workers.
        self._ready: dict[int, dict[str, Any]] = {}

    @property
    def pid(self) -> int | None:
        return self._parked.pid if self._parked else None

    def park(self, argv: list[str], env: dict[str, str]) -> None:
        if self.variables and not (self._parked or self.why_not):
            try:
                self._parked, self._ready = Command(argv, env, parked=True), {}
            except OSError as error:
                self.why_not = str(error)

    def hear(self, probe: ProbeLink) -> None:
        self._changed.update(probe.said.pop("changed", {}))
        if said := probe.said.pop("parked", None):
            self._ready[probe.pid] = said
            if said["shadowed"]:
                self.give_up(f"the script's folder has its own {said['shadowed'][0]}")
        if late := probe.said.pop("late", None):
            self.give_up(f"the imports read {late}, which is not known until the attempt starts")
        if self._is_ready:
            by_imports = {name for each in self._ready.values() for name in each["changes"]}
            if changed := sorted(self._changed.keys() - by_imports):
                what = ", ".join(changed[:3])
                self.give_up(
                    f"the script changes {what} before it imports {self._changed[changed[0]]}"
                )

    def take(self, argv: list[str]) -> Command | None:
        """The parked command, if it is ready and the right one."""
        if self._parked and not (self._is_ready and self._parked.argv == argv):
            self.discard()
        parked, self._parked = self._parked, None
        return parked

    def give_up(self, why: str) -> None:
        self.why_not = self.why_not or why
        self.discard()

    def discard(self) -> None:
        if self._parked:
            for pid in processes.family(self._parked.pid, processes.members()):
                processes.send(pid)
            self._parked.discard()
        self._parked = None

    @property
    def _is_ready(self) -> bool:
        first = self._ready.get(self.pid or 0)
        return bool(first and len(self._ready) > first["workers"])


def _why_not(argv: list[str]) -> str:
    """Any other program would start to work at once, instead of waiting in the probe."""
    program = os.path.basename(argv[0])
    if not processes.is_python(argv):
        return f"the command is {program}, and not python or torchrun"
    if program != "torchrun" and any(map(_ISOLATING.fullmatch, argv[1:])):
        return "python -E, -I and -S may ignore the agent's probe"
    return ""
