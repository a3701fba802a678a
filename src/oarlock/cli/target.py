"""The cluster and the jobs that a command is aimed at."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple, TypeVar

import typer

from oarlock.client.cluster import Access, Cluster, Reference
from oarlock.client.errors import ManifestError
from oarlock.client.loading import read
from oarlock.kinds.registry import kind_of
from oarlock.manifest import Document
from oarlock.model.problem import Problem

T = TypeVar("T")


class Target(NamedTuple):
    namespace: str | None
    context: str | None
    kubeconfig: str | None

    def use(self, work: Callable[[Cluster], Awaitable[T]]) -> T:
        async def connected() -> T:
            access = await Access.load(*self)
            async with access.connect() as cluster:
                return await work(cluster)

        return asyncio.run(connected())


def references(
    words: Sequence[str], files: Sequence[str]
) -> tuple[list[Reference], list[Document]]:
    """The jobs named, and the files' other objects. A job need not be valid to be named."""
    if not words and not files:
        raise typer.BadParameter("give NAME, KIND/NAME or -f FILE", param_hint="JOB")
    found, others = list(map(Reference.parse, words)), []
    reading = read(files)
    faults = [each for each in reading.findings if not each.problem.warning]
    for document in reading.documents:
        kind, metadata = kind_of(document.body), document.body.get("metadata")
        fields = metadata if isinstance(metadata, dict) else {}
        if kind is None:
            others.append(document)
        elif name := fields.get("name"):
            found.append(Reference(str(name), kind, str(fields.get("namespace") or "")))
        else:
            advice = "is missing, so the file names no one job: give its name, from `oarlock get`"
            faults.append(document.locate(Problem(("metadata", "name"), advice)))
    if faults or not found:
        raise ManifestError(faults or [f"{', '.join(files)}: holds no training job"])
    return found, others
