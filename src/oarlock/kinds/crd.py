"""CustomResourceDefinitions, from the same models that validate manifests."""

from oarlock.kinds.kind import Kind
from oarlock.manifest.schema.openapi import structural_schema
from oarlock.model import record
from oarlock.model.job import Json
from oarlock.model.podspec import new_object

TEXT = {"type": "string"}
TIME = {"type": "string", "format": "date-time"}
COUNT = {"type": "integer", "format": "int32"}
ANY_OBJECT = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


def object_of(**properties: Json) -> Json:
    return {"type": "object", "properties": properties}


def map_of(values: Json) -> Json:
    return {"type": "object", "additionalProperties": values}


def column(name: str, type_: str, path: str, **options: int) -> Json:
    return {"name": name, "type": type_, "jsonPath": path, **options}


def crd(kind: Kind) -> Json:
    description = "What the operator remembers: attempts, retries and their causes."
    status = kind.status_fields() | {record.KEY: {"description": description, **ANY_OBJECT}}
    schema = object_of(apiVersion=TEXT, kind=TEXT, metadata={"type": "object"})
    schema["properties"] |= {"spec": structural_schema(kind.spec), "status": object_of(**status)}
    version = {
        "name": kind.version,
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": schema},
        "subresources": kind.subresources(),
        "additionalPrinterColumns": [
            *kind.columns,
            column("Restarts", "integer", f".status.{record.KEY}.restarts", priority=1),
            column("Message", "string", f".status.{record.KEY}.message", priority=1),
        ],
    }
    names: Json = {
        "kind": kind.name,
        "listKind": f"{kind.name}List",
        "plural": kind.plural,
        "singular": kind.name.lower(),
    }
    if kind.short_names:
        names["shortNames"] = list(kind.short_names)
    spec = {"group": kind.group, "scope": "Namespaced", "names": names, "versions": [version]}
    name = f"{kind.plural}.{kind.group}"
    return new_object("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, spec=spec)


def keeps_our_status(installed: Json, kind: Kind) -> bool:
    """Whether an installed CRD would store `status.oarlock` rather than prune it."""
    for version in installed["spec"]["versions"]:
        if version["name"] == kind.version:
            root = version.get("schema", {}).get("openAPIV3Schema", {})
            status = root.get("properties", {}).get("status", root)
            ours = status.get("properties", {}).get(record.KEY, status)
            return bool(ours.get("x-kubernetes-preserve-unknown-fields"))
    return False
