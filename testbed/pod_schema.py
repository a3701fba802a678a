"""Rewrites the package's pod schema from the OpenAPI of the testbed's API server.

Run `python -m testbed.pod_schema` after raising `KUBERNETES` in cluster.py. The format of the
result is described in oarlock/manifest/schema/template.py.
"""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from testbed.apiserver import ApiServer
from testbed.cluster import KUBERNETES

Schema = dict[str, Any]

TARGET = Path(__file__).parents[1] / "src/oarlock/manifest/schema/pod_schema.json"
CREDIT = (
    "Cut down by testbed/pod_schema.py from the OpenAPI that Kubernetes publishes. "
    "Copyright The Kubernetes Authors. Licensed under the Apache License, Version 2.0: "
    "https://www.apache.org/licenses/LICENSE-2.0"
)


def cut_down(openapi: Schema) -> Schema:
    """The types that a pod template can hold, with only their fields, types and enum values."""
    published = openapi["components"]["schemas"]
    types: Schema = {}

    def convert(schema: Schema) -> object:
        if reference := schema.get("allOf", [schema])[0].get("$ref"):
            return define(reference.rpartition("/")[2])
        if "items" in schema:
            return [convert(schema["items"])]
        if "additionalProperties" in schema:
            return {"type": "object", "values": convert(schema["additionalProperties"])}
        return (
            {"type": schema["type"], "enum": schema["enum"]}
            if "enum" in schema
            else str(schema["type"])
        )

    def define(full_name: str) -> object:
        name, schema = full_name.rpartition(".")[2], published[full_name]
        if name in ("Quantity", "IntOrString"):
            return name
        if "properties" not in schema:
            return convert(schema)
        fields = {key: convert(field) for key, field in schema["properties"].items()}
        required = {"required": schema["required"]} if "required" in schema else {}
        types[name] = {**required, "fields": fields}
        return name

    define("io.k8s.api.core.v1.PodTemplateSpec")
    return dict(sorted(types.items()))


def main() -> None:
    with TemporaryDirectory() as folder, ApiServer(folder) as server:
        types = cut_down(json.loads(server.kubectl("get", "--raw", "/openapi/v3/api/v1").stdout))
    # One type to a line, so that the diff of an upgrade can be read.
    lines = ",\n".join(f'"{name}": {json.dumps(schema)}' for name, schema in types.items())
    head = f'"credit": "{CREDIT}",\n"kubernetes": "{KUBERNETES}"'
    TARGET.write_text(f'{{\n{head},\n"types": {{\n{lines}\n}}\n}}\n')


if __name__ == "__main__":
    main()
