"""Values that remember their lines, built without recursion from a parser's events."""

import json
from dataclasses import dataclass, field, replace
from typing import Any

from oarlock.model.problem import Problem
from .limits import MAX_ALIAS_BYTES, MAX_DEPTH, MAX_VALUES, MIB, TOO_DEEP

# Towards MAX_ALIAS_BYTES, a copied value counts as its text plus this.
VALUE_BYTES = 32

Scalar = str | int | float | bool | None


class Unreadable(Exception):
    """The rest of the input cannot be read."""

    def __init__(self, line: int | None, message: str) -> None:
        super().__init__(message)
        self.line = line


def too_many_values(line: int) -> Unreadable:
    return Unreadable(line, f"holds more than {MAX_VALUES:,} values, which is the limit: split it")


@dataclass(slots=True)
class TreeNode:
    """In a mapping, `line` is the line of the key. Aliases share `value` with their anchor."""

    value: "Scalar | list[TreeNode] | dict[str, TreeNode]"
    line: int
    spelling: str = ""  # of a scalar without quotes
    size: int = VALUE_BYTES
    depth: int = 0

    def child(self, step: str | int) -> "TreeNode | None":
        if isinstance(self.value, dict) and isinstance(step, str):
            return self.value.get(step)
        if isinstance(self.value, list) and isinstance(step, int) and 0 <= step < len(self.value):
            return self.value[step]
        return None

    def plain(self) -> Any:
        """A JSON value that shares no list or dict with any other."""
        if isinstance(self.value, dict):
            return {key: node.plain() for key, node in self.value.items()}
        if isinstance(self.value, list):
            return [node.plain() for node in self.value]
        return self.value


@dataclass(slots=True)
class _Open:
    """A list or mapping whose end has not been seen."""

    node: TreeNode
    anchor: str | None
    key: TreeNode | None = None
    written: dict[str, int] = field(default_factory=dict)  # line of each key that no merge gave


class TreeBuilder:
    """Collects one root per document, and the problems that do not stop the reading."""

    def __init__(self) -> None:
        self.roots: list[TreeNode] = []
        self.problems: list[tuple[int, Problem]] = []
        self._open: list[_Open] = []
        self._anchors: dict[str, TreeNode] = {}
        self._values = 0
        self._aliased_bytes = 0

    def open(
        self, empty: list[TreeNode] | dict[str, TreeNode], line: int, anchor: str | None
    ) -> None:
        if len(self._open) >= MAX_DEPTH:
            raise Unreadable(line, TOO_DEEP)
        self._open.append(_Open(TreeNode(empty, line, depth=1), anchor))

    def close(self) -> None:
        closed = self._open.pop()
        self._add(closed.node, closed.anchor)

    def scalar(self, value: Scalar, line: int, anchor: str | None, spelling: str = "") -> None:
        size = VALUE_BYTES + (len(value) if isinstance(value, str) else 0)
        self._add(TreeNode(value, line, spelling, size), anchor)

    def alias(self, name: str, line: int) -> None:
        if any(parent.anchor == name for parent in self._open):
            raise Unreadable(line, f"*{name} is used inside &{name}, so it never ends: move it out")
        target = self._anchors.get(name)
        if target is None:
            remedy = f"define &{name} earlier in the same document, or put the value in quotes"
            raise Unreadable(line, f"*{name} has no anchor: {remedy}")
        if len(self._open) + target.depth > MAX_DEPTH:
            raise Unreadable(line, TOO_DEEP)
        self._aliased_bytes += target.size
        if self._aliased_bytes > MAX_ALIAS_BYTES:
            message = f"aliases expand to more than {MAX_ALIAS_BYTES // MIB} MiB"
            raise Unreadable(line, f"{message}, which is the limit: use fewer aliases of aliases")
        self._add(replace(target, line=line), None)

    def report(self, line: int, message: str, *, warning: bool = False) -> None:
        """Notes a problem with the value that is being read."""
        steps: list[str | int] = []
        for parent in self._open:
            if isinstance(parent.node.value, list):
                steps.append(len(parent.node.value))
            elif parent.key is not None:
                steps.append(_key_text(parent.key))
        self.problems.append((line, Problem(tuple(steps), message, warning)))

    def _add(self, node: TreeNode, anchor: str | None) -> None:
        self._values += 1
        if self._values > MAX_VALUES:
            raise too_many_values(node.line)
        if not self._open:
            self.roots.append(node)
            self._anchors.clear()
            return
        if anchor is not None:
            self._anchors[anchor] = node
        parent = self._open[-1]
        parent.node.size += node.size
        parent.node.depth = max(parent.node.depth, node.depth + 1)
        if isinstance(parent.node.value, list):
            parent.node.value.append(node)
        elif parent.key is None:
            self._start_entry(parent, node)
        else:
            assert isinstance(parent.node.value, dict)
            if parent.key.spelling == "<<":
                self._merge(parent.node.value, node, parent.written)
            else:
                name = _key_text(parent.key)
                node.line = parent.key.line
                if first := parent.written.get(name):
                    self.report(node.line, f"duplicate key, first set on line {first}: keep one")
                parent.written.setdefault(name, node.line)
                parent.node.value[name] = node
            parent.key = None

    def _start_entry(self, parent: _Open, key: TreeNode) -> None:
        if key.value is None or isinstance(key.value, list | dict):
            raise Unreadable(key.line, "a key must be a string: put it in quotes")
        parent.key = key
        if key.spelling and key.spelling != (text := _key_text(key)):
            message = f'YAML reads the key {key.spelling} as {text}: write "{key.spelling}"'
            self.report(key.line, message, warning=True)

    def _merge(self, entries: dict[str, TreeNode], node: TreeNode, written: dict[str, int]) -> None:
        sources = node.value if isinstance(node.value, list) else [node]
        for source in reversed(sources):
            if not isinstance(source.value, dict):
                raise Unreadable(node.line, "<< can only merge mappings: write <<: *anchor")
            # kubectl applies a merge where it stands; the YAML standard lets written keys win.
            for name in sorted(written.keys() & source.value.keys()):
                message = f"replaces the {name} set on line {written[name]}: move << above it"
                self.report(node.line, message, warning=True)
            entries.update(source.value)


def _key_text(key: TreeNode) -> str:
    return key.value if isinstance(key.value, str) else json.dumps(key.value)
