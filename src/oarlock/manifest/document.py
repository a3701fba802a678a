"""What reading gives: documents, and problems that know their file and line."""

from dataclasses import dataclass, field, replace
from typing import Any

from oarlock.model.problem import Problem
from .schema.advice import quote_it
from .tree import TreeNode


@dataclass(frozen=True, slots=True)
class LocatedProblem:
    origin: str
    line: int | None
    problem: Problem

    def __str__(self) -> str:
        place = self.origin if self.line is None else f"{self.origin}:{self.line}"
        text = f"{place}: {'warning: ' if self.problem.warning else ''}{self.problem}"
        # Keys and values come from the file, and must not reach a terminal as escapes.
        return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


@dataclass(frozen=True, slots=True)
class Document:
    """One Kubernetes object. If it was read, its `apiVersion` and `kind` are strings."""

    body: dict[str, Any]
    origin: str
    # None for an object that came from no file, and so has no lines.
    _root: TreeNode | None = field(default=None, repr=False, compare=False)

    def locate(self, problem: Problem) -> LocatedProblem:
        """Places a problem at the line of its field, or of the nearest ancestor that exists."""
        node = self._root
        if node is None:
            return LocatedProblem(self.origin, None, problem)
        for step in problem.path:
            child = node.child(step)
            if child is None:
                break
            node = child
        if problem.needs_quotes and node.spelling:
            # Checks see values, so they would tell the author of `3.10` to write "3.1".
            problem = replace(problem, message=quote_it(node.spelling))
        return LocatedProblem(self.origin, node.line, problem)


@dataclass(slots=True)
class Reading:
    """Findings that are not warnings mean that `documents` is incomplete or not to be run."""

    documents: list[Document] = field(default_factory=list)
    findings: list[LocatedProblem] = field(default_factory=list)
