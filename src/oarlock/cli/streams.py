"""Standard output, standard error and the exit code."""

import json
import os
import sys
from collections.abc import Iterable, Sequence
from enum import IntEnum
from pathlib import Path
from typing import Any, TextIO

from oarlock.model.text import printable


class ExitCode(IntEnum):
    OK = 0
    FAILED = 1
    INVALID = 2
    # As a shell reports SIGINT and SIGPIPE.
    INTERRUPTED = 130
    PIPE_CLOSED = 141


def note(text: str) -> None:
    print(f"oarlock: {printable(text)}", file=sys.stderr)


def warn(findings: Iterable[object]) -> None:
    for finding in findings:
        print(printable(str(finding)), file=sys.stderr)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, default=lambda moment: moment.isoformat()), flush=True)


def as_list(objects: Sequence[dict[str, Any]]) -> dict[str, Any]:
    return {"apiVersion": "v1", "kind": "List", "items": list(objects)}


def is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") not in ("dumb", "unknown")


def reopen_closed() -> None:
    """After `>&-` Python has no stream, and the next file to be opened would take its number."""
    for number, name in ((1, "stdout"), (2, "stderr")):
        if getattr(sys, name) is None:
            nowhere = os.open(os.devnull, os.O_WRONLY)
            if nowhere != number:
                os.dup2(nowhere, number)
                os.close(nowhere)
            setattr(sys, name, os.fdopen(number, "w", closefd=False))


def abandon(stream: TextIO) -> None:
    """Send a stream that nobody reads to /dev/null, so that no later write fails."""
    with Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())
