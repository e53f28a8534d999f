"""The admin API's OpenAPI description, made from the same declarations that serve it."""

from importlib.metadata import version

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from gateway.admin.endpoint import PREFIX, Endpoint
from gateway.core.conversation import Json

_REF = "#/components/schemas/{model}"
_TEXT = {"type": "string"}
_ERROR = {
    "type": "object",
    "properties": {
        "error": {"type": "object", "properties": {"message": _TEXT, "type": _TEXT, "code": _TEXT}}
    },
}


def describe(endpoints: list[Endpoint]) -> Json:
    shapes = dict.fromkeys(shape for e in endpoints for shape in (e.body, e.answer) if shape)
    _, schemas = models_json_schema([(shape, "validation") for shape in shapes], ref_template=_REF)
    paths: dict[str, Json] = {}
    for endpoint in endpoints:
        path = PREFIX + endpoint.path.replace(":path", "")
        paths.setdefault(path, {})[endpoint.method.lower()] = _operation(endpoint, schemas["$defs"])
    return {
        "openapi": "3.1.0",
        "info": {"title": "Tallygate admin API", "version": version("tallygate")},
        "security": [{"adminKey": []}],
        "paths": paths,
        "components": {
            "schemas": schemas["$defs"] | {"Error": _ERROR},
            "securitySchemes": {"adminKey": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(endpoint: Endpoint, schemas: Json) -> Json:
    parameters = [
        {"name": name, "in": "query", "schema": schema}
        for name, schema in endpoint.query.model_json_schema()["properties"].items()
    ]
    if "{name" in endpoint.path:
        parameters.append({"name": "name", "in": "path", "required": True, "schema": _TEXT})
    answer = _open(endpoint.answer, schemas)
    if endpoint.listed:
        cursor = {"type": ["string", "integer", "null"], "description": "Pass it as `after`"}
        page = {"data": {"type": "array", "items": answer}, "next": cursor}
        answer = {"type": "object", "properties": page}
    operation = {
        "summary": endpoint.summary,
        "tags": [endpoint.path.split("/")[1]],
        "parameters": parameters,
        "responses": {
            "200": {"description": "Done", **_content(answer)},
            "default": {
                "description": "An error",
                **_content({"$ref": _REF.format(model="Error")}),
            },
        },
    }
    if endpoint.method == "PATCH":
        operation["requestBody"] = _content(_open(endpoint.body, schemas))
    elif endpoint.body:
        operation["requestBody"] = _content({"$ref": _REF.format(model=endpoint.body.__name__)})
    return operation


def _open(shape: type[BaseModel] | None, schemas: Json) -> Json:
    """A shape's keys, none of them required and others allowed."""
    return {"type": "object", "properties": schemas[shape.__name__]["properties"] if shape else {}}


def _content(schema: Json) -> Json:
    return {"content": {"application/json": {"schema": schema}}}
