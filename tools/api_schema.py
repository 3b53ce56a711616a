"""Print a JSON Schema of the web API, with one property for each route, from which its TypeScript types are made."""

import json
import tempfile
from typing import Any

from spoorkit.hub.app import create_app
from spoorkit.hub.context import Hub
from spoorkit.project.snapshot import Snapshots
from spoorkit.project.store import Project


def create_object_schema(properties: dict[str, Any], required: list[str]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": required}


def create_route_schema(operation: dict[str, Any]) -> dict[str, Any]:
    """Describe an OpenAPI operation as the options of `mutate` and `fetchJson`, and their result."""
    properties = {"response": operation["responses"]["200"]["content"]["application/json"]["schema"]}
    required = ["response"]
    for option, location in {"params": "path", "query": "query"}.items():
        if parameters := [parameter for parameter in operation.get("parameters", []) if parameter["in"] == location]:
            required_names = [parameter["name"] for parameter in parameters if parameter["required"]]
            schemas = {parameter["name"]: parameter["schema"] for parameter in parameters}
            properties[option] = create_object_schema(schemas, required_names)
            required += [option] if required_names else []
    if "requestBody" in operation:
        properties["body"] = operation["requestBody"]["content"]["application/json"]["schema"]
        required.append("body")
    else:
        properties["body"] = {"tsType": "Blob"}  # the schema does not show whether a route reads a raw upload
    return create_object_schema(properties, required)


def simplify_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """Drop titles, which would each become a type alias, and spell tuples as the generator expects."""
    if isinstance(schema.get("title"), str):
        del schema["title"]
    if "prefixItems" in schema:
        schema["items"] = schema.pop("prefixItems")
    elif schema.get("type") == "array":
        schema.pop("minItems", None)
        schema.pop("maxItems", None)
    return schema


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, Project.open(directory, create=True) as project:
        openapi = create_app(Hub(project, Snapshots(project), None)).openapi()
    openapi = json.loads(json.dumps(openapi), object_hook=simplify_schema)
    routes = {
        f"{method.upper()} {path}": create_route_schema(operation)
        for path, operations in openapi["paths"].items()
        for method, operation in operations.items()
    }
    exports = {
        "routes": {"title": "Routes"} | create_object_schema(routes, list(routes)),
        "error": {"$ref": "#/components/schemas/ErrorResponse"},
    }
    print(json.dumps(create_object_schema(exports, []) | {"components": openapi["components"]}))
