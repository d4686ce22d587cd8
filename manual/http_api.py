"""The HTTP API and the MCP tools, from the JSON schemas that the server publishes."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from manual.markup import UNDESCRIBED, blocks, either, fenced, link_to, table
from sap_assets.server.api import openapi_schema
from sap_assets.server.mcp.answers import Answer
from sap_assets.server.mcp.protocol import TOOLS, Tool

Schema = Mapping[str, Any]

_COLUMNS = ("Argument", "Type", "Default", "Meaning")


def parts() -> dict[str, object]:
    api = openapi_schema()
    models = api["components"]["schemas"]
    calls = {
        f"`{method.upper()} {path}`": call
        for path, methods in api["paths"].items()
        for method, call in methods.items()
    }
    bodies = {_name_of(body) for call in calls.values() if (body := _body(call))}
    headers = {p["name"]: p for call in calls.values() for p in _parameters(call, "header")}
    statuses = {code: r for call in calls.values() for code, r in call["responses"].items()}
    return {
        "contents": table(("Call", "Does"), ((link_to(n), _text(c)) for n, c in calls.items())),
        "bearer": _text(api["components"]["securitySchemes"]["bearer"]),
        "headers": "\n".join(f"| `{name}` | {_text(each)} |" for name, each in headers.items()),
        "calls": blocks(*(_call(name, call, models) for name, call in calls.items())),
        "errors": table(
            ("Status", "Means"), ((c, _text(r)) for c, r in sorted(statuses.items()) if c != "200")
        ),
        "answers": blocks(*(_answer(n, model) for n, model in models.items() if n not in bodies)),
        "tools": blocks(*(_tool(name, tool) for name, tool in TOOLS.items())),
    }


def _call(heading: str, call: Schema, models: Schema) -> str:
    answer = _type(call["responses"]["200"]["content"]["application/json"]["schema"])
    parts = [f"### {heading}", f"{_text(call)} The answer is {answer}."]
    if reference := _body(call):
        body = models[_name_of(reference)]
        parts += [fenced("json", json.dumps(example)) for example in body.get("examples", ())]
        parts.append(_arguments(body))
    query = (_argument(p["name"], p["schema"], p["required"]) for p in _parameters(call, "query"))
    return blocks(*parts, table(("Query parameter", *_COLUMNS[1:]), query))


def _body(call: Schema) -> Schema | None:
    body = call.get("requestBody")
    return body["content"]["application/json"]["schema"] if body else None


def _parameters(call: Schema, place: str) -> list[Schema]:
    return [each for each in call.get("parameters", ()) if each["in"] == place]


def _arguments(model: Schema) -> str:
    required, fields = model.get("required", ()), model["properties"]
    return table(_COLUMNS, (_argument(name, f, name in required) for name, f in fields.items()))


def _argument(name: str, field: Schema, is_required: bool) -> tuple[str, str, str, str]:
    words = either(word for word in _type_words(field) if word != "null")
    if "maximum" in field:
        words += f", {field['minimum']:,.0f} to {field['maximum']:,.0f}"
    default = "" if field.get("default") is None else f"`{json.dumps(field['default'])}`"
    return f"`{name}`", words, "required" if is_required else default, _text(field)


def _answer(name: str, model: Schema) -> str:
    rows = (
        (f"`{key}`", _type(field) + ("" if key in model["required"] else ", if any"), _text(field))
        for key, field in model["properties"].items()
    )
    return blocks(f"### `{name}`", table(("Field", "Type", "Meaning"), rows))


def _tool(name: str, tool: Tool) -> str:
    result = tool.gives.model_json_schema()
    own = {k: v for k, v in result["properties"].items() if k not in Answer.model_fields}
    return blocks(
        f"### The tool `{name}`",
        tool.description,
        _arguments(tool.takes.model_json_schema()),
        f"The result has {_outline(own, result.get('$defs', {}))}.",
    )


def _outline(fields: Schema, models: Schema) -> str:
    """The names of an object's fields, with those of a list's items in brackets."""
    named = []
    for name, field in fields.items():
        inner = models[_name_of(field["items"])] if "$ref" in field.get("items", ()) else None
        each = f" (each with {_outline(inner['properties'], models)})" if inner else ""
        named.append(f"`{name}`{each}")
    return ", ".join(named)


def _type(field: Schema) -> str:
    return either(_type_words(field))


def _type_words(field: Schema) -> Iterator[str]:
    if "$ref" in field:
        yield link_to(f"`{_name_of(field)}`")
    elif "anyOf" in field:
        for choice in field["anyOf"]:
            yield from _type_words(choice)
    elif "enum" in field:
        yield from (f"`{json.dumps(value)}`" for value in field["enum"])
    elif field["type"] == "array":
        yield f"array of {_type(field['items'])}"
    else:
        yield field["type"]


def _name_of(reference: Schema) -> str:
    return str(reference["$ref"]).rpartition("/")[2]


def _text(described: Schema) -> str:
    return " ".join(described.get("description", UNDESCRIBED).split())
