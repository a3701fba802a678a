"""What is wrong with a manifest, and where."""

from collections.abc import Iterable
from dataclasses import dataclass

FieldPath = tuple[str | int, ...]


@dataclass(frozen=True, slots=True)
class Problem:
    """`message` gives the fault and its remedy. A warning does not stop the job."""

    path: FieldPath
    message: str
    warning: bool = False

    @property
    def field(self) -> str:
        steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.path)
        return "".join(steps).removeprefix(".")

    def __str__(self) -> str:
        return f"{self.field}: {self.message}" if self.path else self.message


def without_echoes(found: Iterable[Problem], known: Iterable[Problem]) -> list[Problem]:
    """Leave out what was found only because a field with a `known` fault was taken as unset."""
    faults = [each for each in known if not each.warning]

    def echoes(path: FieldPath, fault: Problem) -> bool:
        misspelt = path[:-1] == fault.path[:-1] and fault.message.endswith(f" {path[-1]}?")
        return misspelt or path == fault.path[:-1] or path[: len(fault.path)] == fault.path

    return [each for each in found if not any(echoes(each.path, fault) for fault in faults)]


class InvalidJob(Exception):
    """A manifest cannot run. Carries every problem found, warnings included."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(problems)
        super().__init__("; ".join(str(each) for each in self.problems if not each.warning))
