"""CustomResourceDefinitions, from the same models that validate manifests."""

from collections.abc import Sequence
from operator import itemgetter

from oarlock.kube.resources import Resource
from oarlock.manifest.schema.fields import PRESERVE
from oarlock.manifest.schema.openapi import structural_schema
from oarlock.model import record
from oarlock.model.job import Json
from oarlock.model.podspec import new_object
from .kind import DIALECT, Kind

TEXT = {"type": "string"}
TIME = {"type": "string", "format": "date-time"}
COUNT = {"type": "integer", "format": "int32"}
ANY_OBJECT = {"type": "object", PRESERVE: True}

_OTHER_VERSION = "the job exists in another apiVersion: delete it first, or give this a new name"


def object_of(**properties: Json) -> Json:
    return {"type": "object", "properties": properties}


def map_of(values: Json) -> Json:
    return {"type": "object", "additionalProperties": values}


def column(name: str, type_: str, path: str, **options: int) -> Json:
    return {"name": name, "type": type_, "jsonPath": path, **options}


def crds_of(kinds: Sequence[Kind]) -> list[Json]:
    """The kinds' own CRDs, and then the others that they need."""
    found: dict[str, Json] = {}
    for made in map(crd, kinds):
        name = made["metadata"]["name"]
        found[name] = _shared(found[name], made) if name in found else made
    return [*found.values(), *(other for kind in kinds for other in kind.other_crds())]


def _shared(older: Json, newer: Json) -> Json:
    """One CRD for two versions that mean different things, with no conversion webhook.

    The server hands out a stored object in either version, and drops what that version's schema
    lacks. So each gets the fields of both, and a marker that it fills in with its own name.
    """
    versions = sorted(
        (*older["spec"]["versions"], *newer["spec"]["versions"]), key=itemgetter("name")
    )
    specs = [version["schema"]["openAPIV3Schema"]["properties"]["spec"] for version in versions]
    union = specs[0]["properties"] | specs[1]["properties"]
    for version, spec in zip(versions, specs, strict=True):
        marker = {
            **TEXT,
            "description": "The version in which the job was written. The server sets it.",
            "default": version["name"],
            "enum": [each["name"] for each in versions],
            "x-kubernetes-validations": [{"rule": "self == oldSelf", "message": _OTHER_VERSION}],
        }
        spec["properties"] = union | spec["properties"] | {DIALECT: marker}
        # The newer kind's own controller stores its own version.
        version["storage"] = version is versions[-1]
    return older | {"spec": older["spec"] | {"versions": versions}}


def crd(kind: Kind) -> Json:
    description = "What the operator remembers: attempts, retries and their causes."
    status = kind.status_fields | {record.KEY: {"description": description, **ANY_OBJECT}}
    restarts = column("Restarts", "integer", f".status.{record.KEY}.restarts", priority=1)
    has_restarts = any(own["name"] == restarts["name"] for own in kind.columns)
    made = definition(
        kind.resource,
        {"spec": structural_schema(kind.spec), "status": object_of(**status)},
        subresources=kind.subresources(),
        additionalPrinterColumns=[
            *kind.columns,
            *([] if has_restarts else [restarts]),
            column("Message", "string", f".status.{record.KEY}.message", priority=1),
        ],
    )
    if kind.short_names:
        made["spec"]["names"]["shortNames"] = list(kind.short_names)
    return made


def definition(resource: Resource, fields: dict[str, Json], **of_version: object) -> Json:
    """A CRD of one version, whose objects have these `fields` beside their metadata."""
    schema = object_of(apiVersion=TEXT, kind=TEXT, metadata={"type": "object"}, **fields)
    version = {
        "name": resource.version,
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": schema},
        **of_version,
    }
    names = {
        "kind": resource.kind,
        "listKind": f"{resource.kind}List",
        "plural": resource.plural,
        "singular": resource.kind.lower(),
    }
    scope = "Namespaced" if resource.namespaced else "Cluster"
    spec = {"group": resource.group, "scope": scope, "names": names, "versions": [version]}
    name = f"{resource.plural}.{resource.group}"
    return new_object("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, spec=spec)


def keeps_our_status(installed: Json, kind: Kind) -> bool:
    """Whether an installed CRD would store `status.oarlock` rather than prune it."""
    for version in installed["spec"]["versions"]:
        if version["name"] == kind.version:
            root = version.get("schema", {}).get("openAPIV3Schema", {})
            status = root.get("properties", {}).get("status", root)
            ours = status.get("properties", {}).get(record.KEY, status)
            return bool(ours.get(PRESERVE))
    return False
