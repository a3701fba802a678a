"""Jobs as a user names them: by NAME, by KIND/NAME, or by the file that they came from."""

from collections.abc import Sequence
from typing import NamedTuple

from oarlock.client.errors import JobArgumentError, JobNotFound, ManifestError
from oarlock.client.source.loading import read
from oarlock.kinds.kind import Kind
from oarlock.kinds.registry import KINDS, kind_named, kind_of
from oarlock.manifest import Document
from oarlock.model.problem import Problem


class Reference(NamedTuple):
    """A job as a user names it. What is left out is looked for, or taken from the context."""

    name: str
    kind: Kind | None = None
    namespace: str | None = None

    @classmethod
    def parse(cls, text: str) -> "Reference":
        """From NAME or KIND/NAME."""
        prefix, slash, name = text.rpartition("/")
        kind = kind_named(prefix)
        if not name or (slash and kind is None):
            kinds = ", ".join(known.title.lower() for known in KINDS)
            raise JobNotFound(f'"{text}" is not NAME or KIND/NAME; the kinds are {kinds}')
        return cls(name, kind)


def references(
    names: Sequence[str], files: Sequence[str]
) -> tuple[list[Reference], list[Document]]:
    """The jobs named, and the files' other objects. A job need not be valid to be named."""
    if not names and not files:
        raise JobArgumentError("give NAME, KIND/NAME or -f FILE")
    found, others = list(map(Reference.parse, names)), []
    reading = read(files)
    errors = [finding for finding in reading.findings if not finding.problem.warning]
    for document in reading.documents:
        kind, metadata = kind_of(document.body), document.body.get("metadata")
        fields = metadata if isinstance(metadata, dict) else {}
        if kind is None:
            others.append(document)
        elif name := fields.get("name"):
            found.append(Reference(str(name), kind, str(fields.get("namespace") or "")))
        else:
            advice = "is missing, so the file names no one job: give its name, from `oarlock get`"
            errors.append(document.locate(Problem(("metadata", "name"), advice)))
    if errors or not found:
        raise ManifestError(errors or [f"{', '.join(files)}: holds no training job"])
    return found, others
