"""One generation of a job's manifest, loaded together with the objects that it names."""

from contextlib import suppress
from typing import NamedTuple

from oarlock.kinds.kind import Kind, MissingReference
from oarlock.kube.api import Api
from oarlock.kube.errors import Forbidden, NotFound
from oarlock.model.cause import Cause, Obstacle
from oarlock.model.cluster import ClusterConfig
from oarlock.model.job import Job, Json
from oarlock.model.problem import InvalidJob
from oarlock.model.settings import Settings
from oarlock.model.text import one_line
from oarlock.pods.build import Builder
from oarlock.pods.gang import fallback_note
from .batches import compute
from .watches import JobKey


class LoadedSpec(NamedTuple):
    job: Job
    # None for a job that is blocked.
    builder: Builder | None = None
    # Why the job does not get the scheduler that it names.
    note: str | None = None
    # What we doubt in the manifest, and leave to the API server to judge.
    doubts: str = ""

    @property
    def lacks_reference(self) -> bool:
        return self.job.blocked is not None and self.job.blocked.cause is Cause.MISSING_OBJECT


def generation(manifest: Json) -> object:
    """Differs when the manifest must be loaded again."""
    return [manifest["metadata"].get(key) for key in ("uid", "generation", "labels", "annotations")]


async def load_spec(
    api: Api, key: JobKey, manifest: Json, defaults: Settings, config: ClusterConfig
) -> LoadedSpec:
    referenced = []
    for resource, name, *_ in key.kind.references(manifest):
        with suppress(NotFound) if resource.namespaced else suppress(NotFound, Forbidden):
            referenced.append(await api.get(resource, key.namespace, name))
    return await compute(_translate, key.kind, manifest, referenced, defaults, config)


def _translate(
    kind: Kind, manifest: Json, referenced: list[Json], defaults: Settings, config: ClusterConfig
) -> LoadedSpec:
    try:
        workload = kind.load(manifest, defaults, referenced, strict=False)
        builder = Builder(workload, config)
    except MissingReference as error:
        why = Obstacle(Cause.MISSING_OBJECT, one_line(f"The job waits for an object. {error}"))
    except InvalidJob as error:
        why = Obstacle(Cause.INVALID, one_line(f"The job is invalid. {error}", 2000))
    else:
        doubts = "; ".join(str(problem) for problem in workload.problems if problem.advisory)
        note = fallback_note(workload, config)
        return LoadedSpec(workload.job, builder, note, one_line(doubts, 1000))
    return LoadedSpec(kind.load_blocked(manifest, why))
