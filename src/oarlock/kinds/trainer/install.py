"""What a cluster needs for TrainJobs, beside their own CRD."""

from collections.abc import Iterator

from oarlock.kinds.crd import ANY_OBJECT, COUNT, definition, object_of
from oarlock.kinds.jobset.kind import JOBSET
from oarlock.kinds.owned import binding
from oarlock.kinds.trainer.spec import RUNTIMES, RuntimeSpec
from oarlock.kinds.trainer.stock import RELEASE
from oarlock.kube.resources import ROLES
from oarlock.manifest.schema.openapi import structural_schema
from oarlock.model.job import Json
from oarlock.model.podspec import new_object

_PUBLIC = "kubeflow-trainer-public"


def other_crds() -> Iterator[Json]:
    for resource in RUNTIMES.values():
        yield definition(resource, {"spec": structural_schema(RuntimeSpec)})
    # Kueue watches JobSets for the sake of TrainJobs, and cannot start without their CRD. This
    # one prunes nothing, since it may land on a cluster where JobSet's own controller runs.
    job = object_of(replicas=COUNT | {"default": 1}) | ANY_OBJECT
    spec = object_of(replicatedJobs={"type": "array", "items": job}) | ANY_OBJECT
    yield definition(
        JOBSET.resource,
        {"spec": spec, "status": ANY_OBJECT},
        subresources=JOBSET.subresources(),
        additionalPrinterColumns=list(JOBSET.columns),
    )


def sdk_objects() -> Iterator[Json]:
    """The SDK reads a version from here, and warns if it cannot."""
    yield new_object("v1", "ConfigMap", _PUBLIC, data={"kubeflow_trainer_version": RELEASE})
    rule = {"apiGroups": [""], "resources": ["configmaps"], "resourceNames": [_PUBLIC]}
    yield new_object(ROLES.api_version, "Role", _PUBLIC, rules=[rule | {"verbs": ["get"]}])
    everyone = {"apiGroup": ROLES.group, "kind": "Group", "name": "system:authenticated"}
    yield new_object(ROLES.api_version, "RoleBinding", _PUBLIC, **binding(_PUBLIC, everyone))
