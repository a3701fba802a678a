"""Whose snapshot it is. Only the code, the arguments and the shape that made one load it."""

from __future__ import annotations

import hashlib
import json
import os
import re
import sys
from typing import Any

# The flags that a launcher or a restart changes, and that do not change what is trained.
_PASSING = re.compile(
    r"--?((local|node|machine)[-_]?rank|rdzv.*|resume.*|dist[-_]url|init[-_]method"
    r"|(master|main[-_]process)[-_]?(addr|address|ip|port))"
)
# In a local run, a pod's own volumes lie in a folder that is named for its attempt.
_POD_FOLDER = re.compile(r"/volumes/pods/[\w-]+/\d+/")
_INSTALLED = re.compile(r"/(site|dist)-packages/")
_CONFIGURATION = (".yaml", ".yml", ".toml")

# What differs, by its key in an identity.
_ASPECTS = {
    "ranks": "is of another number of ranks",
    "version": "is of another version",
    "shape": "is of a model or an optimizer of another shape",
    "arguments": "was made with other arguments",
    "settings": "was made with other settings of the optimizer, the schedule or the data",
}


def digest(value: Any) -> str:
    data = value if isinstance(value, bytes) else json.dumps(value, default=str).encode()
    return hashlib.blake2b(data, digest_size=8).hexdigest()


def script() -> str:
    """The script's name, fit for a folder."""
    path = getattr(sys.modules["__main__"], "__file__", None) or "script"
    return re.sub(r"[^\w-]", "_", os.path.splitext(os.path.basename(path))[0])[:60]


def steady(text: str) -> str:
    """Without what a new pod changes in a path."""
    return _POD_FOLDER.sub("/", text)


def arguments() -> list[str]:
    return list(map(steady, _arguments()))


def _arguments() -> list[str]:
    found, is_value = [], False
    for word in sys.argv[1:]:
        flag, equals, _ = word.partition("=")
        if _PASSING.fullmatch(flag):
            is_value = not equals
            continue
        if not is_value or word.startswith("-"):
            found.append(word)
        is_value = False
    return found


def code() -> dict[str, str]:
    """A checksum of each imported file that is no installed package's, and of each named config."""
    standard = os.path.dirname(os.__file__)
    paths = {}
    for name, module in list(sys.modules.items()):
        path = _file_of(module)
        if not path or name.split(".")[0] in ("oarlock", "oarlock_library", "oarlock_probe"):
            continue
        is_own = not (_INSTALLED.search(path) or path.startswith(standard))
        if name == "__main__" or (is_own and path.endswith(".py") and name != "sitecustomize"):
            paths[name] = path
    named = (word.rpartition("=")[2] for word in _arguments())
    paths.update({steady(path): path for path in named if path.endswith(_CONFIGURATION)})
    if sys.argv[0] == "-c":
        with open("/proc/self/cmdline", "rb") as line:
            found = {"__main__": digest(line.read().partition(b"\0-c\0")[2].split(b"\0")[0])}
    else:
        found = {}
    for name, path in paths.items():
        if os.path.isfile(path):
            with open(path, "rb") as file:
                found[name] = digest(file.read())
    return found


def combine(every: list[dict[str, Any]]) -> dict[str, Any]:
    """The job's identity, from those of its ranks."""
    files: dict[str, set[str]] = {}
    for own in every:
        for name, checksum in own["code"].items():
            files.setdefault(name, set()).add(checksum)
    combined: dict[str, Any] = {"ranks": len(every)}
    combined["code"] = {name: digest(sorted(checksums)) for name, checksums in files.items()}
    for aspect in _ASPECTS.keys() - combined.keys():
        values = [own.get(aspect) for own in every]
        combined[aspect] = digest(values) if any(values) else None
    return combined


def difference(stored: dict[str, Any], ours: dict[str, Any]) -> str:
    """Why a snapshot is not ours, to follow its name. Empty if it is."""
    for aspect, text in _ASPECTS.items():
        theirs = stored.get(aspect)
        # A script that has loaded its own checkpoint no longer shows the settings it began with.
        is_known = aspect != "settings" or (theirs and ours[aspect])
        if is_known and theirs != ours[aspect]:
            return text
    # An attempt may import what another had no need of, such as the code that downloads the data.
    for name, checksum in sorted(ours["code"].items()):
        if stored.get("code", {}).get(name, checksum) != checksum:
            return f"is of other code ({'the script' if name == '__main__' else name} has changed)"
    return ""


def _file_of(module: object) -> str:
    """Not with `getattr`, which makes a lazy module import itself."""
    if not issubclass(type(module), type(sys)):
        return ""
    path = object.__getattribute__(module, "__dict__").get("__file__")
    return path if isinstance(path, str) else ""
