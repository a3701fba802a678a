"""From one input's bytes to the Kubernetes objects in it."""

import re

from oarlock.manifest.document import Document, Finding, Reading
from oarlock.manifest.encoding import decode
from oarlock.manifest.json_text import build_json, json_fault
from oarlock.manifest.tree import Node, TreeBuilder, Unreadable
from oarlock.manifest.yaml_text import build_yaml
from oarlock.model.problem import Problem

EMPTY = Problem((), "is empty: it should hold a manifest, with apiVersion and kind")


def parse(data: bytes, origin: str) -> Reading:
    """Never raises: whatever is wrong is among the findings."""
    builder = TreeBuilder()
    reading = Reading()
    try:
        _build(decode(data), builder)
    except Unreadable as fault:
        reading.findings.append(Finding(origin, fault.line, Problem((), str(fault))))
    reading.findings += [Finding(origin, line, problem) for line, problem in builder.problems]
    for root in builder.roots:
        if root.value is not None:
            _collect(root, origin, reading, {})
    if not reading.documents and not reading.findings:
        reading.findings.append(Finding(origin, None, EMPTY))
    reading.findings.sort(key=lambda finding: finding.line or 0)
    return reading


def _build(text: str, builder: TreeBuilder) -> None:
    if not re.match(r'\s*(\[\s*)?\{\s*"', text):
        build_yaml(text, builder)
    elif (fault := json_fault(text)) is None:
        build_json(text, builder)
    else:
        # JSON with comments, or between `---` lines, is still YAML.
        try:
            build_yaml(text, builder)
        except Unreadable as yaml_fault:
            raise (yaml_fault if "\n---" in text else fault) from None


def _collect(node: Node, origin: str, reading: Reading, inherited: dict[str, str]) -> None:
    if not isinstance(node.value, dict):
        reading.findings.append(Finding(origin, node.line, _not_an_object(node)))
        return
    document = Document(inherited | node.plain(), origin, node)
    kind, version = document.body.get("kind"), document.body.get("apiVersion")
    items = node.child("items")
    if isinstance(kind, str) and kind.endswith("List") and items is not None:
        # The API server leaves the type out of a typed list's items.
        typed = kind != "List" and isinstance(version, str)
        item_type = {"apiVersion": str(version), "kind": kind.removesuffix("List")} if typed else {}
        if isinstance(items.value, list):
            for item in items.value:
                _collect(item, origin, reading, item_type)
        elif items.value is not None:
            problem = Problem(("items",), "must be a list: start each object with '- '")
            reading.findings.append(document.locate(problem))
    elif problems := _type_problems(document.body):
        reading.findings += map(document.locate, problems)
    else:
        reading.documents.append(document)


def _not_an_object(node: Node) -> Problem:
    if isinstance(node.value, list):
        return Problem((), "is a list, not an object: separate objects with ---, or use kind: List")
    return Problem((), "is not a manifest: it should be a mapping, with apiVersion and kind")


def _type_problems(body: dict[str, object]) -> list[Problem]:
    problems = []
    for key in ("apiVersion", "kind"):
        value = body.get(key)
        near = [each for each in body if each.replace("_", "").lower() == key.lower()]
        if value is None and near and key not in near:
            problems.append(Problem((near[0],), f"unknown field: did you mean {key}?"))
        elif value in (None, ""):
            problems.append(Problem((key,), "is required: add it, or remove a stray --- above"))
        elif not isinstance(value, str):
            problems.append(Problem((key,), "must be a string: write its name"))
    return problems
