"""From paths in a container to the paths that stand for them on this machine."""

import os
import posixpath
import re
from collections.abc import Mapping
from pathlib import Path

# Not the tail of another path or of a URL; but `${DIR:-/data}` and `file:///data` are paths.
_BEFORE = r"(?:(?<![\w./~*})-])|(?<=:-)|(?<=file://))"
_AFTER = r"(?![\w.+@~-])"


def normal(path: str) -> str:
    return posixpath.normpath("/" + path.lstrip("/"))


def exists(path: str | Path) -> bool:
    """Unlike Path.exists, it returns False where permission is denied, and never raises."""
    return "\0" not in str(path) and os.access(path, os.F_OK)


class PathMap:
    """Of two paths that both match, the longer wins, as with nested mounts."""

    def __init__(self, places: Mapping[str, Path]) -> None:
        self._places = {normal(inside): str(outside) for inside, outside in places.items()}
        # A lone slash in a script is more often a division sign than the root, so it is not mapped.
        self._places.pop("/", None)
        known = "|".join(map(re.escape, sorted(self._places, key=len, reverse=True)))
        self._pattern = re.compile(f"{_BEFORE}(?:{known or '(?!)'}){_AFTER}")

    def rewrite(self, text: str) -> str:
        return self._pattern.sub(lambda match: self._places[match[0]], text)

    def named_in(self, text: str) -> set[str]:
        return set(self._pattern.findall(text))
