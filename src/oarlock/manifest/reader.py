"""From files, folders and standard input to Kubernetes objects, as `kubectl -f` reads them."""

import json
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from yaml.reader import Reader, ReaderError

from oarlock.model.problem import Problem
from .document import Document, LocatedProblem, Reading
from .json_text import build_json, json_error
from .limits import MAX_FILE_BYTES, MIB
from .tree import TreeBuilder, TreeNode, Unreadable
from .yaml_text import build_yaml

_SUFFIXES = (".yaml", ".yml", ".json")
_STDIN = "<stdin>"
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")
_EMPTY = Problem((), "is empty: it should hold a manifest, with apiVersion and kind")
_BINARY = (
    "is a binary file, or text in UTF-32 or in UTF-16 with no byte order mark: "
    "give a manifest in YAML or JSON, saved as UTF-8"
)


def read(sources: Sequence[str | os.PathLike[str] | Mapping[str, Any]]) -> Reading:
    """Reads files, folders (not their subfolders), "-" and dictionaries. Never raises."""
    whole = Reading()
    for source in sources:
        parts = [_read_dict(source)] if isinstance(source, Mapping) else _read(os.fspath(source))
        for part in parts:
            whole.documents += part.documents
            whole.findings += part.findings
    return whole


def _read_dict(manifest: Mapping[str, Any]) -> Reading:
    """A dictionary gets the checks that a file does, less the line numbers."""
    origin = "<manifest>"
    try:
        reading = parse(json.dumps(dict(manifest), allow_nan=False).encode(), origin)
    except (TypeError, ValueError) as error:
        return _refused(origin, f"{error}: use only dictionaries, lists, strings and numbers")
    return Reading(
        [Document(document.body, origin) for document in reading.documents],
        [replace(finding, line=None) for finding in reading.findings],
    )


def _read(source: str) -> Iterator[Reading]:
    try:
        if source == "-" and sys.stdin is None:
            yield _refused(_STDIN, "is closed: pipe a manifest in, or name a file")
        elif source == "-":
            yield parse(sys.stdin.buffer.read(MAX_FILE_BYTES + 1), _STDIN)
        elif "://" in source:
            yield _refused(source, "is a URL: download it, or pipe it in and give - as the file")
        elif source == "":
            yield _refused('""', "is an empty name: give a file, a folder or -")
        elif Path(source).is_dir():
            yield from _read_folder(Path(source))
        else:
            yield _read_file(Path(source))
    except OSError as error:
        yield _unreadable(source, error)


def _read_folder(folder: Path) -> Iterator[Reading]:
    files = sorted(path for path in folder.iterdir() if path.suffix in _SUFFIXES)
    readings = [_read_file(path) for path in files if not path.is_dir()]
    if not readings:
        yield _refused(folder, "holds no .yaml, .yml or .json file: name a manifest")
    any_documents = any(reading.documents for reading in readings)
    for reading in readings:
        # A file that is all commented out should not stop its neighbours.
        if any_documents and [finding.problem for finding in reading.findings] == [_EMPTY]:
            reading.findings = [replace(reading.findings[0], problem=replace(_EMPTY, warning=True))]
        yield reading


def _read_file(path: Path) -> Reading:
    try:
        with path.open("rb") as file:
            return parse(file.read(MAX_FILE_BYTES + 1), str(path))
    except OSError as error:
        return _unreadable(path, error)


def _unreadable(source: str | Path, error: OSError) -> Reading:
    if isinstance(error, FileNotFoundError):
        return _refused(source, "no such file or folder: check the path")
    message = f"cannot be read ({error.strerror}): check the path and its permissions"
    return _refused(source, message)


def _refused(source: str | Path, message: str) -> Reading:
    return Reading(findings=[LocatedProblem(str(source), None, Problem((), message))])


