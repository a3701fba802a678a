"""Our models as the structural schemas that a CustomResourceDefinition needs."""

from typing import Any

from pydantic import WithJsonSchema

from .fields import PRESERVE, Fields

Schema = dict[str, Any]

# A default that the API server does write into objects.
CRD_DEFAULT = "x-default"
# These leave a field's limits out of the CRD, so that the API server takes any value of its type.
ANY_TEXT = WithJsonSchema({"type": "string"})
ANY_NUMBER = WithJsonSchema({"type": "integer", "format": "int32"})


def structural_schema(model: type[Fields]) -> Schema:
    """The model's schema, without the defaults that the API server would write into every job."""
    schema = model.model_json_schema()
    return _convert(schema, schema.pop("$defs", {}))


def _convert(source: Schema, definitions: dict[str, Schema]) -> Schema:
    schema = _flatten(source, definitions)
    schema.pop("title", None)
    schema.pop("default", None)
    if CRD_DEFAULT in schema:
        schema["default"] = schema.pop(CRD_DEFAULT)
    if "const" in schema:
        schema["enum"] = [schema.pop("const")]
    if "items" in schema:
        schema["items"] = _convert(schema["items"], definitions)
    values = schema.pop("additionalProperties", True)
    if "properties" in schema:
        fields = schema["properties"].items()
        schema["properties"] = {name: _convert(field, definitions) for name, field in fields}
    elif isinstance(values, dict) and values:
        schema["additionalProperties"] = _convert(values, definitions)
    elif schema.get("type", "object") == "object" and "x-kubernetes-int-or-string" not in schema:
        schema[PRESERVE] = True
    return schema


def _flatten(source: Schema, definitions: dict[str, Schema]) -> Schema:
    """A copy with its reference or union resolved. The field's keywords override its type's."""
    schema = dict(source)
    if "$ref" in schema:
        members = [definitions[schema.pop("$ref").rpartition("/")[2]]]
    else:
        members = schema.pop("anyOf", [])
    members = [_flatten(member, definitions) for member in members if member.get("type") != "null"]
    if len(members) == 1:
        return members[0] | schema
    if {member.get("type") for member in members} == {"integer", "string"}:
        schema["x-kubernetes-int-or-string"] = True
    return schema
