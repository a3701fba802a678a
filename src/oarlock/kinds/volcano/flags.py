"""Plugins and their arguments, which are Go flags with one token per list item."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from oarlock.manifest.schema.advice import did_you_mean
from oarlock.model.problem import FieldPath, Problem
from oarlock.model.text import GO_BOOLEANS

Flags = dict[str, Any]

# Each flag's type is that of its default.
DEFAULTS: Mapping[str, Flags] = {
    "env": {},
    "svc": {
        "publish-not-ready-addresses": False,
        "disable-network-policy": False,
        "inject-hosts-env": True,
    },
    "ssh": {
        "ssh-key-file-path": "/root/.ssh",
        "ssh-private-key": "",
        "ssh-public-key": "",
        "ssh-port": 22,
    },
    "pytorch": {
        "master": "master",
        "worker": "worker",
        "port": 23456,
        # Volcano's default is not to wait. We always do, unless the manifest says false.
        "wait-master-enabled": True,
        "wait-master-timeout": 0,
        "wait-master-image": "",
    },
    "tensorflow": {**{role: role for role in ("ps", "worker", "chief", "evaluator")}, "port": 2222},
    "mpi": {"master": "master", "worker": "worker", "port": 22},
}
# The flags of each framework plugin that name tasks whose replicas are ranks.
RANK_FLAGS = {
    "pytorch": ("master", "worker"),
    "tensorflow": ("ps", "worker", "chief", "evaluator"),
    "mpi": ("master", "worker"),
}
_IMPLIED = {"pytorch": ("svc",), "tensorflow": ("svc",), "mpi": ("svc", "ssh")}


def read_plugins(
    written: Mapping[str, Sequence[str] | None], problems: list[Problem]
) -> dict[str, Flags]:
    """The active plugins, implied ones too, each with all of its flags."""
    plugins: dict[str, Flags] = {}
    for name, arguments in written.items():
        path = ("spec", "plugins", name)
        if name not in DEFAULTS:
            message = f"the plugin {name} is not supported: {_hint(name, DEFAULTS)}"
            problems.append(Problem(path, message))
            continue
        given = dict(_parse(arguments or (), DEFAULTS[name], path, problems))
        if given.get("wait-master-enabled"):
            given.setdefault("wait-master-timeout", 300)
        plugins[name] = DEFAULTS[name] | given
    for implied in (needed for name in written for needed in _IMPLIED.get(name, ())):
        plugins.setdefault(implied, DEFAULTS[implied])
    return plugins


def _parse(
    arguments: Sequence[str], known: Flags, path: FieldPath, problems: list[Problem]
) -> Iterator[tuple[str, object]]:
    tokens = enumerate(arguments)
    for index, token in tokens:
        name, has_value, text = token.lstrip("-").partition("=")
        try:
            if not token.startswith("-") or name not in known:
                raise ValueError(f"the flag {token} is not supported: {_hint(name, known, '--')}")
            if not has_value:
                text = "true" if isinstance(known[name], bool) else next(tokens, (0, ""))[1]
            yield name, _value(name, text, known[name])
        except ValueError as error:
            problems.append(Problem((*path, index), str(error)))


def _value(name: str, text: str, default: object) -> object:
    if isinstance(default, bool):
        if text.lower() not in GO_BOOLEANS:
            raise ValueError(f"--{name} must be true or false")
        return GO_BOOLEANS[text.lower()]
    if isinstance(default, int):
        most = 65535 if name.endswith("port") else 10**8
        if not (text.isdecimal() and len(text) < 10 and 1 <= int(text) <= most):
            raise ValueError(f"--{name} must be a number from 1 to {most}")
        return int(text)
    if not text:
        raise ValueError(f"--{name} needs a value: write --{name}=VALUE")
    return text


def _hint(word: str, known: Mapping[str, object], prefix: str = "") -> str:
    listed = f"use {', '.join(prefix + name for name in known)}" if known else "it takes none"
    return did_you_mean(word, known, prefix) or listed
