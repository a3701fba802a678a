"""The ConfigMaps, Secrets and PVCs that a run's pods can refer to."""

import base64
import re
from collections.abc import Iterable

from oarlock.model.job import Json

_KEY = re.compile(r"(?!\.$|\.\.)[-._a-zA-Z0-9]+")
USED_KINDS = ("ConfigMap", "Secret", "PersistentVolumeClaim")
# Where each kind has its base64 entries, and its plain ones.
_FIELDS = {"ConfigMap": ("binaryData", "data"), "Secret": ("data", "stringData")}


class Unresolved(Exception):
    """A pod refers to something that is not here. The message gives the remedy."""


class Sources:
    def __init__(self, documents: Iterable[Json], namespace: str | None) -> None:
        """A job that names no namespace may be applied to any, so it sees every document."""
        self._namespace = namespace
        self._documents: dict[tuple[str, str], Json] = {}
        self.update(documents)

    def update(self, documents: Iterable[Json]) -> bool:
        """Add or replace documents. Returns whether anything changed."""
        before = dict(self._documents)
        for document in documents:
            metadata = document.get("metadata")
            if document.get("kind") in USED_KINDS and isinstance(metadata, dict):
                namespace = metadata.get("namespace")
                if not (namespace and self._namespace) or namespace == self._namespace:
                    self._documents[document["kind"], str(metadata.get("name"))] = document
        return self._documents != before

    def has_pvc(self, name: str) -> bool:
        return ("PersistentVolumeClaim", name) in self._documents

    def entries(self, kind: str, reference: Json) -> dict[str, bytes]:
        name = _name(reference)
        if document := self._documents.get((kind, name)):
            return _decode(document, f'{kind} "{name}"')
        if reference.get("optional"):
            return {}
        where = f" of namespace {self._namespace}" if self._namespace else ""
        raise Unresolved(
            f'{kind} "{name}"{where} is not in the files given: add the file that holds it'
        )

    def entry(self, kind: str, reference: Json, key: str) -> bytes | None:
        entries = self.entries(kind, reference)
        if key in entries or reference.get("optional"):
            return entries.get(key)
        remedy = f"add it, or use one of {', '.join(entries)}" if entries else "add it"
        raise Unresolved(f'{kind} "{_name(reference)}" has no key "{key}": {remedy}')


def _name(reference: Json) -> str:
    return str(reference.get("secretName") or reference.get("name", ""))


def _decode(document: Json, title: str) -> dict[str, bytes]:
    entries = {}
    encoded, plain = _FIELDS[document["kind"]]
    for field in (encoded, plain):
        written = document.get(field) or {}
        if not isinstance(written, dict):
            raise Unresolved(f"{field} of {title} is not a mapping: write it as key: value")
        for key, value in written.items():
            where = f'{field}["{key}"] of {title}'
            if not _KEY.fullmatch(str(key)):
                raise Unresolved(f"{where} has a bad key: use letters, digits, -, _ and .")
            if not isinstance(text := "" if value is None else value, str):
                raise Unresolved(f"{where} is not a string: put it in quotes")
            try:
                entries[key] = text.encode() if field == plain else _from_base64(text)
            except ValueError:
                raise Unresolved(f"{where} is not base64: encode it, or use {plain}") from None
    return entries


def _from_base64(text: str) -> bytes:
    return base64.b64decode("".join(text.splitlines()), validate=True)
