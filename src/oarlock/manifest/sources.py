"""Files, folders and standard input, as `kubectl -f` takes them."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from oarlock.manifest.document import Finding, Reading
from oarlock.manifest.limits import MAX_FILE_BYTES
from oarlock.manifest.manifests import EMPTY, parse
from oarlock.model.problem import Problem

_SUFFIXES = (".yaml", ".yml", ".json")
_STDIN = "<stdin>"


def read(sources: Sequence[str | Path]) -> Reading:
    """Reads files, folders (not their subfolders) and "-". Never raises."""
    whole = Reading()
    for source in sources:
        for part in _read_source(source):
            whole.documents += part.documents
            whole.findings += part.findings
    return whole


def _read_source(source: str | Path) -> Iterator[Reading]:
    try:
        if source == "-":
            yield _read_standard_input()
        elif "://" in str(source):
            yield _refused(source, "is a URL: download it, or pipe it in and give - as the file")
        elif source == "":
            yield _refused('""', "is an empty name: give a file, a folder or -")
        elif Path(source).is_dir():
            yield from _read_folder(Path(source))
        else:
            yield _read_file(Path(source))
    except OSError as error:
        yield _unreadable(source, error)


def _read_standard_input() -> Reading:
    if sys.stdin is None:
        return _refused(_STDIN, "is closed: pipe a manifest in, or name a file")
    return parse(sys.stdin.buffer.read(MAX_FILE_BYTES + 1), _STDIN)


def _read_folder(folder: Path) -> Iterator[Reading]:
    files = sorted(path for path in folder.iterdir() if path.suffix in _SUFFIXES)
    readings = [_read_file(path) for path in files if not path.is_dir()]
    if not readings:
        yield _refused(folder, "holds no .yaml, .yml or .json file: name a manifest")
    any_documents = any(reading.documents for reading in readings)
    for reading in readings:
        # A file that is all commented out should not stop its neighbours.
        if any_documents and [each.problem for each in reading.findings] == [EMPTY]:
            reading.findings = [replace(reading.findings[0], problem=replace(EMPTY, warning=True))]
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
    return _refused(
        source, f"cannot be read ({error.strerror}): check the path and its permissions"
    )


def _refused(source: str | Path, message: str) -> Reading:
    return Reading(findings=[Finding(str(source), None, Problem((), message))])
