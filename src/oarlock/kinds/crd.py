"""CustomResourceDefinitions, from the same models that validate manifests."""

from oarlock.kinds.kind import Kind
from oarlock.manifest.schema.openapi import structural_schema
from oarlock.model import record
from oarlock.model.job import Json
from oarlock.model.podspec import new_object


def crd(kind: Kind) -> Json:
    version = kind.crd_version()
    status = version.pop("status")
    status["properties"][record.KEY] = {
        "description": "What the operator remembers: attempts, retries and their causes.",
        "type": "object",
        "x-kubernetes-preserve-unknown-fields": True,
    }
    ours = f".status.{record.KEY}"
    version["additionalPrinterColumns"] += [
        {"name": "Restarts", "type": "integer", "jsonPath": f"{ours}.restarts", "priority": 1},
        {"name": "Message", "type": "string", "jsonPath": f"{ours}.message", "priority": 1},
    ]
    properties = {
        "apiVersion": {"type": "string"},
        "kind": {"type": "string"},
        "metadata": {"type": "object"},
        "spec": structural_schema(kind.spec),
        "status": status,
    }
    names: Json = {
        "kind": kind.name,
        "listKind": f"{kind.name}List",
        "plural": kind.plural,
        "singular": kind.name.lower(),
    }
    if kind.short_names:
        names["shortNames"] = list(kind.short_names)
    schema = {"openAPIV3Schema": {"type": "object", "properties": properties}}
    served = {"name": kind.version, "served": True, "storage": True, "schema": schema, **version}
    spec = {"group": kind.group, "scope": "Namespaced", "names": names, "versions": [served]}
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
