"""Keeps the values of Secrets out of all that leaves the pod, other than the container's log."""

from __future__ import annotations

import base64
import json
import os
import re
from contextlib import suppress
from typing import Any, Iterable, Iterator
from urllib.parse import quote, quote_plus

from .processes import read
from .protocol import COPY_PREFIX, SECRET_NAME

MASK = "***"

# A shorter value is in every traceback, as are these words.
_SHORTEST = 4
_COMMON = ("true", "false", "none", "null")
# From this length a value is masked inside other words too, as is a part of one that was cut.
_DISTINCT = 8
# Larger files of a Secret's volume are data, and no credentials.
_LARGEST_FILE = 16 * 1024
# What a program may pick out of a value: a URL's password, and a token in a file of settings.
_PARTS = re.compile(r"://[^\s/:@]*:([^\s/@]+)@|(?<![\w+-])((?=[\w+-]*\d)[\w+-]{20,})")
# The runtime parses these, and refuses a report in which one is masked. A Secret may happen to
# hold such a word, or a database's address.
_OWN_FIELDS = {"phase", "address", "contacts", "look", "doing", "stopped_by", "reason", "loss"}
_RESERVED = "\n"
_MESSAGE_LENGTH = 2048


class Masker:
    def __init__(self, values: Iterable[str]) -> None:
        forms = {form.strip() for value in values for form in _forms(value)}
        telling = (form for form in forms if len(form) >= _SHORTEST and form.lower() not in _COMMON)
        self._secrets = sorted(telling, key=len, reverse=True)

    @classmethod
    def of_container(cls, env: dict[str, str], settings: dict[str, Any]) -> Masker:
        """`settings` name the variables and the paths that Secrets fill. Takes the copies out."""
        values = [env.pop(name) for name in list(env) if name.startswith(COPY_PREFIX)]
        named = settings.get("variables", ())
        values += (env[name] for name in env if name in named or _holds_secret(name, env[name]))
        return cls(
            [*values, *(text for path in settings.get("paths", ()) for text in _files(path))]
        )

    def text(self, text: str) -> str:
        for secret in self._secrets:
            if len(secret) >= _DISTINCT:
                text = _mask_cut(text.replace(secret, MASK), secret)
            elif secret in text:
                text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", MASK, text)
        return text

    def report(self, value: Any) -> Any:
        """A copy of a report, or of a part of one, with every text masked."""
        if not self._secrets:
            return value
        if isinstance(value, dict):
            return {k: v if k in _OWN_FIELDS else self.report(v) for k, v in value.items()}
        if isinstance(value, (list, tuple)):
            return [self.report(item) for item in value]
        return self.text(value) if isinstance(value, str) else value


class TerminationMessage:
    """The file that the kubelet puts in the pod's status. With no `path`, it is left alone."""

    def __init__(self, path: str | None) -> None:
        self._path = path
        self.last_words = ""

    def reserve(self) -> None:
        """If it were empty when the agent is killed, the kubelet would take the log instead."""
        self._write(_RESERVED)

    def finish(self, masker: Masker, output: str) -> None:
        """What the program wrote there, or else the end of its `output`, as the kubelet would."""
        if self._path:
            own = read(self._path).lstrip(_RESERVED)
            message = masker.text(own) or masker.text(output)[-_MESSAGE_LENGTH:]
            self._write(message + self.last_words or _RESERVED)

    def _write(self, text: str) -> None:
        if self._path:
            with suppress(OSError), open(self._path, "wb") as file:
                file.write(text.encode(errors="replace"))


def _holds_secret(name: str, value: str) -> bool:
    """A variable such as SSH_KEY_PATH only says where one is."""
    return bool(SECRET_NAME.search(name)) and not value.startswith("/") and len(value) >= _DISTINCT


def _forms(value: str) -> Iterator[str]:
    """The value as it is, as Python, JSON, a URL and an HTTP header spell it, and its parts."""
    value = value.strip()
    data = value.encode(errors="replace")
    yield from (value, repr(value)[1:-1], repr(data)[2:-1], json.dumps(value)[1:-1])
    yield from (quote(data, safe=""), quote_plus(data))
    if len(value) >= _DISTINCT:
        yield base64.b64encode(data).decode().rstrip("=")
    yield from (line for line in value.splitlines() if len(line.strip()) >= _DISTINCT)
    yield from (password or token for password, token in _PARTS.findall(value))


def _mask_cut(text: str, secret: str) -> str:
    """A log's tail and a long message are cut before they are masked, maybe inside the secret."""
    start = text.rfind(secret[:_DISTINCT], max(len(text) - len(secret), 0))
    if start >= 0 and secret.startswith(text[start:]):
        text = text[:start] + MASK
    last = text.find(secret[-_DISTINCT:], 0, len(secret))
    if last >= 0 and secret.endswith(text[: last + _DISTINCT]):
        text = MASK + text[last + _DISTINCT :]
    return text


def _files(path: str) -> Iterator[str]:
    inside = (os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names)
    for file in (path, *inside):
        with suppress(OSError, UnicodeError):
            if os.path.isfile(file) and os.path.getsize(file) <= _LARGEST_FILE:
                with open(file, encoding="utf-8") as opened:
                    yield opened.read()
