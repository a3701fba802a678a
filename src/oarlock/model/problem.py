"""What is wrong with a manifest, and where."""

from collections.abc import Iterable
from dataclasses import dataclass

FieldPath = tuple[str | int, ...]


@dataclass(frozen=True, slots=True)
class Problem:
    """`message` says what is wrong and how to fix it. A warning does not stop the job."""

    path: FieldPath
    message: str
    warning: bool = False
    # An error for the commands, but only a warning for the operator. Oarlock can run the job
    # despite it, and the cluster may be newer than our schema, so the API server decides.
    advisory: bool = False
    # The field that this one is a typo for.
    meant: str | None = None
    # A number or boolean stands where a string belongs, so the fix is to quote it as it was typed.
    needs_quotes: bool = False

    @property
    def field(self) -> str:
        steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.path)
        return "".join(steps).removeprefix(".")

    def __str__(self) -> str:
        return f"{self.field}: {self.message}" if self.path else self.message


def without_echoes(found: Iterable[Problem], known: Iterable[Problem]) -> list[Problem]:
    """Leave out what was found only because a field with a `known` error was taken as unset."""
    errors = [problem for problem in known if not problem.warning]

    def echoes(path: FieldPath, error: Problem) -> bool:
        misspelt = path == (*error.path[:-1], error.meant)
        return misspelt or path == error.path[:-1] or path[: len(error.path)] == error.path

    return [new for new in found if not any(echoes(new.path, error) for error in errors)]


class InvalidJob(Exception):
    """A manifest cannot run. Carries every problem found, warnings included."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(problems)
        errors = (problem for problem in self.problems if not problem.warning)
        super().__init__("; ".join(map(str, errors)))