def parse(data: bytes, origin: str) -> Reading:
    """The documents in a file's bytes. Never raises: whatever is wrong is among the findings."""
    builder = TreeBuilder()
    reading = Reading()
    try:
        _build(_decode(data), builder)
    except Unreadable as error:
        reading.findings.append(LocatedProblem(origin, error.line, Problem((), str(error))))
    reading.findings += [
        LocatedProblem(origin, line, problem) for line, problem in builder.problems
    ]
    for root in builder.roots:
        if root.value is not None:
            _collect(root, origin, reading, {})
    if not reading.documents and not reading.findings:
        reading.findings.append(LocatedProblem(origin, None, _EMPTY))
    reading.findings.sort(key=lambda finding: finding.line or 0)
    return reading


class _Decoder(Reader):
    """PyYAML's reader, which takes UTF-8, and UTF-16 with a byte order mark, as kubectl does."""

    def check_printable(self, data: str) -> None:
        """Left to `_decode`, which can give the line, and allows what JSON allows."""


def _decode(data: bytes) -> str:
    """The text, with plain line ends and no byte order marks."""
    if len(data) > MAX_FILE_BYTES:
        message = f"is larger than {MAX_FILE_BYTES // MIB} MiB, which is the limit: split it"
        raise Unreadable(None, message)
    try:
        text: str = _Decoder(data).buffer.removesuffix("\0")
    except ReaderError as error:
        if error.encoding == "utf-8" and b"\0" in data:
            raise Unreadable(None, _BINARY) from None
        line = data.count(b"\n", 0, error.position) + 1
        message = f"byte 0x{error.character:02x} is not {error.encoding.upper()}"
        raise Unreadable(line, f"{message}: save the file as UTF-8") from None
    # Joining files with `cat` leaves a byte order mark at the start of each.
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    text = text.lstrip("\ufeff").replace("\n\ufeff", "\n")
    if "\0" in text:
        raise Unreadable(None, _BINARY)
    if control := _CONTROL.search(text):
        line = text.count("\n", 0, control.start()) + 1
        raise Unreadable(line, f"holds the control character U+{ord(control[0]):04X}: remove it")
    return text


def _build(text: str, builder: TreeBuilder) -> None:
    if not re.match(r'\s*(\[\s*)?\{\s*"', text):
        build_yaml(text, builder)
    elif (error := json_error(text)) is None:
        build_json(text, builder)
    else:
        # JSON with comments, or between `---` lines, is still YAML.
        try:
            build_yaml(text, builder)
        except Unreadable as yaml_error:
            raise (yaml_error if "\n---" in text else error) from None


def _collect(node: TreeNode, origin: str, reading: Reading, inherited: dict[str, str]) -> None:
    if not isinstance(node.value, dict):
        message = "is not a manifest: it should be a mapping, with apiVersion and kind"
        if isinstance(node.value, list):
            message = "is a list, not an object: separate objects with ---, or use kind: List"
        reading.findings.append(LocatedProblem(origin, node.line, Problem((), message)))
        return
    document = Document(inherited | node.plain(), origin, node)
    kind = document.body.get("kind")
    items = node.child("items")
    if isinstance(kind, str) and kind.endswith("List") and items is not None:
        # The API server leaves the type out of a typed list's items.
        item_type = {}
        if kind != "List" and isinstance(version := document.body.get("apiVersion"), str):
            item_type = {"apiVersion": version, "kind": kind.removesuffix("List")}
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


def _type_problems(body: dict[str, object]) -> list[Problem]:
    problems = []
    for key in ("apiVersion", "kind"):
        value = body.get(key)
        near = [name for name in body if name.replace("_", "").lower() == key.lower()]
        if value is None and near and key not in near:
            problems.append(Problem((near[0],), f"unknown field: did you mean {key}?", meant=key))
        elif value in (None, ""):
            problems.append(Problem((key,), "is required: add it, or remove a stray --- above"))
        elif not isinstance(value, str):
            problems.append(Problem((key,), "must be a string: write its name"))
    return problems
